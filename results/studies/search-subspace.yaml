format: 2
description: Candidates for hpca-fast and hpca-record, on 10,000 training images and the validation split.
seeds: 1
settings:
  data.split: validation
  data.train_images: 10000
  network.standardise: true
  network.mirror: true
  hebbian.schedule: patches
  hebbian.batch_size: 1024
  patches.images: 1000
  patches.count: 30000
  patches.steps: 80
  readout.schedule: linear
  readout.rate: 1e-3
  readout.epochs: 10
conditions:
  base:
    layers:
      - {channels: 64, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, epsilon: 0.003, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.03}}
      - &subspace {channels: 64, kernel: 3, activation: none, whitening: none, rate: 0.3, rule: {name: hpca, activity: linear}}
      - {channels: 256, kernel: 1, norm: none, pool: max4, epsilon: 20, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.05}}
      - {<<: *subspace, channels: 96, kernel: 1}
      - {<<: *subspace, channels: 128, norm: none}
      - {channels: 768, kernel: 1, norm: none, power: 1.2, pool: max4, contrast: 0.7, epsilon: 20, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.02}}
  no-mirror: {reference: base, network.mirror: false}
  steps-200: {reference: base, patches.steps: 200}
  axes-256: {reference: base, layers.4.channels: 128, layers.5.channels: 256}
  axes-128: {reference: base, layers.2.channels: 128}
  first-32: {reference: base, layers.1.channels: 32}
  second-128: {reference: base, layers.3.channels: 128, layers.4.channels: 64}
  last-2048-grid-2: {reference: base, layers.6.channels: 2048, layers.6.tap: 2}
  last-2048: {reference: base, layers.6.channels: 2048, readout.rate: 6e-4}
  max2: {reference: base, layers.1.pool: max2, layers.3.pool: max2}
  avg4: {reference: base, layers.1.pool: avg4, layers.3.pool: avg4, layers.1.power: 1.5, layers.3.power: 1.5}
  contrast-2: {reference: base, layers.3.contrast: 0.6}
  rate-3e-3: {reference: base, readout.rate: 3e-3}
  dropout-0: {reference: base, readout.dropout: 0}
  batch-256: {reference: base, readout.rate: 3e-3, readout.batch_size: 256}
  first-192: {reference: axes-128, layers.1.channels: 192, layers.1.rule.sparsity: 0.02, layers.3.epsilon: 60}
  kernel-3: {reference: base, layers.1.kernel: 3}
  epsilon-1: {reference: base, layers.1.epsilon: 0.03}
  epsilon-3: {reference: base, layers.3.epsilon: 3}
  epsilon-6: {reference: base, layers.6.epsilon: 3}
  power-6: {reference: base, layers.6.power: 2, layers.6.pool: avg4}
  both-taps: {reference: base, layers.3.tap: 4}
  deeper:
    layers:
      - {channels: 64, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, epsilon: 0.003, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.03}}
      - *subspace
      - {channels: 256, kernel: 1, norm: none, pool: max4, epsilon: 20, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.05}}
      - {<<: *subspace, channels: 96, kernel: 1}
      - {<<: *subspace, channels: 128, norm: none}
      - {channels: 768, kernel: 1, norm: none, power: 1.2, pool: max4, contrast: 0.7, epsilon: 20, rate: 0.3, tap: 4, rule: {name: hpca, activity: sparse, sparsity: 0.02}}
      - {<<: *subspace, channels: 192, kernel: 1}
      - {<<: *subspace, channels: 256, norm: none}
      - {channels: 2048, kernel: 1, norm: none, power: 1.2, pool: max4, contrast: 0.7, epsilon: 40, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.02}}
  cropped: {reference: base, network.mirror: false, augmentation: crop-flip, hebbian.augment: false, readout.dropout: 0.1, readout.epochs: 8}
  size-48: {reference: base, data.image_size: 48, layers.6.tap: 3}
  zca: {reference: base, preprocessing: zca, zca_epsilon: 0.1, layers.1.epsilon: 0.1}
  second-kernel-5: {reference: axes-128, layers.2.kernel: 5, layers.3.epsilon: 60}
  one-resolution:
    layers:
      - {channels: 64, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, epsilon: 0.003, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.03}}
      - *subspace
      - {channels: 256, kernel: 1, norm: none, pool: max4, epsilon: 20, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.05}}
      - {<<: *subspace, channels: 96, kernel: 1}
      - {<<: *subspace, channels: 128, norm: none}
      - {channels: 768, kernel: 1, norm: none, epsilon: 20, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.02}}
      - {<<: *subspace, channels: 192, kernel: 1}
      - {<<: *subspace, channels: 256, norm: none}
      - {channels: 768, kernel: 1, norm: none, power: 1.2, pool: max4, contrast: 0.7, epsilon: 40, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.02}}
