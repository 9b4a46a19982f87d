format: 2
description: Every builtin rule in one network, each tuned on the same budget, between its matched control and backprop.
data: cifar10
seeds: 5
recorded: league

settings:
  data.order: content
  data.train_images: 10000
  data.test_images: 5000
  network.channels: [24, 96, 384]
  network.start: uniform
  network.standardise: true
  hebbian.step: scaled
  readout.epochs: 20
  readout.schedule: linear
  readout.rate: 1e-3
at_quick:
  any:
    data.train_images: 2000
    data.test_images: 2000
    network.channels: [16, 32, 64]
    readout.rate: 3e-3

conditions:
  softhebb: {title: SoftHebb, rule: softhebb, network.start: normal, hebbian.step: adaptive}
  hpca: {title: HPCA, rule: hpca}
  hpca-sparse: {title: Sparse HPCA, rule: hpca-sparse}
  softhebb-whitened: {title: SoftHebb in the sparse recipe, reference: hpca-sparse, rule: softhebb}
  hpca-online: {title: Online sparse HPCA, rule: hpca-online, hebbian.step: plain}
  hpca-mean: {title: "HPCA of batch means", rule: hpca-mean}
  hpca-per-sample: {title: "HPCA of each sample", rule: hpca-per-sample}
  bcm: {title: BCM, rule: bcm}
  oja: {title: Oja, rule: oja}
  sanger: {title: Sanger, rule: sanger}
  instar: {title: Instar, rule: instar}
  krotov: {title: Krotov and Hopfield, rule: krotov}
  foldiak: {title: Földiák, rule: foldiak}
  similarity-matching: {title: Similarity matching, rule: similarity-matching}
  trace: {title: Trace, rule: trace}
  forward-forward: {title: Forward-forward, rule: forward-forward}
  backprop: {title: Backpropagation, rule: backprop}

# Each rule gets its rate and one more key. A rule with no option of its own gets the form of the step.
tune:
  trials: 12
  others: {hebbian.rate: &rates {log: [1e-3, 0.3]}, hebbian.step: [scaled, unit]}
  conditions:
    softhebb: {hebbian.rate: {log: [0.01, 0.3]}, rule.temperature: {log: [0.1, 10]}}
    hpca-sparse: {hebbian.rate: &unit {log: [0.03, 1]}, rule.sparsity: {log: [0.02, 0.3]}}
    softhebb-whitened: {hebbian.rate: *unit, rule.temperature: {log: [10, 10000]}}
    hpca-online: {hebbian.rate: *rates, rule.lateral_rate: {log: [1e-3, 0.05]}}
    bcm: {hebbian.rate: *rates, rule.threshold_rate: {log: [0.03, 1]}}
    krotov: {hebbian.rate: *rates, rule.delta: {linear: [0, 0.8]}}
    foldiak: {hebbian.rate: *rates, rule.firing: {log: [0.03, 0.4]}}
    similarity-matching: {hebbian.rate: *rates, rule.lateral_rate: {log: [3e-3, 0.3]}}
    trace: {hebbian.rate: *rates, rule.delta: {linear: [0.5, 1]}}
    forward-forward: {hebbian.rate: *rates, rule.threshold: {log: [0.3, 5]}}
    backprop: {hebbian.rate: {log: [5e-4, 0.02]}, rule.dropout: {linear: [0, 0.6]}}
