"""The lookup of rules, learners, views and measures by name, and the loading and fingerprinting of a user's code.

A fingerprint is a short hash of code. Run folders and models store it, so that results from different code are never
pooled. Start with `registry.py`, which is what the rest of the package uses.
"""
