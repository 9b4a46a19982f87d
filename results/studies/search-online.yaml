format: 2
description: Candidates for hpca-online, on 10,000 training images and the validation split.
seeds: 1
settings:
  data.split: validation
  data.train_images: 10000
  network.standardise: true
  network.mirror: true
  hebbian.batch_size: 4
  hebbian.count: 4000
  readout.schedule: linear
  readout.rate: 1e-3
  readout.epochs: 10
conditions:
  base:
    layers:
      - &sparse {channels: 64, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, step: plain, decay: linear, rate: 0.1, rule: {name: hpca-online, sparsity: 0.03, lateral_rate: 0.03, decay: 0.06}}
      - &subspace {channels: 64, kernel: 3, activation: none, step: plain, decay: linear, rate: 0.004, rule: {name: hpca, activity: linear}}
      - {<<: *sparse, channels: 256, kernel: 1, norm: none, power: 1, contrast: 0, rule: {name: hpca-online, sparsity: 0.05, lateral_rate: 0.01, decay: 3}}
      - {<<: *subspace, channels: 96, kernel: 1, rate: 0.008}
      - {<<: *subspace, channels: 128, norm: none, rate: 0.002}
      - {<<: *sparse, channels: 768, kernel: 1, norm: none, power: 1.2, rule: {name: hpca-online, sparsity: 0.02, lateral_rate: 0.01, decay: 3}}
  slow: {reference: base, layers.1.rate: 0.02, layers.3.rate: 0.02, layers.6.rate: 0.02}
