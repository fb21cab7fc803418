# Written by osr make-splits (0e1c584d87e0). It will not replace this file once edited.
format: 1
name: cifar10-vs-svhn
dataset: cifar10
source: All ten classes known, as in ARPL (Chen et al. 2021).
trials:
- known: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  unknown: {dataset: svhn}
