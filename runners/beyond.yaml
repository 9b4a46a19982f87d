format: 1
description: HPCA with sparse activity on whitened patches, and the controls that show where its gain comes from.
seeds: 3
quick: [hpca-sparse, hpca-sparse-none, hpca-sparse-unwhitened, softhebb]

conditions:
  softhebb:
    benchmark: softhebb
  hpca-sparse:
    reference: softhebb
    rule: hpca-sparse
  hpca-sparse-none:
  hpca-sparse-unwhitened:
    reference: hpca-sparse
    patches.whitening: none
  hpca-sparse-learned-whitening:
    reference: hpca-sparse
    patches.whitening: learned

compare:
  beyond:
    - [hpca-sparse, softhebb]
    - [hpca-sparse, hpca-sparse-none]
    - [hpca-sparse, hpca-sparse-unwhitened]
    - [hpca-sparse-learned-whitening, hpca-sparse]
