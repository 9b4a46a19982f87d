format: 2
description: The rates of hpca-online's dictionaries, tuned in a narrower network on 10,000 training images and the validation split.
seeds: 1
settings:
  data.split: validation
  data.train_images: 10000
conditions:
  narrow:
    network.standardise: true
    network.mirror: true
    hebbian.batch_size: 4
    hebbian.count: 4000
    readout.schedule: linear
    readout.rate: 5e-4
    readout.epochs: 10
    readout.dropout: 0
    readout.smoothing: 0.2
    layers:
      - &sparse {channels: 64, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, step: plain, decay: linear, rule: {name: hpca-online, sparsity: 0.03, lateral_rate: 0.03, decay: 0.06}}
      - &subspace {channels: 64, kernel: 3, activation: none, step: plain, decay: linear, rate: 0.002, rule: {name: hpca, activity: linear}}
      - {<<: *sparse, channels: 256, kernel: 1, norm: none, power: 1, contrast: 0, rule: {name: hpca-online, sparsity: 0.05, lateral_rate: 0.01, decay: 3}}
      - {<<: *subspace, channels: 96, kernel: 1, rate: 0.004}
      - {<<: *subspace, channels: 128, norm: none, rate: 0.001}
      - {<<: *sparse, channels: 768, kernel: 1, norm: none, power: 1.2, rule: {name: hpca-online, sparsity: 0.02, lateral_rate: 0.01, decay: 3}}
tune:
  trials: 4
  others: {layers.1.rate: &rates {log: [0.01, 0.1]}, layers.3.rate: *rates, layers.6.rate: *rates}
