# Written by osr make-splits (275e094206fa). It will not replace this file once edited.
format: 1
name: cifar10-vs-lsun-crop
dataset: cifar10
source: All ten classes known, as in CROSR (Yoshihashi et al. 2019), OVRN and Triple-Sigmoid. The unknowns are ODIN's
  files (Liang et al. 2018).
trials:
- known: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  unknown: {dataset: lsun-crop}
