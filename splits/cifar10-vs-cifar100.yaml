# Written by osr make-splits (f9b6913b049f). It will not replace this file once edited.
format: 1
name: cifar10-vs-cifar100
dataset: cifar10
source: All ten classes known, as in ARPL (Chen et al. 2021).
trials:
- known: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  unknown: {dataset: cifar100}
