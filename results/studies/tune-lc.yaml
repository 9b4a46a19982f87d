format: 2
description: The layer of lc-sparse, tuned on 20,000 training images and the validation split.
seeds: 1
settings:
  data.split: validation
  data.train_images: 20000
conditions:
  local:
    network.standardise: true
    network.mirror: true
    hebbian.schedule: patches
    hebbian.batch_size: 256
    patches.images: 6000
    patches.steps: 100
    readout.schedule: linear
    readout.rate: 3e-4
    readout.epochs: 8
    readout.smoothing: 0.3
    layers:
      - {kind: local, channels: 102, kernel: 6, stride: 2, padding: none, contrast: 0.7, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.03}}
tune:
  trials: 4
  others: {patches.epsilon: [0.003, 0.03], network.power: [1, 1.4]}
