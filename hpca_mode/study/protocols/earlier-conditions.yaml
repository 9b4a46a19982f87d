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
