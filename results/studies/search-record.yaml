format: 2
description: Candidates for hpca-record, on 45,000 training images and the validation split.
seeds: 1
settings:
  data.split: validation
  network.standardise: true
  network.mirror: true
  readout.schedule: linear
  readout.epochs: 8
conditions:
  base:
    hebbian.schedule: patches
    hebbian.batch_size: 2048
    patches.count: 100000
    patches.steps: 150
    readout.rate: 2e-4
    layers:
      - {channels: 128, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, epsilon: 0.003, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.02}}
      - &subspace {channels: 192, kernel: 3, activation: none, whitening: none, rate: 0.3, rule: {name: hpca, activity: linear}}
      - {channels: 768, kernel: 1, norm: none, pool: max4, epsilon: 40, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.05}}
      - {<<: *subspace, channels: 192, kernel: 1}
      - {<<: *subspace, channels: 512, norm: none}
      - {channels: 4096, kernel: 1, norm: none, power: 1.2, pool: max4, contrast: 0.7, epsilon: 50, rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.02}}
  smoothed: {reference: base, readout.smoothing: 0.3}
  smoothed-no-dropout: {reference: smoothed, readout.dropout: 0}
  wider:
    reference: base
    layers.1.channels: 192
    layers.3.epsilon: 60
    layers.4.channels: 256
    layers.6.channels: 6144
    readout: {rate: 1.5e-4, batch_size: 128, epochs: 12}
  wider-slow: {reference: wider, readout: {rate: 4e-5, dropout: 0.5, smoothing: 0.1}}
  cropped:
    reference: wider
    augmentation: crop-flip
    hebbian.augment: false
    readout: {schedule: smooth, epochs: 3, batch_size: 64, rate: 1.2e-4, dropout: 0, smoothing: 0.1}
  wider-smooth: {reference: wider, readout: {schedule: smooth, rate: 8e-5}}
  wider-longer: {reference: wider-smooth, patches: {count: 200000, steps: 300}, readout.dropout: 0.7}
  wider-coarse: {reference: wider-smooth, layers.6.tap: 3, readout.rate: 1.4e-4}
  cropped-longer: {reference: cropped, readout: {epochs: 6, rate: 1.5e-4}}
