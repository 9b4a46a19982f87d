format: 2
description: The second round of candidates for the default run, with a rate at which the upper layers learn too.
seeds: 3
settings:
  data.split: validation
  data.validation_share: 0.25
  network.standardise: true
  hebbian.rate: 0.08
  readout.labels_per_class: 30
  readout.rate: 0.01
conditions:
  w8-16: {network.channels: [8, 16]}
  w16-64: {network.channels: [16, 64]}
  w16-32-64: {network.channels: [16, 32, 64]}
evaluate:
  labels: {labels_per_class: [3, 10]}
