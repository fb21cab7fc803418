# A trained head on a frozen pretrained backbone: the default for your own images.
- set:
    backbone: "timm:vit_small_patch14_dinov2.lvd142m"
    pretrained: true
    frozen: true
    epochs: 20
    min_steps: 300
    batch_size: 128
    optimizer: adam
    lr: 0.002
    weight_decay: 0.01
    held_out: 0  # every photo is trained on, and the threshold is cross-fitted
# timm lists DINOv2 at 518 px. Its paper evaluates at 224 px, which costs an eighth.
- when: {backbone: "timm:*dinov2*"}
  set: {side: 224}
# Chosen on development splits: see docs/results.md.
- when: {backbone: "timm:*dinov2*", method: softmax}
  set: {scorer: mahalanobis-shrunk}
