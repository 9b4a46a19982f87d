format: 2
description: The last round of candidates for the default run, with SoftHebb's three layers.
seeds: 5
settings:
  data.split: validation
  data.validation_share: 0.25
  network.standardise: true
  network.channels: [16, 64, 128]
  readout.labels_per_class: 10
  readout.rate: 0.01
conditions:
  second-fast: {hebbian.rate: [0.08, 0.08, 0.01]}
  own-rates: {}
