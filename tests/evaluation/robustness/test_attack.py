"""The PGD attack."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.evaluation.robustness.attack import pgd_attack
from hpca_mode.support.seeding import make_generator
from tests.helpers.samples import randn


@pytest.mark.medium
@given(st.floats(0, 0.2), st.sampled_from([1e-6, 1, 1e6]))
def test_the_attack_on_a_linear_classifier_is_optimal(radius, scale):
    images = (2 * randn(200, 1, 3, 4)).sigmoid().float()
    weight = randn(12, seed=1).float()

    def model(pixels):
        score = scale * (pixels.flatten(1) - 0.5) @ weight
        return torch.stack([-score, score], 1)

    labels = model(images).argmax(1)
    label_signs = (2 * labels - 1).view(-1, 1, 1, 1)
    worst_images = (images - radius * label_signs * weight.sign().view(3, 4)).clamp(0, 1)
    start = 2 * torch.rand(images.shape, generator=make_generator(0, "test")) - 1
    result = pgd_attack(model, images, labels, radius, start)
    assert result.withstood.equal(model(worst_images).argmax(1) == labels)
    assert result.had_gradient.all()
