# What `rule: hpca-sparse` stands for. Settings given beside it take precedence.
rule: hpca
activity: sparse
network.response: dot
network.lateral: false
network.standardise: true
hebbian.schedule: patches
hebbian.batch_size: 2048
hebbian.rate: 0.3
patches.epsilon: [0.01, 10, 30, 30]
readout.start: default
