"""Orientation selectivity, on units whose tuning is known."""

import math

import numpy as np
import pytest
import torch
from torch.nn.functional import conv2d

from hpca_mode.evaluation.metrics.orientation import circular_variances, tuning_curves


def test_the_circular_variances_of_known_tuning_curves():
    angles = torch.arange(16).double() * math.pi / 16
    one_orientation = angles == 0
    flat = torch.ones(16)
    cosine = 1 + (2 * angles - 1).cos()
    two_perpendicular = torch.arange(16) % 8 == 0
    silent = torch.zeros(16)  # It is left out.
    curves = torch.stack([curve.double() for curve in (one_orientation, flat, cosine, two_perpendicular, silent)], 1)
    assert circular_variances(curves).tolist() == pytest.approx([0, 1, 0.5, 1])


@pytest.mark.parametrize("angle", [0, 0.3, math.pi / 4, 2])
def test_a_gabor_filter_is_as_selective_as_its_spectrum_predicts_and_a_round_filter_is_not_selective(angle):
    y, x = torch.meshgrid(torch.arange(-15.0, 16), torch.arange(-15.0, 16), indexing="ij")
    frequency = np.geomspace(1 / 31, 0.35, 8)[4]
    width = 3.5
    squared_radius = (x**2 + y**2) / (2 * width**2)
    envelope = (-squared_radius).exp()
    gabor = envelope * (2 * math.pi * frequency * (x * math.cos(angle) + y * math.sin(angle))).sin()
    centre_surround = envelope * (1 - squared_radius)
    kernels = torch.stack([gabor, centre_surround]).unsqueeze(1)
    curves = tuning_curves(lambda images: conv2d(images - 0.5, kernels).relu(), (1, 31, 31))

    # A Gabor filter's response is the difference of two Gaussians about ± its own frequency.
    offsets = np.linspace(-np.pi / 2, np.pi / 2, 720, endpoint=False)
    tuning = np.sinh((2 * np.pi * width * frequency) ** 2 * np.cos(offsets))
    expected = 1 - abs(tuning @ np.exp(2j * offsets)) / tuning.sum()
    assert circular_variances(curves).tolist() == pytest.approx([expected, 1], abs=0.01)
