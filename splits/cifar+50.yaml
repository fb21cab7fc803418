# Written by osr make-splits (20bbd1943cd8). It will not replace this file once edited.
format: 1
name: cifar+50
dataset: cifar10
source: The five fixed trials of Chen et al. (ARPL) and Vaze et al., github.com/sgvaze/osr_closed_set_all_you_need
  (MIT). Trials 1 and 2 have the same known classes.
trials:
- known: [deer, horse, truck, automobile]
  unknown:
    dataset: cifar100
    classes: [crocodile, wardrobe, dinosaur, snail, tiger, crab, rocket, motorcycle, skunk, bed, pine_tree, turtle,
      keyboard, pear, lobster, lamp, snake, chair, woman, maple_tree, raccoon, rose, trout, skyscraper, lawn_mower,
      sweet_pepper, worm, flatfish, orange, seal, baby, whale, chimpanzee, shark, table, road, girl, boy, otter,
      plain, dolphin, couch, aquarium_fish, bottle, bicycle, apple, man, oak_tree, mountain, sea]
- known: [frog, horse, automobile, truck]
  unknown:
    dataset: cifar100
    classes: [rabbit, wolf, telephone, cockroach, lobster, ray, baby, bear, trout, woman, spider, dinosaur, poppy,
      sunflower, forest, skyscraper, apple, girl, bed, can, orchid, boy, worm, oak_tree, tank, aquarium_fish, couch,
      raccoon, cup, table, cloud, palm_tree, skunk, man, chimpanzee, seal, otter, road, bicycle, rocket, lawn_mower,
      bottle, mountain, lamp, shark, plain, motorcycle, dolphin, whale, sea]
- known: [truck, frog, automobile, horse]
  unknown:
    dataset: cifar100
    classes: [chair, sweet_pepper, rabbit, wolf, wardrobe, baby, turtle, can, ray, dinosaur, poppy, forest, cockroach,
      woman, bed, telephone, girl, orchid, apple, trout, oak_tree, raccoon, tank, table, palm_tree, boy, aquarium_fish,
      skyscraper, couch, otter, chimpanzee, worm, seal, lawn_mower, cloud, skunk, cup, road, rocket, man, bicycle,
      bottle, mountain, lamp, shark, plain, motorcycle, whale, dolphin, sea]
- known: [frog, deer, truck, automobile]
  unknown:
    dataset: cifar100
    classes: [tulip, sunflower, snail, possum, bed, forest, poppy, palm_tree, rose, apple, chair, cup, ray, butterfly,
      table, orange, trout, dinosaur, tank, baby, oak_tree, sweet_pepper, skunk, girl, boy, chimpanzee, seal, woman,
      otter, aquarium_fish, lawn_mower, skyscraper, couch, raccoon, rocket, bottle, motorcycle, orchid, lamp, cloud,
      whale, plain, dolphin, shark, man, mountain, road, worm, bicycle, sea]
- known: [automobile, airplane, truck, ship]
  unknown:
    dataset: cifar100
    classes: [maple_tree, bee, cattle, apple, poppy, turtle, pine_tree, rabbit, orchid, rose, fox, otter, cloud,
      kangaroo, seal, skyscraper, orange, elephant, snake, willow_tree, snail, crocodile, tulip, caterpillar, sunflower,
      mouse, woman, flatfish, aquarium_fish, skunk, sweet_pepper, beaver, mushroom, girl, squirrel, boy, shrew,
      raccoon, hamster, leopard, forest, baby, bear, wolf, man, chimpanzee, possum, porcupine, tiger, lion]
