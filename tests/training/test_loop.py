"""The training loop's check for divergence."""

import pytest

from hpca_mode.errors import DivergenceError
from hpca_mode.training import loop
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.samples import split, tiny


def diverge():
    """Train with a learning rate that is far too high, and return the error message."""
    settings = tiny("softhebb-hpca", ordered=True, hebbian__step="plain", hebbian__rate=0.05)
    with pytest.raises(DivergenceError) as error:
        learn_encoder(settings, split(60), 0, Runtime())
    return error


def test_divergence_names_the_layer_the_step_and_the_learning_rate():
    diverge().match(r"layer 1 .* step [1-6]\b.*rate (of )?0\.05")


def test_the_named_step_does_not_depend_on_how_often_the_weights_are_checked(monkeypatch):
    checked_seldom = str(diverge().value)
    monkeypatch.setattr(loop, "DIVERGENCE_CHECK_INTERVAL", 1)
    assert str(diverge().value) == checked_seldom
