format: 2
description: Candidates for hpca-fast, on 45,000 training images and the validation split.
seeds: 1
settings:
  data.split: validation
  network.standardise: true
  network.mirror: true
  hebbian.schedule: patches
  hebbian.batch_size: 1024
  patches.images: 1000
  patches.count: 30000
  patches.steps: 80
  readout.schedule: linear
  readout.rate: 1e-3
  readout.epochs: 6
  readout.dropout: 0
conditions:
  base:
    layers:
      - {channels: 48, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, epsilon: 0.003, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.04}}
      - &subspace {channels: 48, kernel: 3, activation: none, whitening: none, rate: 0.3, rule: {name: hpca, activity: linear}}
      - {channels: 128, kernel: 1, norm: none, pool: max4, epsilon: 15, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.05}}
      - {<<: *subspace, channels: 128}
      - {channels: 768, kernel: 1, norm: none, power: 1.2, pool: max4, contrast: 0.7, epsilon: 10, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.02}}
  dropout-0.25: {reference: base, readout.dropout: 0.25}
  dropout-0.5: {reference: base, readout.dropout: 0.5}
  rate-3e-3: {reference: base, readout.rate: 3e-3}
  batch-256: {reference: base, readout.rate: 3e-3, readout.batch_size: 256}
