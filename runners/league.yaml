format: 2
description: The builtin rules in one network, and the published learners, each tuned on the same budget.
data: cifar10
seeds: 5
recorded: league

# A tuned key's value here, or in a condition, is where its search starts.
settings:
  data.order: content
  data.train_images: 10000
  data.test_images: 5000
  network.channels: [24, 96, 384]
  network.start: uniform
  network.standardise: true
  patches.epsilon: [0.01, 1, 1]
  network.whiten: true
  hebbian: {step: unit, rate: 0.1, decay: linear, epochs: 1}
  readout: {epochs: 20, schedule: linear, rate: 1e-3}
at_quick:
  any:
    data.train_images: 2000
    data.test_images: 2000
    network.channels: [16, 32, 64]
    readout.rate: 3e-3

conditions:
  softhebb:
    title: SoftHebb
    rule: {name: softhebb, temperature: 1}
    network: {start: normal, whiten: false}
    hebbian: {step: adaptive, decay: none}
  hpca: {title: HPCA, rule: {name: hpca, activity: linear}, network.whiten: false}
  hpca-sparse: {title: Sparse HPCA, rule: {name: hpca, activity: sparse, sparsity: 0.1}}
  hpca-online: {title: Online sparse HPCA, rule: hpca-online, network.whiten: false, hebbian.step: plain}
  bcm: {title: BCM, rule: {name: bcm, threshold_rate: 0.5}}
  oja: {title: Oja, rule: {name: oja, competition: winner}}
  sanger: {title: Sanger, rule: sanger, network.whiten: false}
  instar: {title: Instar, rule: instar}
  krotov: {title: Krotov and Hopfield, rule: {name: krotov, delta: 0.1}}
  foldiak: {title: Földiák, rule: {name: foldiak, firing: 0.1, lateral_rate: 0.1}}
  similarity-matching: {title: Similarity matching, rule: {name: similarity-matching, lateral_rate: 0.02}, network.whiten: false}
  trace: {title: Trace, rule: {name: trace, delta: 0.8}}
  forward-forward: {title: Forward-forward as a rule, rule: {name: forward-forward, threshold: 1}}
  backprop: {title: Backpropagation, rule: backprop, network.whiten: false, hebbian: {rate: 3e-3, epochs: 10}}

  # A learner brings its own network, here at the same widths. Forward-forward is published with dense layers.
  feedback-alignment:
    title: Feedback alignment
    learner: {name: feedback-alignment, convolutional: true, widths: [24, 96, 384], activation: relu, rate: 1e-3}
    hebbian: &batches {epochs: 10, batch_size: 50}
    quick: &narrow {learner.widths: [16, 32, 64]}
  direct-feedback-alignment:
    title: Direct feedback alignment
    learner: {name: feedback-alignment, feedback: direct, convolutional: true, widths: [24, 96, 384], activation: tanh, rate: 1e-3}
    hebbian: *batches
    quick: *narrow
  predictive-coding:
    title: Incremental predictive coding
    learner: {name: predictive-coding, convolutional: true, widths: [24, 96, 384], activation: hard-tanh,
              iterations: 5, state_rate: 0.74, state_momentum: 0.65, decay: 2.6e-5, rate: 3e-4}
    hebbian: {epochs: 3, batch_size: 50}
    quick: *narrow
  forward-forward-dense:
    title: Forward-forward (dense)
    learner: {name: forward-forward, widths: [1000, 1000, 1000], rate: 1e-3, label_strength: 0.11}
    preprocessing: common
    hebbian: *batches
    quick: {learner.widths: [512, 512, 512]}
  scff:
    title: Self-contrastive forward-forward
    learner: {name: scff, widths: [24, 96, 384], rate: 0.01}
    hebbian: {epochs: 3, batch_size: 50}
    quick: *narrow
  lpl:
    title: Latent predictive learning
    learner: {name: lpl, widths: [24, 96, 384], rate: 1e-3, decorrelation: 10}
    hebbian: {epochs: 3, batch_size: 50, views: [resized-crop, jitter, grey]}
    quick: *narrow

# It shows whether a layer has collapsed.
evaluate:
  code: {measure: representation, layer: [1, 2, 3], images: 256}

tune:
  trials: 24
  prune: true
  widen: true
  # Every rule is offered these choices, and up to two of its own options.
  others: &offered
    hebbian.rate: {log: [3e-4, 1]}
    hebbian.step: [scaled, adaptive, unit, plain, adam]
    hebbian.decay: &decays [none, linear]
    hebbian.epochs: &epochs [1, 3, 10]
    network.whiten: [false, true]
  conditions:
    softhebb: {<<: *offered, rule.temperature: {log: [0.1, 30]}}
    hpca: {<<: *offered, rule.activity: [linear, competitive]}
    hpca-sparse: {<<: *offered, rule.sparsity: {log: [0.03, 0.5]}}
    hpca-online: {<<: *offered, rule.lateral_rate: {log: [1e-3, 0.03]}, rule.sparsity: {log: [0.03, 0.5]}}
    bcm: {<<: *offered, rule.threshold_rate: {log: [0.01, 0.6]}}
    oja: {<<: *offered, rule.competition: [none, winner]}
    krotov: {<<: *offered, rule.delta: {log: [0.01, 0.8]}}
    foldiak: {<<: *offered, rule.firing: {log: [0.02, 0.4]}, rule.lateral_rate: {log: [0.03, 10]}}
    similarity-matching: {<<: *offered, rule.lateral_rate: {log: [1e-3, 0.3]}}
    trace: {<<: *offered, rule.delta: {linear: [0.2, 0.9]}}
    forward-forward: {<<: *offered, rule.threshold: {log: [0.1, 30]}}
    backprop:
      hebbian: {rate: {log: [3e-4, 0.1]}, decay: *decays, epochs: *epochs}
      rule.dropout: {linear: [0.1, 0.7]}
    # A learner keeps its own optimiser, and its whitening is that of the images.
    feedback-alignment: &aligned
      learner.rate: {log: [1e-4, 0.03]}
      learner.activation: [relu, tanh]
      hebbian.epochs: *epochs
      preprocessing: &inputs [none, zca]
    direct-feedback-alignment: *aligned
    predictive-coding:
      learner.rate: {log: [3e-5, 0.01]}
      learner.state_rate: {log: [0.05, 1]}
      learner.activation: [hard-tanh, leaky-relu]
      hebbian.epochs: *epochs
      preprocessing: *inputs
    forward-forward-dense:
      learner.rate: {log: [1e-4, 0.01]}
      learner.label_strength: {log: [0.03, 1]}
      hebbian.epochs: *epochs
      preprocessing: [common, zca]
    scff:
      learner.rate: {log: [3e-4, 0.1]}
      learner.rate_factors: [[1, 0.2, 0.02], [1, 1, 1]]
      hebbian.epochs: *epochs
      preprocessing: *inputs
    lpl:
      learner.rate: {log: [1e-4, 0.03]}
      learner.decorrelation: {log: [1, 1000]}
      learner.predictive: {log: [0.03, 10]}
      hebbian.epochs: *epochs
      preprocessing: *inputs
