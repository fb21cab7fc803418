# Written by osr make-splits (0ea713de398a). It will not replace this file once edited.
format: 1
name: cifar10-openness
dataset: cifar10
source: The openness sweep of Jang and Kim (OVRN). The numbers of unknown classes and the five draws are ours.
trials:
- known: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  unknown:
    u1:
      dataset: cifar100
      classes: [skunk]
    u5:
      dataset: cifar100
      classes: [crocodile, maple_tree, plate, skunk, tiger]
    u10:
      dataset: cifar100
      classes: [baby, couch, crocodile, lizard, lobster, maple_tree, oak_tree, plate, skunk, tiger]
    u20:
      dataset: cifar100
      classes: [baby, bicycle, bus, camel, couch, crab, crocodile, lizard, lobster, maple_tree, mouse, oak_tree,
        orange, pear, plate, shark, skunk, tiger, wardrobe, wolf]
    u50:
      dataset: cifar100
      classes: [apple, baby, beetle, bicycle, bus, butterfly, camel, caterpillar, chimpanzee, clock, couch, crab,
        crocodile, cup, dinosaur, elephant, forest, fox, kangaroo, keyboard, lamp, lawn_mower, lizard, lobster,
        maple_tree, mouse, oak_tree, orange, pear, pickup_truck, plate, ray, rose, sea, seal, shark, skunk, skyscraper,
        squirrel, streetcar, sunflower, table, telephone, tiger, tractor, train, trout, tulip, wardrobe, wolf]
    u100:
      dataset: cifar100
      classes: [apple, aquarium_fish, baby, bear, beaver, bed, bee, beetle, bicycle, bottle, bowl, boy, bridge,
        bus, butterfly, camel, can, castle, caterpillar, cattle, chair, chimpanzee, clock, cloud, cockroach, couch,
        crab, crocodile, cup, dinosaur, dolphin, elephant, flatfish, forest, fox, girl, hamster, house, kangaroo,
        keyboard, lamp, lawn_mower, leopard, lion, lizard, lobster, man, maple_tree, motorcycle, mountain, mouse,
        mushroom, oak_tree, orange, orchid, otter, palm_tree, pear, pickup_truck, pine_tree, plain, plate, poppy,
        porcupine, possum, rabbit, raccoon, ray, road, rocket, rose, sea, seal, shark, shrew, skunk, skyscraper,
        snail, snake, spider, squirrel, streetcar, sunflower, sweet_pepper, table, tank, telephone, television,
        tiger, tractor, train, trout, tulip, turtle, wardrobe, whale, willow_tree, wolf, woman, worm]
- known: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  unknown:
    u1:
      dataset: cifar100
      classes: [snake]
    u5:
      dataset: cifar100
      classes: [can, chimpanzee, lion, snake, television]
    u10:
      dataset: cifar100
      classes: [can, chimpanzee, keyboard, lion, oak_tree, orange, pickup_truck, snake, television, willow_tree]
    u20:
      dataset: cifar100
      classes: [apple, bowl, can, chair, chimpanzee, keyboard, lion, maple_tree, motorcycle, oak_tree, orange, pear,
        pickup_truck, plain, poppy, snake, sweet_pepper, television, trout, willow_tree]
    u50:
      dataset: cifar100
      classes: [apple, aquarium_fish, bear, beaver, bowl, bridge, butterfly, can, castle, chair, chimpanzee, clock,
        couch, cup, elephant, fox, hamster, house, kangaroo, keyboard, lion, lizard, maple_tree, motorcycle, mountain,
        mouse, oak_tree, orange, orchid, otter, palm_tree, pear, pickup_truck, plain, poppy, rocket, sea, skunk,
        skyscraper, snake, squirrel, sweet_pepper, table, tank, television, train, trout, whale, willow_tree, woman]
    u100:
      dataset: cifar100
      classes: [apple, aquarium_fish, baby, bear, beaver, bed, bee, beetle, bicycle, bottle, bowl, boy, bridge,
        bus, butterfly, camel, can, castle, caterpillar, cattle, chair, chimpanzee, clock, cloud, cockroach, couch,
        crab, crocodile, cup, dinosaur, dolphin, elephant, flatfish, forest, fox, girl, hamster, house, kangaroo,
        keyboard, lamp, lawn_mower, leopard, lion, lizard, lobster, man, maple_tree, motorcycle, mountain, mouse,
        mushroom, oak_tree, orange, orchid, otter, palm_tree, pear, pickup_truck, pine_tree, plain, plate, poppy,
        porcupine, possum, rabbit, raccoon, ray, road, rocket, rose, sea, seal, shark, shrew, skunk, skyscraper,
        snail, snake, spider, squirrel, streetcar, sunflower, sweet_pepper, table, tank, telephone, television,
        tiger, tractor, train, trout, tulip, turtle, wardrobe, whale, willow_tree, wolf, woman, worm]
