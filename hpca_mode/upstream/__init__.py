"""Adapters that let our training loop drive the two patched upstream codebases."""
