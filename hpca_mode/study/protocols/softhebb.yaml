# The SoftHebb benchmark. On CIFAR-10 it is the defaults of settings.py.
cifar10: {}
mnist: {}
stl10:
  augmentation: crop-flip
  network.channels: [96, 384, 1536, 6144]
  network.kernel: [5, 3, 3, 3]
  network.power: [0.7, 0.7, 1.4, 1]
  network.pool: [avg4, max4, avg4, avg2]
  hebbian.temperature: [1, 0.65, 0.45, 0.25]
  hebbian.rate: [0.08, 0.005, 0.01, 0.01]
  hebbian.batch_size: 32
  hebbian.images: unlabelled
  hebbian.augment: false
  readout.epochs: 100
quick:
  data.train_images: 5000
  data.test_images: 2000
  network.channels: [24, 96, 384]
  readout.epochs: 20
