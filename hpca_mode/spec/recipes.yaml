# Rules that bring other settings with them. Settings given beside the rule take precedence.
# A recipe's `defaults` amend the preset, but give way to a value from anywhere in the study.
hpca-sparse:
  rule: hpca
  activity: sparse
  network.response: dot
  network.lateral: false
  network.standardise: true
  hebbian.schedule: patches
  hebbian.batch_size: 2048
  hebbian.rate: 0.3
  patches.epsilon: [0.003, 30, 30]
  readout.start: default
  defaults:
    network.power: [0.7, 1, 1.2]
    network.pool: max4
    network.contrast: [0.7, 0, 0.7]
    hebbian.sparsity: [0.02, 0.05, 0.02]
    readout.schedule: linear
    readout.rate: 5e-4
    readout.epochs: 20
backprop:
  rule: backprop
  network.start: uniform
  network.standardise: true
  hebbian.schedule: consecutive
  hebbian.epochs: 10
  hebbian.batch_size: 64
  hebbian.rate: 2e-3
  hebbian.decay: linear
