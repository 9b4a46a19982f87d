format: 2
description: The lateral filter and the ε of ZCA in the modular HPCA rows, with the crop and 20 epochs, on validation data.
seeds: 1
settings:
  data.split: validation
  readout.epochs: 20
conditions:
  ours: {benchmark: modular, rule: hpca}
  lateral: {reference: ours, network.lateral: true}
  larger-epsilon: {reference: ours, zca_epsilon: 0.004}
  common: {reference: ours, preprocessing: common}
  common-lateral: {reference: common, network.lateral: true}
