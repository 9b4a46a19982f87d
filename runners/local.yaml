format: 2
description: Full against local connectivity, under the paper's equation 1.
quick: [lc, fc, lc-parameter-matched, lc-per-sample, lc-none, fc-none]

conditions:
  lc:
    title: LC
    benchmark: local
  fc:
    title: FC
    reference: lc
    local.connectivity: full
  fc-no-augmentation:
    title: FC, no augmentation
    reference: fc
    augmentation: none
  lc-no-augmentation:
    title: LC, no augmentation
    reference: lc
    augmentation: none
  lc-optimizer-switch:
    title: LC, optimiser switch
    reference: lc
    readout.schedule: switch
  lc-parameter-matched:
    title: LC, parameter-matched
    reference: lc
    readout.hidden: 208
    quick: {readout.hidden: 13}  # The same share of lc's readout.
  lc-linear-readout:
    title: LC, linear readout
    reference: lc
    readout.hidden: 0
  lc-no-pooling:
    title: LC, no pooling
    reference: lc
    local.pool: 0
  lc-pool-8:
    title: LC, pools of 8
    reference: lc
    local.pool: 8
  lc-pool-32:
    title: LC, pools of 32
    reference: lc
    local.pool: 32
  lc-per-sample:
    title: LC, per-sample rule
    reference: lc
    rule: hpca-per-sample
    hebbian.rate: 0.1  # Both rates were chosen on validation data: docs/method.md.
    quick: {hebbian.rate: 3}
  lc-none:
  fc-none:

# The first three families are the paper's table 3.
compare:
  primary:
    - [lc, fc]
  secondary:
    - [lc, lc-no-augmentation]
    - [lc-no-augmentation, fc-no-augmentation]
    - [lc, lc-linear-readout]
    - [lc, lc-no-pooling]
    - [lc-optimizer-switch, lc]
  parameter-budget:
    - [lc, lc-parameter-matched]
    - [modular-hpca-common, lc-parameter-matched]
    - [softhebb-hpca-common, lc-parameter-matched]
  learning:
    - [lc, lc-none]
    - [fc, fc-none]
    - [lc-per-sample, lc-none]
