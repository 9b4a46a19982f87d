"""Fixtures for the tests of the published learners."""

import pytest
import torch


@pytest.fixture(autouse=True)
def _seeded():
    """Seed torch's global generator, from which the learners draw their initial weights."""
    with torch.random.fork_rng(devices=[]), torch.enable_grad():
        torch.manual_seed(0)
        yield
