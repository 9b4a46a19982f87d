"""The readout that learns by weight perturbation."""

import pytest
import torch

from hpca_mode.evaluation.readouts.perturbation import fit_by_perturbation
from tests.helpers.probe_data import accuracy_on_easy_task


@pytest.mark.parametrize("scale", [1, 1e-4, 1e4])
def test_it_learns_features_of_any_scale_without_autograd(scale):
    with torch.inference_mode():
        accuracy = accuracy_on_easy_task(lambda data: fit_by_perturbation(data, num_epochs=20, batch_size=64), scale)
    assert accuracy > 0.95
