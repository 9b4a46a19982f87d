format: 2
description: Four rules that never look at the data, and SoftHebb's, over enough seeds to draw many studies from.
seeds: 12
settings:
  data.order: content
  data.train_images: 1000
  data.test_images: 1000
  network.channels: [12, 24]
  readout.epochs: 10
conditions:
  shrink: {rule: "hpca_mode.bench.placebos:shrink", hebbian.rate: 0.3}
  grow: {rule: "hpca_mode.bench.placebos:grow", hebbian.rate: 0.01}
  smooth: {rule: "hpca_mode.bench.placebos:smooth", hebbian.rate: 0.1}
  wander: {rule: "hpca_mode.bench.placebos:wander", hebbian.rate: 0.1}
  softhebb:
    data.train_images: 4000
    data.test_images: 2000
    network.channels: [16, 64]
    network.standardise: true
    hebbian.rate: 0.08
    readout.rate: 3e-3
