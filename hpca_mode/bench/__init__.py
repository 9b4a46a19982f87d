"""`hpca bench`: our time against a peer's, as ratios measured in one run."""
