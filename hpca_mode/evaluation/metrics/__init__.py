"""Measures of a layer's features."""
