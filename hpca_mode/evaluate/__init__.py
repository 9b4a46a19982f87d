"""Frozen features, and the readouts that measure them."""
