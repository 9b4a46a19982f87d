format: 2
description: Candidates for lc-sparse, on 45,000 training images and the validation split.
seeds: 1
settings:
  data.split: validation
  network.standardise: true
  network.mirror: true
  hebbian.schedule: patches
  hebbian.batch_size: 256
  patches.images: 6000
  patches.steps: 100
  readout.schedule: linear
  readout.rate: 3e-4
  readout.epochs: 8
conditions:
  base:
    layers:
      - {kind: local, channels: 102, kernel: 6, stride: 2, padding: none, contrast: 0.7, epsilon: 0.01, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.03}}
  smoothed: {reference: base, readout.smoothing: 0.3}
  abs: {reference: base, network.activation: abs}
  abs-smoothed: {reference: abs, readout.smoothing: 0.3}
