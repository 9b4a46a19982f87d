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

compare:
  beyond:
    - [hpca-sparse, softhebb]
    - [hpca-sparse, hpca-sparse-none]
    - [hpca-sparse, hpca-sparse-unwhitened]
    - [hpca-sparse-learned-whitening, hpca-sparse]
    - [hpca-sparse, softhebb-whitened]
    - [hpca-wide, hpca-sparse]
