format: 2
description: Short runs of the LC and FC models with a hidden readout, on validation data, to be repeated in each precision.
seeds: 3
settings:
  data.split: validation
  hebbian.epochs: 1
  readout.epochs: 10
conditions:
  lc-short: {benchmark: local, readout.hidden: 208}
  fc-short: {benchmark: local, readout.hidden: 208, local.connectivity: full, augmentation: none}
