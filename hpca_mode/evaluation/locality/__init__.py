"""Finds out how local a learning rule is: what the change of one weight depends on.

It changes one thing at a time and watches the weight, so it relies on nothing that the rule declares. The entry point
is `analysis.analyze_locality`, and docs/locality.md describes the method and its limits.
"""
