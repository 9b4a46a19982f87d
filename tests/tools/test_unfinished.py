"""The curves that are kept of trials that are still running."""

import json
import shutil
from pathlib import Path

import pytest

from hpca_mode.evaluation.readouts import head_training
from hpca_mode.runs.folder import RunFolder
from hpca_mode.training import checkpoint
from tests.helpers.runs import OUT
from tools.records import Records
from tools.slots import fill
from tools.unfinished import save_curves

pytestmark = pytest.mark.medium

SAVED = Path("results/unfinished/out.softhebb.seed0.json")


@pytest.fixture
def run_until(tiny_run, monkeypatch):
    """A function that runs a readout of 30 epochs until it has done this many, and then saves the curves."""
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    train_epoch = head_training.train_epoch

    def run(epochs):
        def train_or_interrupt(head, optimizer, source, loader, settings, epoch, *rest):
            if epoch == epochs:
                raise KeyboardInterrupt
            return train_epoch(head, optimizer, source, loader, settings, epoch, *rest)

        monkeypatch.setattr(head_training, "train_epoch", train_or_interrupt)
        tiny_run("softhebb", "--only=softhebb", "--set=readout.epochs=30")
        save_curves(OUT)

    return run


def test_the_saved_curves_are_the_beginning_of_the_record_that_replaces_them(run_until):
    run_until(4)
    curves = json.loads(SAVED.read_text())["curves"]

    run_until(30)

    record = RunFolder(OUT).read_record("softhebb", 0)
    assert curves == {name: values[:4] for name, values in record.curves.items()}
    assert not SAVED.exists()


def test_the_docs_label_an_unfinished_score_with_the_epoch_at_which_it_was_measured(run_until):
    run_until(4)  # Of 30 epochs, the first and every third are scored.
    records = Records(Path("results"))
    epochs = fill("<!-- results unfinished_epochs out softhebb 0 --><!-- /results -->", records)
    score = fill("<!-- results unfinished_score out softhebb 0 --><!-- /results -->", records)

    run_until(30)

    scores = RunFolder(OUT).read_record("softhebb", 0).curves["accuracy"]
    assert "-->4 of 30<!--" in epochs
    assert f"-->{scores[2]:.2f} at epoch 3<!--" in score


def test_a_run_that_started_again_does_not_replace_a_longer_beginning(run_until):
    run_until(0)
    assert not SAVED.exists()
    run_until(4)
    shutil.rmtree(OUT)
    run_until(2)
    assert len(json.loads(SAVED.read_text())["curves"]["loss"]) == 4
    run_until(5)
    assert len(json.loads(SAVED.read_text())["curves"]["loss"]) == 5
