# Written by osr make-splits (4d50009112fd). It will not replace this file once edited.
format: 1
name: mnist-vs-omniglot
dataset: mnist
source: All ten classes known, as in CROSR (Yoshihashi et al. 2019), OVRN and Triple-Sigmoid.
trials:
- known: ['0', '1', '2', '3', '4', '5', '6', '7', '8', '9']
  unknown: {dataset: omniglot}
