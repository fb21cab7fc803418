# The best result in minutes on a CPU: the default for benchmarks.
# docs/results.md shows the development splits that chose these values.
- set:
    backbone: fastnet
    side: 32
    crop: 0
    epochs: 8
    min_steps: 100
    batch_size: 256
    optimizer: muon
    lr: 0.06
    momentum: 0.6
    head_lr: 0.003
    bias_lr: 0.01
    weight_decay: 3
    held_out: 0.05
    shift: 2
    padding: reflect
    flip: alternate

# Upright objects. Half the FLOPs per image buy twice the epochs, which the rotated classes need before they help.
- when: {dataset: &objects [cifar10, cifar100, tiny-imagenet], backbone: fastnet}
  set: {widths: [32, 128, 256], pool: mean, epochs: 16}
- when: {dataset: *objects, backbone: fastnet}
  set: {rotated: 0.25}
- when: {dataset: *objects, backbone: fastnet, takes: smoothing}
  set: {smoothing: 0.1}
- when: {dataset: tiny-imagenet}
  set: {side: 48, shift: 3, batch_size: 128}
- when: {dataset: tiny-imagenet, backbone: fastnet}
  set: {lr: 0.15}
- when: {dataset: "openood:*"}
  set: {crop: 1}

- when: {dataset: &grey [mnist, kmnist, emnist-letters, fashion-mnist, digits]}
  set: {side: 28, channels: 1, mean: [0.1307], std: [0.3081], epochs: 3, lr: 0.05, padding: zeros}
- when: {dataset: *grey, backbone: fastnet}
  set: {widths: [32, 64, 128]}
- when: {dataset: [mnist, kmnist, emnist-letters, svhn, digits]}
  set: {flip: none}
- when: {dataset: [mnist, digits]}
  set: {rotated: 0.25}
- when: {dataset: digits}
  set: {side: 16, shift: 1, batch_size: 64, min_steps: 0, epochs: 10}

- when: {method: arpl-cs}
  set: {gan_width: 16}
# Triple-Sigmoid's logits must reach the hundreds, so its head moves 300 times as fast and decays as slowly.
- when: {method: triple-sigmoid}
  set: {head_lr: 1, weight_decay: 0.01}
- when: {method: triple-sigmoid, dataset: [mnist, digits]}
  set: {delta: 1.5}
