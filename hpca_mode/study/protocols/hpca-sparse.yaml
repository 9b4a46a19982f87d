# What `rule: hpca-sparse` stands for, by edition (docs/formats.md). Settings given beside it take precedence.
1: &first
  rule: hpca
  activity: sparse
  network.response: dot
  network.lateral: false
  network.standardise: true
  hebbian.schedule: patches
  hebbian.batch_size: 2048
  hebbian.rate: 0.3
  patches.epsilon: [0.01, 10, 30, 30]
  readout.start: default
2: &second
  <<: *first
  patches.epsilon: [0.003, 30, 30]
  # These amend the protocol, but give way to a value from anywhere in the study.
  defaults:
    network.power: [0.7, 1, 1.2]
    network.pool: max4
    network.contrast: [0.7, 0, 0.7]
    hebbian.sparsity: [0.02, 0.05, 0.02]
    readout.schedule: linear
    readout.rate: 5e-4
    readout.epochs: 20
3: *second
