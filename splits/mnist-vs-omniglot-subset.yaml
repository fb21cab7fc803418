# Written by osr make-splits (5712f0393f85). It will not replace this file once edited.
format: 1
name: mnist-vs-omniglot-subset
dataset: mnist
source: All ten classes known, against whichever Omniglot alphabets are on disk. Not comparable with published results.
trials:
- known: ['0', '1', '2', '3', '4', '5', '6', '7', '8', '9']
  unknown: {dataset: omniglot-subset}
