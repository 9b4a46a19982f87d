"""Everything that measures a network after it has learned, while its weights are frozen.

- evaluator.py is the entry point for accuracies. It gets features from feature_cache.py and feature_stores.py.
- readouts/ has the classifiers that are fitted to those features.
- robustness/ scores a classifier on corrupted and attacked images.
- metrics/ has the measures of a layer that need no classifier, such as its effective rank.
- locality/ and checks.py test a rule or a learner itself, on random images.
"""
