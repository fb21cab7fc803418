# Written by osr make-splits (9cd351d04b4b). It will not replace this file once edited.
format: 1
name: mnist-vs-kmnist
dataset: mnist
source: All ten classes known, as in ARPL (Chen et al. 2021).
trials:
- known: ['0', '1', '2', '3', '4', '5', '6', '7', '8', '9']
  unknown: {dataset: kmnist}
