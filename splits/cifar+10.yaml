# Written by osr make-splits (00ccb6937294). It will not replace this file once edited.
format: 1
name: cifar+10
dataset: cifar10
source: The five fixed trials of Chen et al. (ARPL) and Vaze et al., github.com/sgvaze/osr_closed_set_all_you_need
  (MIT). Trials 1 and 2 have the same known classes.
trials:
- known: [deer, horse, truck, automobile]
  unknown:
    dataset: cifar100
    classes: [dolphin, couch, aquarium_fish, bottle, bicycle, apple, man, oak_tree, mountain, sea]
- known: [frog, horse, automobile, truck]
  unknown:
    dataset: cifar100
    classes: [lawn_mower, bottle, mountain, lamp, shark, plain, motorcycle, dolphin, whale, sea]
- known: [truck, frog, automobile, horse]
  unknown:
    dataset: cifar100
    classes: [bicycle, bottle, mountain, lamp, shark, plain, motorcycle, whale, dolphin, sea]
- known: [frog, deer, truck, automobile]
  unknown:
    dataset: cifar100
    classes: [whale, plain, dolphin, shark, man, mountain, road, worm, bicycle, sea]
- known: [automobile, airplane, truck, ship]
  unknown:
    dataset: cifar100
    classes: [forest, baby, bear, wolf, man, chimpanzee, possum, porcupine, tiger, lion]
