"""Layers for your own PyTorch networks, which learn by a Hebbian rule during their forward pass.

`base.HebbianLayer` holds the learning step, `conv2d` and `linear` the two public layers, and `distributed` what keeps
the copies of a layer in several processes equal.
"""
