# Rules that bring other settings with them.
#   needs:    what makes it that rule. Only a value beside the rule, or later, replaces these.
#   defaults: they give way to a value that the user wrote anywhere.
#   preset:   changes to the benchmark's own network and readout, which give way to any study's.
hpca-sparse:
  needs:
    rule: hpca
    activity: sparse
    network.response: dot
    network.lateral: false
    hebbian.schedule: patches
  defaults:
    network.standardise: true
    hebbian.batch_size: 2048
    hebbian.rate: 0.3
    patches.epsilon: [0.003, 30, 30]
    readout.start: default
  preset:
    network.power: [0.7, 1, 1.2]
    network.pool: max4
    network.contrast: [0.7, 0, 0.7]
    hebbian.sparsity: [0.02, 0.05, 0.02]
    readout.schedule: linear
    readout.rate: 5e-4
    readout.epochs: 20
backprop:
  needs:
    rule: backprop
    hebbian.schedule: together
  defaults:
    network.start: uniform
    network.standardise: true
    hebbian.epochs: 10
    hebbian.batch_size: 64
    hebbian.rate: 2e-3
    hebbian.decay: linear
simclr:
  needs:
    rule: simclr
    hebbian.schedule: together
  defaults:
    network.start: uniform
    network.standardise: true
    hebbian.views: [resized-crop, flip, jitter, grey]
    hebbian.epochs: 10
    hebbian.batch_size: 128
    hebbian.rate: 2e-3
    hebbian.decay: linear
