format: 2
description: SoftHebb's own rule against HPCA, in SoftHebb's network.
quick: [softhebb, softhebb-hpca, softhebb-hpca-common, softhebb-none]

# With all their labels, random filters already score 98% on the embedded digits. docs/verdicts.md has the choice.
at_quick:
  mnist-5k:
    seeds: 10
    network.channels: [16, 64, 128]
    network.standardise: true
    hebbian.rate: [0.08, 0.08, 0.01]
    readout.labels_per_class: 10
    readout.rate: 0.01

conditions:
  softhebb:
    title: SoftHebb
    benchmark: softhebb
  softhebb-common:
    title: SoftHebb, common preprocessing
    reference: softhebb
    preprocessing: common
  softhebb-hpca:
    title: SoftHebb network, HPCA
    reference: softhebb
    rule: hpca
  softhebb-hpca-common:
    title: SoftHebb network, HPCA, common preprocessing
    reference: softhebb
    rule: hpca
    preprocessing: common
  softhebb-hpca-competitive:
    title: SoftHebb network, competitive HPCA
    reference: softhebb
    rule: hpca
    activity: competitive
  softhebb-none:
  # The paper does not define the next two rows. These are our readings.
  softhebb-global-rate:
    title: SoftHebb, one rate
    reference: softhebb
    hebbian.rate: 0.01
  softhebb-alternative-schedule:
    title: SoftHebb, all layers at once
    reference: softhebb
    hebbian.schedule: together

compare:
  softhebb:
    - [softhebb-hpca, softhebb]
    - [softhebb-hpca-common, softhebb-common]
    - [softhebb-hpca-competitive, softhebb-hpca]
    - [softhebb, softhebb-none]
    - [softhebb-hpca, softhebb-none]
