format: 2
description: Weight sharing alone, at three depths, with one rule, one block and one readout.
seeds: 5
quick: [shared-1, specific-1, shared-2, specific-2, shared-1-none, specific-1-none, shared-2-none, specific-2-none]

conditions:
  shared-1:
    title: Shared kernels, depth 1
    benchmark: softhebb
    rule: hpca
    network.channels: [24]
    network.standardise: true  # Random kernels are 25 times as long as learned ones, which the readout would feel.
    readout.epochs: 20
    quick: {data.train_images: 2000}
  shared-2:
    title: Shared kernels, depth 2
    reference: shared-1
    network.channels: [24, 48]
  shared-3:
    title: Shared kernels, depth 3
    reference: shared-1
    network.channels: [24, 48, 96]
  specific-1:
    title: Position-specific kernels, depth 1
    reference: shared-1
    network.shared: false
  specific-2:
    title: Position-specific kernels, depth 2
    reference: shared-2
    network.shared: false
  specific-3:
    title: Position-specific kernels, depth 3
    reference: shared-3
    network.shared: false
  shared-1-none:
  shared-2-none:
  shared-3-none:
  specific-1-none:
  specific-2-none:
  specific-3-none:

compare:
  sharing:
    - [shared-1, specific-1]
    - [shared-2, specific-2]
    - [shared-3, specific-3]
  sharing-without-learning:
    - [shared-1-none, specific-1-none]
    - [shared-2-none, specific-2-none]
    - [shared-3-none, specific-3-none]
  depth:
    - [shared-3, shared-1]
    - [specific-3, specific-1]
