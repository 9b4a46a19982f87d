format: 2
description: Candidates for lc-sparse, on the validation split.
seeds: 1
settings:
  data.split: validation
  data.train_images: 20000
  preprocessing: none
  network.standardise: true
  network.mirror: true
  hebbian.schedule: patches
  hebbian.batch_size: 256
  patches.images: 6000
  patches.steps: 100
  readout.schedule: linear
  readout.rate: 5e-4
  readout.epochs: 6
conditions:
  base:
    layers:
      - &first {kind: local, channels: 102, kernel: 6, stride: 2, padding: none, contrast: 0.7, epsilon: 0.01, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.03}}
  coupled: {reference: base, hebbian.coupling: 0.7}
  coupled-pooled: {reference: coupled, network.pool: avg4}
  pruned: {reference: base, network.keep: 0.5}
  coarse: {reference: base, network.channels: 246, network.kernel: 8, network.stride: 3}
  abs: {reference: base, network.activation: abs}
  two:
    layers:
      - {<<: *first, tap: 14}
      - {kind: local, channels: 200, kernel: 3, stride: 2, padding: none, contrast: 0.7, epsilon: 30, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.03}}
