# Written by osr make-splits (a2dffb344fc7). It will not replace this file once edited.
format: 1
name: vehicles+50
dataset: cifar10
source: Vehicles against the 50 animal classes of Tran et al. (Triple-Sigmoid), github.com/dinhtuantran/triple-sigmoid.
trials:
- known: [airplane, automobile, ship, truck]
  unknown:
    dataset: cifar100
    classes: [aquarium_fish, baby, bear, beaver, bee, beetle, boy, butterfly, camel, caterpillar, cattle, chimpanzee,
      cockroach, crab, crocodile, dinosaur, dolphin, elephant, flatfish, fox, girl, hamster, kangaroo, leopard,
      lion, lizard, lobster, man, mouse, otter, porcupine, possum, rabbit, raccoon, ray, seal, shark, shrew, skunk,
      snail, snake, spider, squirrel, tiger, trout, turtle, whale, wolf, woman, worm]
