format: 2
description: Candidates with pair pooling, on 45,000 training images and the validation split.
seeds: 1
settings:
  data.split: validation
  network.standardise: true
  network.mirror: true
conditions:
  small:
    hebbian: {schedule: patches, batch_size: 1024}
    patches: {images: 1000, count: 30000, steps: 80}
    readout: {schedule: smooth, epochs: 4, rate: 3e-4, dropout: 0, smoothing: 0.2}
    layers:
      - &first {channels: 64, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, epsilon: 0.003, rate: 0.3,
                rule: {name: hpca, activity: sparse, sparsity: 0.03}}
      - &subspace {channels: 48, kernel: 3, activation: none, whitening: none, rate: 0.3,
                   rule: {name: hpca, activity: linear}}
      - &second {channels: 128, kernel: 1, norm: none, pool: max4, epsilon: 20, rate: 0.3,
                 rule: {name: hpca, activity: sparse, sparsity: 0.05}}
      - {<<: *subspace, channels: 128, pool: pairs}
  small-slow: {reference: small, readout.rate: 1e-4}
  small-fast: {reference: small, readout.rate: 1e-3}
  small-long: {reference: small, readout.epochs: 8}
  small-long-slow: {reference: small-slow, readout.epochs: 8}
  small-smooth: {reference: small, readout.smoothing: 0.5}
  small-sharp: {reference: small, readout.smoothing: 0.05}
  base: {reference: small, readout: {rate: 1e-4, smoothing: 0.1}}
  base-slow: {reference: base, readout.rate: 5e-5}
  base-longer: {reference: base-slow, readout.epochs: 8}
  pair-contrast: {reference: base, layers.4.contrast: 0.5}
  second-contrast: {reference: base, layers.3.contrast: 0.5}
  second-root: {reference: base, layers.3.power: 0.6}
  second-average: {reference: base, layers.3.pool: avg4}
  more-steps: {reference: base, patches: {images: 2000, count: 100000, steps: 250}}
  pair-epsilon: {reference: base, pairs.epsilon: 0.1}
  wider-second: {reference: base, layers.3.channels: 384}
  wider-subspace: {reference: base, layers.2.channels: 96}
  three-windows: {reference: base, pairs: {windows: 3, span: 0.5}, readout.rate: 5e-5}
  first-three: {reference: base, layers.1.kernel: 3}
  second-abs: {reference: base, layers.3.activation: abs}
  better: {reference: base, layers.3.power: 0.7, pairs.epsilon: 0.1}
  better-cropped: {reference: better, augmentation: crop, hebbian.augment: false, readout: {epochs: 5, rate: 1.5e-4}}
  better-unscaled: {reference: better, network.standardise: false, readout.rate: 0.02}
  better-unscaled-slow: {reference: better-unscaled, readout.rate: 0.007}
  better-first-epsilon: {reference: better, layers.1.epsilon: 0.02}
  better-second-epsilon: {reference: better, layers.3.epsilon: 3}
  better-max2: {reference: better, layers.3.pool: max2}
  better-sparser: {reference: better, layers.3.rule.sparsity: 0.015}
  better-192: {reference: better, layers.4.channels: 192, readout.rate: 6e-5}
  better-192-fast: {reference: better-192, readout.rate: 1e-4}
  middle: {reference: better, network.channels: [96, 96, 320, 256], readout.rate: 4e-5}
  middle-fast: {reference: middle, readout.rate: 7e-5}
