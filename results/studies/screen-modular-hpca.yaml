format: 2
description: What differs between our modular-hpca and the authors' code, one thing at a time, on validation data.
seeds: 1
settings:
  data.split: validation
conditions:
  ours: {benchmark: modular, rule: hpca, augmentation: flip}
  lateral: {reference: ours, network.lateral: true}
  long-readout: {reference: ours, readout.epochs: 100}
  through-overlap: {reference: ours, rule: "through_overlap.py:update", network.lateral: false}
