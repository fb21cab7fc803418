# Written by osr make-splits (3b831e77b020). It will not replace this file once edited.
format: 1
name: vehicles+10
dataset: cifar10
source: Vehicles against the 50 animal classes of Tran et al. (Triple-Sigmoid), github.com/dinhtuantran/triple-sigmoid.
  The five draws of ten are ours.
trials:
- known: [airplane, automobile, ship, truck]
  unknown:
    dataset: cifar100
    classes: [baby, camel, crab, crocodile, lizard, lobster, mouse, shark, skunk, tiger]
- known: [airplane, automobile, ship, truck]
  unknown:
    dataset: cifar100
    classes: [beaver, butterfly, chimpanzee, elephant, kangaroo, lion, snake, trout, whale, woman]
- known: [airplane, automobile, ship, truck]
  unknown:
    dataset: cifar100
    classes: [bee, cockroach, hamster, leopard, porcupine, rabbit, shark, shrew, trout, woman]
- known: [airplane, automobile, ship, truck]
  unknown:
    dataset: cifar100
    classes: [beaver, caterpillar, cattle, chimpanzee, fox, rabbit, raccoon, snail, wolf, worm]
- known: [airplane, automobile, ship, truck]
  unknown:
    dataset: cifar100
    classes: [beaver, camel, flatfish, possum, raccoon, ray, shark, spider, squirrel, trout]
