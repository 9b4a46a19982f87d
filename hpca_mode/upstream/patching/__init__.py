"""The patch series of each upstream: checking out, applying, checking and rewriting them."""
