"""Fixtures for tests that load a user's code from temporary folders."""

import pytest

from hpca_mode.training import trainer
from tests.helpers.imports import temporary_imports


@pytest.fixture(autouse=True)
def _temporary_imports(monkeypatch):
    with temporary_imports(monkeypatch):
        yield


@pytest.fixture
def trained_stages(monkeypatch):
    """A list that gets the network's condition name for every stage that is trained. A throwaway copy has no name."""
    condition_names = []
    train_stage = trainer.train_stage

    def record_and_train(network, *arguments, **keywords):
        condition_names.append(network.context.trial.condition)
        return train_stage(network, *arguments, **keywords)

    monkeypatch.setattr(trainer, "train_stage", record_and_train)
    return condition_names
