format: 2
description: Which part of Földiák's rule spoils its features, in the league's small network and on the validation split.
seeds: 1
settings:
  data.split: validation
  data.train_images: 2000
  data.test_images: 2000
  network.channels: [16, 32, 64]
  network.start: uniform
  network.standardise: true
  hebbian.step: scaled
  hebbian.rate: 0.01
  readout.epochs: 20
  readout.schedule: linear
  readout.rate: 3e-3
conditions:
  whole: {rule: foldiak}
  no-laterals: {reference: whole, rule.lateral_rate: 0}
  no-thresholds: {reference: whole, rule.threshold_rate: 0}
  unit-step: {reference: whole, hebbian.step: unit}
  gain-0.1: {reference: whole, rule.gain: 0.1}
  unit-step-gain-0.3: {reference: unit-step, rule.gain: 0.3}
  weights-still: {reference: whole, hebbian.rate: 1e-6}
  plain-step: {reference: whole, hebbian.step: plain, hebbian.rate: 1e-5}
  strong-laterals: {reference: unit-step, rule.lateral_rate: 10, rule.threshold_rate: 1}
  strong-laterals-settled: {reference: strong-laterals, rule.settling: 20}
