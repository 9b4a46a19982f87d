format: 1
description: Hard winner-take-all BCM against HPCA, in the modular benchmark's network.
quick: [modular-bcm, modular-hpca, modular-hpca-common, modular-bcm-none, modular-hpca-common-none]

conditions:
  modular-bcm:
    benchmark: modular
  modular-bcm-common:
    reference: modular-bcm
    preprocessing: common
  modular-hpca:
    reference: modular-bcm
    rule: hpca
  modular-hpca-common:
    reference: modular-bcm
    rule: hpca
    preprocessing: common
  modular-hpca-competitive:
    reference: modular-bcm
    rule: hpca
    activity: competitive
  modular-bcm-none:
  modular-hpca-common-none:

compare:
  modular:
    - [modular-hpca, modular-bcm]
    - [modular-hpca-common, modular-bcm-common]
    - [modular-hpca-common, modular-hpca]
    - [modular-hpca-competitive, modular-hpca]
    - [modular-bcm, modular-bcm-none]
    - [modular-hpca-common, modular-hpca-common-none]
