"""When a checkpoint is saved, and what becomes of a damaged one."""

from functools import partial
from types import SimpleNamespace

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.training import checkpoint
from hpca_mode.training.checkpoint import Checkpoint


@pytest.mark.parametrize(("save_seconds", "epochs_between_saves"), [(0.1, 2), (0.5, 2), (1, 3), (20, 5)])
def test_a_slow_checkpoint_is_saved_less_often_but_every_minute(
    save_seconds, epochs_between_saves, tmp_path, monkeypatch
):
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


@given(position=st.floats(0, 1, exclude_max=True), is_truncated=st.booleans())
def test_a_damaged_checkpoint_is_discarded(position, is_truncated, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    path = tmp_path / "state"
    Checkpoint(path).save_if_due(lambda: {"weight": torch.full((100,), 0.3)}, {"stages": 2})
    content = path.read_bytes()
    start = int(position * len(content))
    path.write_bytes(content[:start] if is_truncated else content[:start] + bytes(16) + content[start + 16 :])

    assert Checkpoint(path).load() is None
    assert not path.exists()
