# Written by osr make-splits (7e14ec67624e). It will not replace this file once edited.
format: 1
name: mnist-vs-omniglot-raw
dataset: mnist
source: All ten classes known. Omniglot keeps its white background, as in Triple-Sigmoid's code.
trials:
- known: ['0', '1', '2', '3', '4', '5', '6', '7', '8', '9']
  unknown: {dataset: omniglot-raw}