- known: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  unknown:
    u1:
      dataset: cifar100
      classes: [forest]
    u5:
      dataset: cifar100
      classes: [cockroach, forest, hamster, mountain, orange]
    u10:
      dataset: cifar100
      classes: [bee, cockroach, forest, hamster, leopard, mountain, orange, rocket, shark, shrew]
    u20:
      dataset: cifar100
      classes: [bee, bottle, castle, cockroach, forest, hamster, keyboard, leopard, mountain, orange, palm_tree,
        pickup_truck, porcupine, possum, rabbit, rocket, shark, shrew, trout, woman]
    u50:
      dataset: cifar100
      classes: [apple, beaver, bed, bee, beetle, bottle, camel, castle, caterpillar, cattle, chimpanzee, clock,
        cockroach, crab, cup, dolphin, forest, fox, hamster, keyboard, lamp, leopard, lion, lobster, mountain, mushroom,
        orange, otter, palm_tree, pear, pickup_truck, porcupine, possum, rabbit, rocket, sea, seal, shark, shrew,
        skunk, skyscraper, snail, spider, sweet_pepper, tiger, trout, turtle, willow_tree, wolf, woman]
    u100:
      dataset: cifar100
      classes: [apple, aquarium_fish, baby, bear, beaver, bed, bee, beetle, bicycle, bottle, bowl, boy, bridge,
        bus, butterfly, camel, can, castle, caterpillar, cattle, chair, chimpanzee, clock, cloud, cockroach, couch,
        crab, crocodile, cup, dinosaur, dolphin, elephant, flatfish, forest, fox, girl, hamster, house, kangaroo,
        keyboard, lamp, lawn_mower, leopard, lion, lizard, lobster, man, maple_tree, motorcycle, mountain, mouse,
        mushroom, oak_tree, orange, orchid, otter, palm_tree, pear, pickup_truck, pine_tree, plain, plate, poppy,
        porcupine, possum, rabbit, raccoon, ray, road, rocket, rose, sea, seal, shark, shrew, skunk, skyscraper,
        snail, snake, spider, squirrel, streetcar, sunflower, sweet_pepper, table, tank, telephone, television,
        tiger, tractor, train, trout, tulip, turtle, wardrobe, whale, willow_tree, wolf, woman, worm]
