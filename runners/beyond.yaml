format: 2
description: HPCA with sparse activity on whitened patches, and the controls that show where its gain comes from.
seeds: 3
quick: [hpca-sparse, hpca-sparse-none, hpca-sparse-unwhitened, softhebb]

# docs/beyond.md says how the values were chosen.
conditions:
  softhebb:
    title: SoftHebb
    benchmark: softhebb
  hpca-sparse:
    title: Sparse HPCA
    reference: softhebb
    rule: hpca-sparse
  hpca-sparse-none:
  hpca-sparse-unwhitened:
    title: Sparse HPCA, no whitening
    reference: hpca-sparse
    patches.whitening: none
  hpca-sparse-learned-whitening:
    title: Sparse HPCA, learned whitening
    reference: hpca-sparse
    patches.whitening: learned
  softhebb-whitened:
    title: SoftHebb in the sparse recipe
    reference: hpca-sparse
    rule: softhebb
    hebbian.temperature: 1000  # Responses to unit-length patches are far smaller than SoftHebb's own.
  hpca-wide:
    title: Sparse HPCA, wide
    reference: hpca-sparse
    network.channels: [256, 768, 6144]
    network.taps: [0, 0, 3]
    network.mirror: true
    patches.epsilon: [0.003, 150, 120]
    readout.rate: 3e-4
    quick: {network.channels: [48, 192, 768], patches.epsilon: [0.003, 30, 30], readout.rate: 5e-4}

  # In these three, sparse layers learn dictionaries and linear layers learn principal subspaces. The last subspace ends in
  # pair pooling. docs/records.md says how the values were chosen.
  hpca-fast:
    title: Sparse HPCA, fast
    network.standardise: true
    network.mirror: true
    hebbian: {schedule: patches, batch_size: 1024}
    patches: {images: 1000, count: 30000, steps: 80}
    readout: &readout {schedule: smooth, epochs: 4, rate: 1.6e-4, dropout: 0, smoothing: 0.1, start: zero}
    layers:
      - &first {channels: 64, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, epsilon: 0.003, rate: 0.3,
                rule: {name: hpca, activity: sparse, sparsity: 0.03}}
      - &subspace {channels: 48, kernel: 3, activation: none, whitening: none, rate: 0.3,
                   rule: &linear {name: hpca, activity: linear}}
      - &second {channels: 128, kernel: 1, norm: none, power: 0.7, pool: max4, epsilon: 20, rate: 0.3,
                 rule: {name: hpca, activity: sparse, sparsity: 0.05}}
      - {<<: *subspace, channels: 120, pool: pairs, pair_epsilon: 0.1}
  hpca-record:
    title: Sparse HPCA, record
    reference: hpca-fast
    network.channels: [128, 128, 512, 320]
    pairs: {windows: 3, span: 0.5}
    readout: {epochs: 2, rate: 3e-5}
    quick: {network.channels: [64, 64, 256, 96], readout.rate: 3e-4}
  hpca-online:
    title: Sparse HPCA, online
    network.standardise: true
    network.mirror: true
    hebbian: {schedule: successive, batch_size: 4, count: 4000}
    readout: {<<: *readout, epochs: 2, rate: 1e-4}
    layers:
      - &stream {channels: 96, kernel: 5, power: 0.7, pool: max4, contrast: 0.7, step: plain, decay: linear, rate: 0.0242,
                 rule: {name: hpca-online, sparsity: 0.03, lateral_rate: 0.03, decay: 0.06}}
      - &oja {channels: 64, kernel: 3, activation: none, step: plain, decay: linear, rate: 0.0015, rule: *linear}
      - {<<: *stream, channels: 192, kernel: 1, norm: none, contrast: 0, rate: 0.0619,
         rule: {name: hpca-online, sparsity: 0.05, lateral_rate: 0.01, decay: 3}}
      - {<<: *oja, channels: 192, rate: 0.003, pool: pairs, pair_whitening: online, pair_epsilon: 0.1}

  # These three separate the gain of pair pooling from that of the layers below it. All have the mirror and hpca-fast's readout.
  hpca-fast-no-pairs:
    title: Sparse HPCA, fast, no pairs
    reference: hpca-fast
    readout.rate: 6e-4
    layers:
      - *first
      - *subspace
      - *second
      - {<<: *subspace, channels: 120}
      - {<<: *second, channels: 1024, power: 1.2, contrast: 0.7, rule: {name: hpca, activity: sparse, sparsity: 0.02}}
  softhebb-no-pairs:
    title: SoftHebb, mirror, no pairs
    reference: softhebb
    network.standardise: true
    network.mirror: true
    readout: {<<: *readout, rate: 5e-4}
  softhebb-pairs:
    title: SoftHebb, mirror, pairs
    network.standardise: true
    network.mirror: true
    readout: *readout
    layers:
      - &soft {channels: 96, kernel: 5, power: 0.7, pool: max4, start: normal, step: adaptive, rate: 0.08,
               rule: {name: softhebb, temperature: 1}}
      - {<<: *soft, channels: 384, kernel: 3, power: 1.4, rate: 0.005, rule: {name: softhebb, temperature: 0.65}}
      - {channels: 120, kernel: 3, activation: none, step: unit, decay: linear, rate: 0.05, pool: pairs, pair_epsilon: 0.1,
         rule: *linear}

  # No weight is shared between places. On images of 32×32, the layer has 14 × 14 × 102 = 19,992 units.
  lc-sparse:
    title: Sparse LC
    network.standardise: true
    network.mirror: true
    hebbian: {schedule: patches, batch_size: 256}
    patches: {images: 6000, steps: 100}
    readout: {schedule: linear, epochs: 8, rate: 3e-4, smoothing: 0.3}
    layers:
      - &local {kind: local, channels: 102, kernel: 6, stride: 2, padding: none, power: 1.4, contrast: 0.7, epsilon: 0.03,
                rate: 0.3, rule: {name: hpca, activity: sparse, sparsity: 0.03}}
  lc-sparse-two-layers:
    title: Sparse LC, two layers
    reference: lc-sparse
    layers:
      - {<<: *local, tap: 14}
      - {<<: *local, channels: 200, kernel: 3, power: 1, epsilon: 30}
  lc-sparse-coupled:
    title: Sparse LC, coupled places
    reference: lc-sparse
    hebbian.coupling: 0.7
  lc-sparse-pruned:
    title: Sparse LC, growing and pruning
    reference: lc-sparse
    network.keep: 0.5

compare:
  beyond:
    - [hpca-sparse, softhebb]
    - [hpca-sparse, hpca-sparse-none]
    - [hpca-sparse, hpca-sparse-unwhitened]
    - [hpca-sparse-learned-whitening, hpca-sparse]
    - [hpca-sparse, softhebb-whitened]
    - [hpca-wide, hpca-sparse]
  pairs:
    - [hpca-fast, hpca-fast-no-pairs]
    - [softhebb-pairs, softhebb-no-pairs]
    - [hpca-fast, softhebb-pairs]
  local-sparse:
    - [lc-sparse-two-layers, lc-sparse]
    - [lc-sparse-coupled, lc-sparse]
    - [lc-sparse-pruned, lc-sparse]
