format: 2
description: The candidates for the default run's network and label count, on validation data.
seeds: 3
settings:
  data.split: validation
  data.validation_share: 0.25
  network.standardise: true
  readout.epochs: 20
conditions:
  w8: {network.channels: [8]}
  w8-16: {network.channels: [8, 16]}
  w8-16-32: {network.channels: [8, 16, 32]}
  w16-64: {network.channels: [16, 64]}
  w4-8-16: {network.channels: [4, 8, 16]}
evaluate:
  labels: {labels_per_class: [5, 20]}
