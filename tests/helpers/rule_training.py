"""Data with a known structure, and a way to train a rule on it, for tests of what each rule converges to."""

import torch

from hpca_mode.config.builtin_names import END_TO_END, RULES
from hpca_mode.layers.interface import StepInfo
from tests.helpers.layers import build_layer
from tests.helpers.samples import randn

LOCAL_RULES = [name for name in RULES if name not in (*END_TO_END, "none")]
#: The rules that `HebbianConv2d` and `HebbianLinear` take.
LINEAR_LAYER_RULES = [name for name in LOCAL_RULES if name not in ("hpca-mean", "hpca-per-sample")]
#: Six orthonormal directions, one per row.
AXES = torch.linalg.qr(randn(6, 6, seed=3, dtype=torch.float32)).Q


def gaussian_samples(count=400):
    """Return samples whose principal axes are exactly the rows of AXES, in order."""
    white = torch.linalg.qr(randn(count, 6, dtype=torch.float32)).Q * count**0.5
    deviations = torch.tensor([2, 1.6, 1.2, 0.6, 0.4, 0.2])
    return white * deviations @ AXES


def clustered_samples(centres, per_cluster=40, seed=0, noise=0.05):
    """Return noisy copies of each row of `centres`, one cluster after another."""
    samples = centres.repeat_interleave(per_cluster, 0)
    return samples + noise * randn(*samples.shape, seed=seed).float()


def as_images(samples):
    """Turn N×D samples into N images of one pixel with D channels."""
    return samples[:, :, None, None]


def train_dense_layer(rule, *views, units, steps, rate, labels=None, initial_weight=None):
    """Return a linear dense layer after plain steps on the same batch, of which each view is N×D."""
    settings = {"kind": "dense", "channels": units, "norm": "none", "activation": "none", "step": "plain", "rate": rate}
    layer = build_layer(settings, shape=(views[0].shape[1], 1, 1), rule=rule, classes=2)
    if initial_weight is not None:
        layer.weight.flatten(1).copy_(initial_weight)
    for number in range(steps):
        layer.learn([as_images(view) for view in views], StepInfo(number, labels=labels), return_outputs=False)
    return layer
