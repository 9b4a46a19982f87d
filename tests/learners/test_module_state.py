"""Resuming a learner from a checkpoint file. test_learner_invariants.py resumes many more modules, in memory."""

from pathlib import Path

import pytest
from torch.testing import assert_close

from hpca_mode.training import checkpoint
from hpca_mode.training.checkpoint import Checkpoint
from tests.helpers.learner_runs import EXACTLY, make_settings, train_network


@pytest.mark.medium
@pytest.mark.usefixtures("mine_py")
@pytest.mark.parametrize("control", [None, "none", "blind"])
@pytest.mark.parametrize("interrupted_epoch", [1, 2])
def test_optimisers_schedulers_and_counters_resume_exactly(control, interrupted_epoch, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    settings = make_settings({"learner": "mine.py:Scheduled", "hebbian.epochs": 3}).as_control(control)
    saved_epochs = []

    class InterruptingCheckpoint(Checkpoint):
        def save_if_due(self, get_tensors, metadata):
            super().save_if_due(get_tensors, metadata)
            saved_epochs.append(metadata["stages"])
            if len(saved_epochs) == interrupted_epoch:
                raise KeyboardInterrupt

    with pytest.raises(KeyboardInterrupt):
        train_network(settings, InterruptingCheckpoint(Path("saved")))
    resumed = train_network(settings, InterruptingCheckpoint(Path("saved")))

    assert saved_epochs == [1, 2, 3]
    assert_close(resumed.model_state(), train_network(settings).model_state(), **EXACTLY)
