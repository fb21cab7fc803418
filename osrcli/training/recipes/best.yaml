# Our best result within a tenth of the FLOPs of Vaze's recipe: seconds on a GPU, most of an hour on a CPU.
# docs/results.md shows the development splits that chose these values. For digits it is the fast recipe.
- include: fast
- when: {dataset: [mnist, kmnist, emnist-letters, fashion-mnist, digits]}
  last: true
- set: {epochs: 80, batch_size: 512, lr: 0.08, shift: 4}
- when: {backbone: fastnet}
  set: {pool: mean}
- when: {method: softmax}
  set: {rotated: 0.25, smoothing: 0.1}
