# What has been revised: name → the last edition to have it so → the whole entry. Editions are in rising order.
recipes:
  hpca-sparse:
    1:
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
conditions:
  shared-1:
    1:
      benchmark: softhebb
      rule: hpca
      network.channels: [24]
      network.standardise: false
      readout.epochs: 20
      quick: {data.train_images: 2000}
  hpca-wide:
    2:
      reference: hpca-sparse
      network.channels: [256, 768, 3072]
      network.taps: [0, 0, 3]
      network.mirror: true
      patches.epsilon: [0.003, 150, 120]
      quick: {network.channels: [48, 192, 768], patches.epsilon: [0.003, 30, 30]}
at_quick:
  softhebb:
    3: {}