- known: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  unknown:
    u1:
      dataset: cifar100
      classes: [lamp]
    u5:
      dataset: cifar100
      classes: [chimpanzee, lamp, raccoon, wolf, worm]
    u10:
      dataset: cifar100
      classes: [bed, cattle, chimpanzee, couch, lamp, palm_tree, raccoon, rocket, wolf, worm]
    u20:
      dataset: cifar100
      classes: [beaver, bed, caterpillar, cattle, chimpanzee, couch, forest, fox, lamp, mountain, mushroom, oak_tree,
        palm_tree, rabbit, raccoon, rocket, snail, streetcar, wolf, worm]
    u50:
      dataset: cifar100
      classes: [aquarium_fish, baby, beaver, bed, beetle, bottle, boy, bus, camel, castle, caterpillar, cattle,
        chimpanzee, couch, dinosaur, dolphin, elephant, forest, fox, house, lamp, lobster, man, mountain, mouse,
        mushroom, oak_tree, otter, palm_tree, pine_tree, poppy, porcupine, possum, rabbit, raccoon, road, rocket,
        shark, skyscraper, snail, snake, streetcar, sweet_pepper, tiger, tractor, trout, tulip, wardrobe, wolf,
        worm]
    u100:
      dataset: cifar100
      classes: [apple, aquarium_fish, baby, bear, beaver, bed, bee, beetle, bicycle, bottle, bowl, boy, bridge,
        bus, butterfly, camel, can, castle, caterpillar, cattle, chair, chimpanzee, clock, cloud, cockroach, couch,
        crab, crocodile, cup, dinosaur, dolphin, elephant, flatfish, forest, fox, girl, hamster, house, kangaroo,
        keyboard, lamp, lawn_mower, leopard, lion, lizard, lobster, man, maple_tree, motorcycle, mountain, mouse,
        mushroom, oak_tree, orange, orchid, otter, palm_tree, pear, pickup_truck, pine_tree, plain, plate, poppy,
        porcupine, possum, rabbit, raccoon, ray, road, rocket, rose, sea, seal, shark, shrew, skunk, skyscraper,
        snail, snake, spider, squirrel, streetcar, sunflower, sweet_pepper, table, tank, telephone, television,
        tiger, tractor, train, trout, tulip, turtle, wardrobe, whale, willow_tree, wolf, woman, worm]
- known: [airplane, automobile, bird, cat, deer, dog, frog, horse, ship, truck]
  unknown:
    u1:
      dataset: cifar100
      classes: [possum]
    u5:
      dataset: cifar100
      classes: [camel, plate, possum, raccoon, television]
    u10:
      dataset: cifar100
      classes: [camel, house, palm_tree, pear, plate, possum, raccoon, ray, shark, television]
    u20:
      dataset: cifar100
      classes: [beaver, camel, clock, flatfish, house, lamp, orchid, palm_tree, pear, plate, possum, raccoon, ray,
        shark, spider, squirrel, television, tractor, trout, wardrobe]
    u50:
      dataset: cifar100
      classes: [beaver, bee, beetle, bowl, bus, camel, castle, cattle, clock, cockroach, crocodile, dinosaur, dolphin,
        flatfish, forest, house, kangaroo, lamp, motorcycle, mouse, mushroom, orchid, palm_tree, pear, plain, plate,
        porcupine, possum, rabbit, raccoon, ray, rocket, rose, shark, shrew, skyscraper, snake, spider, squirrel,
        streetcar, telephone, television, tiger, tractor, train, trout, tulip, wardrobe, willow_tree, woman]
    u100:
      dataset: cifar100
      classes: [apple, aquarium_fish, baby, bear, beaver, bed, bee, beetle, bicycle, bottle, bowl, boy, bridge,
        bus, butterfly, camel, can, castle, caterpillar, cattle, chair, chimpanzee, clock, cloud, cockroach, couch,
        crab, crocodile, cup, dinosaur, dolphin, elephant, flatfish, forest, fox, girl, hamster, house, kangaroo,
        keyboard, lamp, lawn_mower, leopard, lion, lizard, lobster, man, maple_tree, motorcycle, mountain, mouse,
        mushroom, oak_tree, orange, orchid, otter, palm_tree, pear, pickup_truck, pine_tree, plain, plate, poppy,
        porcupine, possum, rabbit, raccoon, ray, road, rocket, rose, sea, seal, shark, shrew, skunk, skyscraper,
        snail, snake, spider, squirrel, streetcar, sunflower, sweet_pepper, table, tank, telephone, television,
        tiger, tractor, train, trout, tulip, turtle, wardrobe, whale, willow_tree, wolf, woman, worm]
