"""The order of the hooks, and the promise that callbacks change nothing."""

from contextlib import contextmanager

import pytest
import torch

from hpca_mode.training import checkpoint
from hpca_mode.training.callbacks import Callback, ClassRecallProbe, CostCounter, Snapshots
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer
from tests.helpers.samples import layered, split, tiny

CONDITIONS = ["softhebb-hpca", "modular-bcm", "hpca-sparse", "lc"]


class HookLog(Callback):
    def __init__(self):
        self.calls = []

    @contextmanager
    def around(self, name):
        self.calls.append(f"enter {name}")
        yield
        self.calls.append(f"exit {name}")

    def on_train_begin(self):
        self.calls.append("train begin")

    def on_stage_begin(self, stage):
        self.calls.append("stage begin")

    def around_stage(self, stage):
        return self.around("stage")

    def around_stage_setup(self):
        return self.around("setup")

    def around_step(self, batch_size):
        return self.around(f"step of {batch_size}")

    def on_batch_end(self, stage, steps_done, metrics):
        self.calls.append(f"batch end {steps_done}")

    def on_last_batch_end(self, stage):
        self.calls.append("last batch end")

    def on_stage_end(self, stage):
        self.calls.append("stage end")

    def on_train_end(self):
        self.calls.append("train end")


def test_the_hooks_are_called_in_the_documented_order():
    settings = layered({"channels": 2}, hebbian__epochs=2, hebbian__batch_size=4, hebbian__drop_last=False)
    log = HookLog()
    Trainer(settings, split(8), 0, Runtime()).run(callbacks=[log])
    stage = [
        "stage begin",
        "enter stage",
        *["enter setup", "exit setup"],
        *["enter step of 4", "exit step of 4", "batch end 1"],
        *["enter step of 4", "exit step of 4", "batch end 2"],
        "last batch end",
        "exit stage",
        "stage end",
    ]
    assert log.calls == ["train begin", *stage, *stage, "train end"]


def make_trainer(name):
    return Trainer(tiny(name, hebbian__order="by-class"), split(60), 0, Runtime())


def make_recording_callbacks():
    def sum_features(encoder):
        return [float(encoder.embed(split(2).images).sum())]

    return [CostCounter(), ClassRecallProbe(sum_features)]


@pytest.mark.medium
@pytest.mark.parametrize("name", CONDITIONS)
def test_callbacks_change_no_weight(name):
    plain = make_trainer(name)
    plain.run()
    observed = make_trainer(name)
    observed.run(callbacks=[*make_recording_callbacks(), Snapshots([0, 0.5], lambda fraction, encoder: None)])
    expected = plain.encoder.learner.model_state()
    torch.testing.assert_close(observed.encoder.learner.model_state(), expected, rtol=0, atol=0)


@pytest.mark.medium
@pytest.mark.parametrize("name", CONDITIONS)
def test_a_checkpoint_keeps_what_the_callbacks_recorded(name, monkeypatch, tmp_path):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    state = Checkpoint(tmp_path / "state")
    recorded = make_trainer(name).run(state, callbacks=make_recording_callbacks()).history
    resumed = make_trainer(name).run(state).history

    assert recorded.operations > 0
    assert resumed.operations == recorded.operations
    assert recorded.by_class != []
    assert [tuple(entry) for entry in resumed.by_class] == recorded.by_class  # JSON turns tuples into lists.
