"""A run that is interrupted after every step, or whose working files are damaged, ends with the same numbers."""

import random

import numpy as np
import pytest
import torch

import hpca_mode
from hpca_mode import HpcaError, Learner
from hpca_mode.training import checkpoint
from tests.helpers.learner_runs import RUN_FOLDER, run_learner, small_arrays
from tests.helpers.trials import read_record, run_conditions

pytestmark = pytest.mark.medium
SMALL = {"network.channels": [4, 4], "hebbian.batch_size": 20, "readout.epochs": 1, "augmentation": "flip"}


class Killed(BaseException):
    """Like KeyboardInterrupt, it passes every handler. But if it escapes, it fails one test and not all."""


class Noisy(Learner):
    """A learner that draws from every global generator."""

    def build(self, shape, classes):
        self.layer = torch.nn.Linear(shape[0] * shape[1] * shape[2], 5)
        self.optimizer = torch.optim.Adam(self.parameters(), 0.01)

    def learn(self, views, labels):
        scale = random.gauss(1, 0.1) + np.random.normal(0, 0.1)
        loss = (self.layer(torch.dropout(views[0].flatten(1), 0.3, train=True)) - scale).square().mean()
        self.optimizer.zero_grad()
        loss.backward()
        self.optimizer.step()
        return loss

    def features(self, images):
        return [self.layer(images.flatten(1))]


class Pretrained(Noisy):
    def build(self, shape, classes):
        super().build(shape, classes)
        self.layer.bias.data.copy_(torch.load("bias.pt"))


def run_study(condition, evaluate, out):
    study = {"conditions": {"a": condition}, "evaluate": evaluate}
    hpca_mode.run(study, data=small_arrays(), seeds=1, only="a", out=out, backend="builtin")
    return read_record("a", out).model_dump(exclude={"seconds", "fast_paths"})


@pytest.mark.parametrize(
    ("condition", "evaluate"),
    [
        (SMALL, {"way": {"readout": "ridge", "at": [0, 0.3, 0.5, 1]}}),
        (SMALL, {"tuned": {"readout": "finetune", "epochs": 3}}),
        ({"learner": Noisy, "hebbian.batch_size": 20, "hebbian.epochs": 2, "readout.epochs": 1}, {}),
    ],
    ids=["snapshots", "fine-tuning", "learner"],
)
def test_no_step_is_lost_or_repeated(condition, evaluate, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    monkeypatch.setattr("hpca_mode.learners.summary.ModelSummary.cpu_chunk_size", 8)
    write_tensors = checkpoint.write_tensors
    saves = []

    def save(path, *content):
        write_tensors(path, *content)
        saves.append(path)
        if "out" in path.parts:
            raise Killed

    monkeypatch.setattr(checkpoint, "write_tensors", save)
    expected = run_study(condition, evaluate, "whole")
    num_saves = len(saves)
    for _ in range(num_saves):
        with pytest.raises(Killed):
            run_study(condition, evaluate, "out")
    assert run_study(condition, evaluate, "out") == expected


def test_damaged_kernel_lengths_are_learned_again(npz):
    run_conditions({"a": SMALL}, npz, out="whole")
    run_conditions({"a": SMALL}, npz, only="a")
    (path,) = RUN_FOLDER.work_dir.glob("lengths/*")
    path.write_bytes(path.read_bytes()[:-8] + bytes(8))
    run_conditions({"a": SMALL}, npz)
    assert read_record("a-matched").length_ratio == read_record("a-matched", "whole").length_ratio


def test_seeds_from_other_pretrained_weights_are_not_pooled():
    torch.save(torch.ones(5), "bias.pt")
    run_learner(Pretrained, only="a")
    run_learner(Pretrained, seeds=2, only="a")
    torch.save(torch.zeros(5), "bias.pt")
    with pytest.raises(HpcaError, match="other starting weights"):
        run_learner(Pretrained, seeds=3, only="a")


def test_a_checkpoint_from_other_pretrained_weights_is_not_resumed(monkeypatch):
    def interrupt(*arguments):
        raise Killed

    condition = {"learner": Pretrained, "readout.epochs": 1}
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    torch.save(torch.ones(5), "bias.pt")
    with monkeypatch.context() as patch, pytest.raises(Killed):
        patch.setattr("hpca_mode.runs.steps.learn.check_features", interrupt)
        run_study(condition, {}, "out")
    torch.save(torch.zeros(5), "bias.pt")
    assert run_study(condition, {}, "out") == run_study(condition, {}, "whole")
