# Our best result within a tenth of the FLOPs of Vaze's recipe: seconds on a GPU, up to an hour on a CPU.
# docs/results.md shows the development splits that chose these values.
- include: fast
- when: {backbone: fastnet}
  set: {widths: [64, 256, 256], pool: mean}
- when: {takes: smoothing}
  set: {smoothing: 0.1}

# Small grey images get worse with more epochs.
- when: {dataset: &grey [mnist, kmnist, emnist-letters, fashion-mnist, digits], backbone: fastnet}
  set: {widths: [64, 128, 256]}
- when: {dataset: mnist, method: softmax}
  set: {scorer: knn}
- when: {dataset: *grey}
  last: true

# With 500 images of each class, several short models do better than one long or wide one.
- when: {dataset: tiny-imagenet, backbone: fastnet}
  include: fast
  average: {members: 3, mirror: true}
  last: true

- set: {epochs: 80, batch_size: 512, lr: 0.08, shift: 4}
# Turned copies stand in for unknowns only where images are known to be upright, which a user's own need not be.
- when: {dataset: [cifar10, cifar100, tiny-imagenet, svhn, cub, cars, aircraft, imagenet, imagenet21k]}
  set: {rotated: 0.25}
- when: {dataset: [cifar10, cifar100], backbone: fastnet}
  average: {mirror: true}
- when: {dataset: tiny-imagenet}
  set: {shift: 6, epochs: 48, batch_size: 128, lr: 0.06}
