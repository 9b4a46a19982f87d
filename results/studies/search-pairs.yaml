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
  second-abs: {reference: base, layers.3.activation: abs}
  better: {reference: base, layers.3.power: 0.7, pairs.epsilon: 0.1}
  better-cropped: {reference: better, augmentation: crop, hebbian.augment: false, readout: {epochs: 5, rate: 1.5e-4}}
  better-first-epsilon: {reference: better, layers.1.epsilon: 0.02}
  better-second-epsilon: {reference: better, layers.3.epsilon: 3}
  better-max2: {reference: better, layers.3.pool: max2}
  better-sparser: {reference: better, layers.3.rule.sparsity: 0.015}
  better-192: {reference: better, layers.4.channels: 192, readout.rate: 6e-5}
  better-192-fast: {reference: better-192, readout.rate: 1e-4}
  middle: {reference: better, network.channels: [96, 96, 320, 256], readout.rate: 4e-5}
  middle-fast: {reference: middle, readout.rate: 7e-5}

  online:
    hebbian: {schedule: successive, batch_size: 4, count: 4000}
    readout: {schedule: smooth, epochs: 4, rate: 7e-5, dropout: 0, smoothing: 0.1}
    pairs: {whitening: online, epsilon: 0.1}
    layers:
      - &stream {channels: 96, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, step: plain, decay: linear, rate: 0.0242,
                 rule: {name: hpca-online, sparsity: 0.03, lateral_rate: 0.03, decay: 0.06}}
      - &oja {channels: 64, kernel: 3, activation: none, step: plain, decay: linear, rate: 0.0015,
              rule: {name: hpca, activity: linear}}
      - {<<: *stream, channels: 192, kernel: 1, norm: none, contrast: 0, rate: 0.0619,
         rule: {name: hpca-online, sparsity: 0.05, lateral_rate: 0.01, decay: 3}}
      - {<<: *oja, channels: 192, rate: 0.0015, pool: pairs}

  # SoftHebb's network under three forms of pair pooling, on a fifth of the images.
  softhebb-narrow:
    data.train_images: 10000
    readout: {schedule: smooth, epochs: 6, rate: 1e-4, dropout: 0, smoothing: 0.1}
    pairs.epsilon: 0.1
    layers:
      - &soft1 {channels: 96, kernel: 5, power: 0.7, pool: max4, start: normal, step: adaptive, rate: 0.08,
                rule: {name: softhebb, temperature: 1}}
      - &soft2 {<<: *soft1, channels: 384, kernel: 3, power: 1.4, rate: 0.005, rule: {name: softhebb, temperature: 0.65}}
      - &soft3 {<<: *soft2, channels: 192, power: 1, pool: pairs, rate: 0.01, rule: {name: softhebb, temperature: 0.25}}
  softhebb-two:
    reference: softhebb-narrow
    layers:
      - *soft1
      - *soft2
      - &narrowing {channels: 192, kernel: 3, activation: none, step: unit, decay: linear, rate: 0.05, pool: pairs,
                    pair_epsilon: 0.1, rule: {name: hpca, activity: linear}}
  softhebb-three:
    reference: softhebb-narrow
    layers: [*soft1, *soft2, {<<: *soft3, channels: 1536, pool: none}, {<<: *narrowing, kernel: 1}]
  better-192-fifth: {reference: better-192, data.train_images: 10000, readout: {epochs: 6, rate: 1e-4}}

  middle-cropped: {reference: middle, augmentation: crop, hebbian.augment: false, readout: {epochs: 5, rate: 6e-5}}
  middle-cropped-fast: {reference: middle-cropped, readout.rate: 1.2e-4}
  better-dropout: {reference: better, readout: {dropout: 0.5, rate: 1.5e-4}}
  better-dropout-long: {reference: better, readout: {dropout: 0.5, rate: 1.5e-4, epochs: 10}}
  better-long: {reference: better, readout: {rate: 5e-5, epochs: 10}}
  better-first-root: {reference: better, layers.1.power: 0.45}
  better-first-contrast: {reference: better, layers.1.contrast: 0.35}
  better-first-max2: {reference: better, layers.1.pool: max2}
  better-small-windows: {reference: better, pairs.span: 0.5}
  better-pair-epsilon: {reference: better, pairs.epsilon: 0.01}
  better-deeper:
    reference: better
    layers:
      - *first
      - *subspace
      - &rooted {<<: *second, power: 0.7}
      - {<<: *subspace, channels: 128}
      - {<<: *rooted, channels: 384, pool: none}
      - {<<: *subspace, channels: 128, pool: pairs, pair_epsilon: 0.1}
  large: {reference: better, network.channels: [128, 128, 512, 384], readout.rate: 3e-5}
  large-fast: {reference: large, readout.rate: 5e-5}
  large-dropout: {reference: large, readout: {rate: 6e-5, dropout: 0.5}}
  better-epsilons: {reference: better, layers.1.epsilon: 0.0007, layers.3.epsilon: 80}
  large-nine: {reference: large, layers.4.channels: 320, pairs: {windows: 3, span: 0.5}, readout.rate: 2.5e-5}
  large-nine-fast: {reference: large-nine, readout.rate: 4e-5}
  softhebb-two-slow: {reference: softhebb-two, readout.rate: 5e-5}
  softhebb-two-fast: {reference: softhebb-two, readout.rate: 2e-4}
  softhebb-two-steps: {reference: softhebb-two, layers.3.rate: 0.015}
  softhebb-two-epsilon: {reference: softhebb-two, pairs.epsilon: 3}
  softhebb-plain:
    reference: softhebb-narrow
    readout.rate: 3e-4
    layers: [*soft1, *soft2, {<<: *soft3, channels: 1536, pool: avg2}]
  softhebb-plain-fast: {reference: softhebb-plain, readout.rate: 1e-3}
  softhebb-plain-slow: {reference: softhebb-plain, readout.rate: 1e-4}
  online-wider: {reference: online, layers.4.channels: 224, layers.4.rate: 0.003, readout.rate: 5e-5}
  online-wider-short: {reference: online-wider, readout: {epochs: 2, rate: 8e-5}}
  online-wider-three: {reference: online-wider, readout: {epochs: 3, rate: 6e-5}}
  middle-zero: {reference: middle, readout.start: zero}
  middle-zero-slow: {reference: middle-zero, readout.rate: 2.5e-5}
  middle-zero-long: {reference: middle-zero, readout: {rate: 1.5e-5, epochs: 6}}
  middle-zero-smooth: {reference: middle-zero, readout: {rate: 1.5e-5, smoothing: 0.5}}
  middle-zero-sharp: {reference: middle-zero, readout.smoothing: 0.02}
  largest:
    reference: large-nine
    network.channels: [192, 192, 768, 384]
    readout: {start: zero, epochs: 3, rate: 2.2e-5}
  largest-slow: {reference: largest, readout.rate: 1.3e-5}
  largest-short: {reference: largest, readout: {epochs: 2, rate: 2.2e-5}}
  stored: {reference: better, layers.4.channels: 120, readout: {start: zero, rate: 1e-4}}
  stored-fast: {reference: stored, readout.rate: 1.6e-4}
  stored-short: {reference: stored-fast, readout.epochs: 2}
  online-zero: {reference: online, layers.4.rate: 0.003, readout: {start: zero, epochs: 2, rate: 1e-4}}
  online-zero-slow: {reference: online-zero, readout.rate: 7e-5}
  online-zero-three: {reference: online-zero-slow, readout.epochs: 3}
  dictionary:
    reference: stored
    readout.rate: 3e-4
    layers:
      - *first
      - *subspace
      - *rooted
      - {<<: *subspace, channels: 120}
      - {<<: *second, channels: 1024, power: 1.2, contrast: 0.7, rule: {name: hpca, activity: sparse, sparsity: 0.02}}
  dictionary-fast: {reference: dictionary, readout.rate: 6e-4}
  dictionary-slow: {reference: dictionary, readout.rate: 1.6e-4}
  dictionary-faster: {reference: dictionary, readout.rate: 1e-3}
  dictionary-fastest: {reference: dictionary, readout.rate: 1.8e-3}
  large-nine-zero: {reference: large-nine, readout: {start: zero, epochs: 3, rate: 3e-5}}
  large-nine-zero-short: {reference: large-nine-zero, readout.epochs: 2}
  large-nine-learned:
    reference: large-nine-zero
    hebbian.batch_size: 2048
    patches: {images: 4000, count: 120000, steps: 200}
    layers.1.rule.sparsity: 0.02
    layers.3.epsilon: 60
  large-nine-learned-short: {reference: large-nine-learned, readout.epochs: 2}
