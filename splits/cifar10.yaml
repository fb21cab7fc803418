# Written by osr make-splits (637a3e9af152). It will not replace this file once edited.
format: 1
name: cifar10
dataset: cifar10
source: The five fixed trials of Chen et al. (ARPL) and Vaze et al., github.com/sgvaze/osr_closed_set_all_you_need
  (MIT). Trials 0 and 1 have the same classes.
trials:
- known: [airplane, frog, deer, truck, automobile, horse]
  unknown: [bird, cat, dog, ship]
- known: [horse, frog, deer, truck, airplane, automobile]
  unknown: [bird, cat, dog, ship]
- known: [automobile, dog, horse, cat, truck, deer]
  unknown: [airplane, bird, frog, ship]
- known: [ship, frog, automobile, truck, airplane, horse]
  unknown: [bird, cat, deer, dog]
- known: [bird, deer, automobile, horse, truck, frog]
  unknown: [airplane, cat, dog, ship]
