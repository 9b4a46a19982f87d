# Bundled conditions that have been revised: name → the last edition to have it so → the whole entry (docs/formats.md).
# Editions are in rising order.
shared-1:
  1:
    benchmark: softhebb
    rule: hpca
    network.channels: [24]
    network.standardise: false
    readout.epochs: 20
    quick: {data.train_images: 2000}
hpca-wide:
  2:
    reference: hpca-sparse
    network.channels: [256, 768, 3072]
    network.taps: [0, 0, 3]
    network.mirror: true
    patches.epsilon: [0.003, 150, 120]
    quick: {network.channels: [48, 192, 768], patches.epsilon: [0.003, 30, 30]}
