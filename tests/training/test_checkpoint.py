"""When a checkpoint is saved."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch

from hpca_mode.training import checkpoint
from hpca_mode.training.checkpoint import Checkpoint


@pytest.mark.parametrize(("save_seconds", "epochs_between_saves"), [(0.1, 2), (0.5, 2), (3, 9), (20, 60)])
def test_a_slow_checkpoint_is_saved_less_often(save_seconds, epochs_between_saves, tmp_path, monkeypatch):
    clock = SimpleNamespace(now=0.0)
    monkeypatch.setattr(checkpoint, "time", SimpleNamespace(monotonic=lambda: clock.now))
    saved_epochs = []

    def get_tensors(epoch):
        clock.now += save_seconds
        saved_epochs.append(epoch)
        return {"epoch": torch.tensor(epoch)}

    state = Checkpoint(tmp_path / "state")
    for epoch in range(1, 131):
        clock.now += 10
        state.save_if_due(partial(get_tensors, epoch), {})

    assert saved_epochs == list(range(2, 131, epochs_between_saves))
    tensors, _ = state.load()
    assert tensors["epoch"] == saved_epochs[-1]
