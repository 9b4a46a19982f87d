# The modular benchmark's `optimal` configuration. The other sections amend `cifar10`.
cifar10:
  rule: bcm
  preprocessing: zca
  augmentation: crop-flip
  network.response: cosine
  network.start: uniform
  network.lateral: true
  network.lateral_size: [5, 3, 3]
  network.excitation: [1.2, 1, 0.8]
  network.inhibition: [1.3, 1.2, 1.1]
  hebbian.schedule: consecutive
  hebbian.batch_size: 64
  hebbian.rate: [0.1, 0.08, 0.05]
  hebbian.step: scaled
  hebbian.competition: winner
  hebbian.threshold_rate: [0.3, 0.35, 0.35]
  readout.epochs: 30
  readout.schedule: modular
  readout.start: modular
mnist: &same-in-every-layer
  augmentation: none
  network.lateral_size: 5
  network.excitation: 1.2
  network.inhibition: 1.4
  hebbian.rate: 0.1
  hebbian.threshold_rate: 0.5
stl10:
  <<: *same-in-every-layer
  augmentation: crop-flip
  network.channels: [96, 384, 1536, 6144]
  network.kernel: [5, 3, 3, 3]
  network.power: [0.7, 0.7, 1.4, 1]
  network.pool: [avg4, max4, avg4, avg2]
  hebbian.temperature: [1, 0.65, 0.45, 0.25]
  hebbian.rate: [0.08, 0.005, 0.01, 0.01]
  hebbian.images: labelled
quick:
  augmentation: none
  data.train_images: 5000
  data.test_images: 2000
  network.channels: [24, 96, 384]
  readout.epochs: 20
