format: 1
description: SoftHebb's own rule against HPCA, in SoftHebb's network.
quick: [softhebb, softhebb-hpca, softhebb-hpca-common, softhebb-none]

conditions:
  softhebb:
    benchmark: softhebb
  softhebb-common:
    reference: softhebb
    preprocessing: common
  softhebb-hpca:
    reference: softhebb
    rule: hpca
  softhebb-hpca-common:
    reference: softhebb
    rule: hpca
    preprocessing: common
  softhebb-hpca-competitive:
    reference: softhebb
    rule: hpca
    activity: competitive
  softhebb-none:
  # The paper does not define the next two rows. These are our readings.
  softhebb-global-rate:
    reference: softhebb
    hebbian.rate: 0.01
  softhebb-alternative-schedule:
    reference: softhebb
    hebbian.schedule: consecutive

compare:
  softhebb:
    - [softhebb-hpca, softhebb]
    - [softhebb-hpca-common, softhebb-common]
    - [softhebb-hpca-competitive, softhebb-hpca]
    - [softhebb, softhebb-none]
    - [softhebb-hpca, softhebb-none]
