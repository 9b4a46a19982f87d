"""Layers and networks. They know rules, and nothing of studies."""
