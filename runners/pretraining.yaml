format: 2
description: Whether Hebbian pre-training helps backpropagation with few labels, and which rule is most like the brain.
data: cifar10
seeds: 3

settings:
  data.order: content
  data.train_images: 10000
  data.test_images: 5000
  network.channels: [16, 64, 256]
  network.start: uniform
  network.standardise: true
  patches.epsilon: [0.01, 1, 1]
  readout: {epochs: 10, schedule: linear, rate: 1e-3}

# A tuned key's value in a condition is where its search starts.
conditions:
  hpca:
    title: HPCA
    rule: {name: hpca, activity: linear}
    hebbian: {step: scaled, rate: 0.02}
  softhebb:
    title: SoftHebb
    rule: {name: softhebb, temperature: 1}
    network.start: normal
    hebbian: {step: adaptive, rate: 0.1}
  hpca-sparse:
    title: Sparse HPCA
    rule: {name: hpca, activity: sparse, sparsity: 0.1}
    network.whiten: true
    hebbian: {step: unit, rate: 0.3, decay: linear}
  simclr:
    title: SimCLR
    rule: simclr
    hebbian.rate: 3e-3
  pixels:
    title: Pixels
    learner: pixels
  resnet:
    title: ResNet-18
    learner: {name: pretrained, model: resnet18.a1_in1k}
    # Fine-tuning at 224×224 pixels would take longer than all the rest of the study.
    skip: [tuned-10, tuned-100, tuned-500]

evaluate:
  # Fewer labels get more epochs, because an epoch has fewer steps.
  tuned-10: {readout: finetune, labels_per_class: 10, epochs: 40}
  tuned-100: {readout: finetune, labels_per_class: 100, epochs: 15}
  tuned-500: {readout: finetune, labels_per_class: 500, epochs: 8}
  frozen: {readout: ridge, labels_per_class: [10, 100, 500]}
  # These two paths are looked for in the working folder. docs/pretraining.md says what they hold.
  brain: {measure: rsa, data: stimuli, rdm: human-it.npy, layer: [1, 2, 3]}

# Each method tunes its learning rate and one option of its own.
tune:
  trials: 12
  prune: true
  conditions:
    hpca: {hebbian.rate: {log: [1e-3, 1]}, rule.activity: [linear, competitive]}
    softhebb: {hebbian.rate: {log: [1e-3, 1]}, rule.temperature: {log: [0.1, 30]}}
    hpca-sparse: {hebbian.rate: {log: [3e-3, 3]}, rule.sparsity: {log: [0.03, 0.5]}}
    simclr: {hebbian.rate: {log: [1e-4, 0.1]}, rule.contrast: {log: [1, 20]}}
