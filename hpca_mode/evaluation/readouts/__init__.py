"""Readouts: classifiers that are fitted to frozen features.

An evaluation's `readout` key names one of `protocol`, `ridge`, `knn` and `perturbation`. Each has a module here whose
function `fit(evaluator, spec, settings)` returns a `Classifier`. `settings` is the `ReadoutSettings` of the condition's
own readout, which is the `ReadoutHead` of head.py.
"""
