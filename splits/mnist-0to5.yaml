# Written by osr make-splits (68cf1e895818). It will not replace this file once edited.
format: 1
name: mnist-0to5
dataset: mnist
source: The split of the score histograms in Jang and Kim (OVRN).
trials:
- known: ['0', '1', '2', '3', '4', '5']
  unknown: ['6', '7', '8', '9']
