"""Accuracy on test images that are corrupted, or changed by an adversarial attack."""
