"""`--log tensorboard`."""

import sys
from pathlib import Path

import pytest

from hpca_mode import HpcaError
from hpca_mode.evaluation.readouts import head_training
from tests.helpers.evaluation_studies import read_record, run_study

pytestmark = pytest.mark.medium
event_accumulator = pytest.importorskip(
    "tensorboard.backend.event_processing.event_accumulator", reason="it needs the tensorboard extra"
)

CONDITIONS = {"a": {"rule": "backprop", "hebbian": {"epochs": 2, "batch_size": 30}}}
EVALUATE = {"way": {"readout": "ridge", "at": [0.5, 1], "layer": 1}}


def read_log(run, folder="out"):
    """Return the steps and values of each tag."""
    events = event_accumulator.EventAccumulator(f"{folder}/tensorboard/{run}", purge_orphaned_data=False).Reload()
    return {tag: [(event.step, event.value) for event in events.Scalars(tag)] for tag in events.Tags()["scalars"]}


def test_each_trial_has_a_run_with_the_numbers_of_its_record(npz):
    run_study(npz, EVALUATE, CONDITIONS, seeds=2, log="tensorboard")
    runs = sorted(path.name for path in Path("out/tensorboard").iterdir())
    assert runs == ["a-matched.seed0", "a-matched.seed1", "a.seed0", "a.seed1"]

    log = {tag: dict(points) for tag, points in read_log("a.seed0").items()}
    record = read_record("a")
    assert log["learning/loss"] == pytest.approx(dict(record.learning["loss"]))
    assert log["readout/loss"] == pytest.approx(dict(enumerate(record.curves["loss"], start=1)))
    assert log["result/accuracy"] == pytest.approx({100: record.accuracy})
    halfway, finished = record.measurements
    assert log["way/accuracy/layer=1"] == pytest.approx({50: halfway.accuracy, 100: finished.accuracy})


def test_numbers_are_logged_as_they_come_and_only_once_after_a_resume(npz, monkeypatch):
    train_epoch = head_training.train_epoch

    def stop_in_third_epoch(head, optimizer, source, loader, settings, epoch, *others):
        if epoch == 2:
            assert len(read_log("a.seed0")["learning/loss"]) == 4
            assert len(read_log("a.seed0")["readout/loss"]) == 2
            raise KeyboardInterrupt
        return train_epoch(head, optimizer, source, loader, settings, epoch, *others)

    with monkeypatch.context() as patch, pytest.raises(KeyboardInterrupt):
        patch.setattr(head_training, "train_epoch", stop_in_third_epoch)
        run_study(npz, {}, CONDITIONS, log="tensorboard")
    run_study(npz, {}, CONDITIONS, log="tensorboard")

    # A folder that finished without a log gets it from its records.
    run_study(npz, {}, CONDITIONS, out="later")
    assert not Path("later/tensorboard").exists()
    run_study(npz, {}, CONDITIONS, out="later", log="tensorboard")
    assert read_log("a.seed0") == read_log("a.seed0", "later")


def test_a_missing_package_or_another_logger_is_refused_before_anything_runs(npz, monkeypatch):
    with pytest.raises(HpcaError, match="log is 'wandb'"):
        run_study(npz, {}, log="wandb")
    monkeypatch.setitem(sys.modules, "tensorboard", None)
    with pytest.raises(HpcaError, match=r"\.\[tensorboard\]"):
        run_study(npz, {}, log="tensorboard")
    assert not Path("out").exists()
