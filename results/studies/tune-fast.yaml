format: 2
description: The readout of hpca-fast, tuned on 45,000 training images and the validation split.
seeds: 1
settings:
  data.split: validation
conditions:
  wider:
    network.standardise: true
    network.mirror: true
    hebbian.schedule: patches
    hebbian.batch_size: 1024
    patches.images: 1000
    patches.count: 30000
    patches.steps: 80
    readout.schedule: linear
    readout.epochs: 6
    readout.dropout: 0
    layers:
      - {channels: 64, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, epsilon: 0.003, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.03}}
      - &subspace {channels: 48, kernel: 3, activation: none, whitening: none, rate: 0.3, rule: {name: hpca, activity: linear}}
      - {channels: 128, kernel: 1, norm: none, pool: max4, epsilon: 20, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.05}}
      - {<<: *subspace, channels: 128}
      - {channels: 1024, kernel: 1, norm: none, power: 1.2, pool: max4, contrast: 0.7, epsilon: 20, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.02}}
tune:
  trials: 4
  others: {readout.rate: {log: [2e-4, 1e-3]}, readout.smoothing: {linear: [0, 0.3]}}
