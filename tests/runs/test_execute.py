"""Whole runs of `hpca run` on a tiny budget: what they write, what they skip, and how they survive failures."""

import errno
import itertools
import os
import signal
import subprocess
from pathlib import Path

import pytest

from hpca_mode.evaluation.readouts import head_training
from hpca_mode.runs.folder import RunFolder
from tests.helpers.runs import OUT, command, results, rows, snapshot, wait_for

pytestmark = pytest.mark.medium


@pytest.mark.parametrize("study", ["softhebb", "modular"])
def test_a_run_writes_its_folder_and_running_again_skips_it(study, backend, tiny_run, tmp_path):
    outcome = tiny_run(study, "--backend", backend, "--seeds=2")
    assert outcome.status == 0, outcome.err
    assert "vs reference" in outcome.out
    assert "vs control" in outcome.out
    assert "Paper" not in outcome.out
    assert "not the paper's protocol" in outcome.out
    assert f"hpca run {study} --scale full" in outcome.err
    for row in rows():
        assert (row["dataset"], row["scale"], row["split"], row["backend"]) == ("stripes", "custom", "test", backend)
        is_untrained = row["condition"].endswith(("-none", "-plain"))
        assert (float(row["weight_change_2"]) == 0) == is_untrained

    files = snapshot()
    assert not any(str(tmp_path).encode() in content for content in files.values())
    assert "0 trials to run" in tiny_run(study, "--backend", backend, "--seeds=2").err
    assert snapshot() == files


@pytest.mark.slow
@pytest.mark.parametrize(
    ("study", "tiny", "flags"),
    [("local", "local", ["--set=readout.hidden=8"]), ("beyond", "patches", []), ("sharing", "conv", [])],
)
def test_every_condition_of_the_other_studies_runs(study, tiny, flags, tiny_run):
    outcome = tiny_run(study, "--scale=paper", *flags, tiny=tiny)
    assert outcome.status == 0, outcome.err
    assert len(rows()) >= 5
    assert all(row["accuracy"] for row in rows())


def test_equal_controls_and_shared_features_are_computed_once(tiny_run, learnings):
    names = ["lc", "lc-linear-readout", "lc-none", "lc-per-sample-none"]
    tiny_run("local", *(f"--only={name}" for name in names), tiny="local")
    assert len(rows()) == 4
    assert len(learnings) == 2
    assert RunFolder(OUT).read_record("lc-per-sample-none", 0).same_as == "lc-none"


def test_sharing_features_does_not_change_a_result(tiny_run):
    tiny_run("local", "--only=lc", "--only=lc-linear-readout", tiny="local")
    tiny_run("local", "--only=lc-linear-readout", "--out=alone", tiny="local")
    trial = ("lc-linear-readout", 0)
    assert results(Path("alone"))[trial] == results()[trial]


def test_seeds_and_conditions_can_be_added(tiny_run):
    tiny_run("softhebb", "--only=softhebb")
    outcome = tiny_run("softhebb", "--only=softhebb", "--only=softhebb-none", "--seeds=2")
    assert "3 trials to run, 1 finished" in outcome.err
    assert len(rows()) == 4


def test_a_diverged_trial_fails_alone_and_records_no_accuracy(tiny_run):
    outcome = tiny_run("softhebb", "--only=softhebb-hpca", "--only=softhebb-none", "--set=hebbian.step=plain")
    assert outcome.status == 1
    assert "FAILED" in outcome.out
    assert "layer 1" in outcome.err
    assert [(row["status"], bool(row["accuracy"])) for row in rows()] == [("failed", False), ("done", True)]


def test_an_error_from_outside_never_deletes_a_checkpoint(tiny_run, monkeypatch):
    epochs = []
    train_epoch = head_training.train_epoch

    def fail_in_third_epoch(*arguments):
        epochs.append(arguments[5])
        if len(epochs) == 3:
            raise TypeError("as a launcher's signal handler might")
        return train_epoch(*arguments)

    monkeypatch.setattr("hpca_mode.training.checkpoint.INTERVAL", 0)
    monkeypatch.setattr(head_training, "train_epoch", fail_in_third_epoch)
    assert tiny_run("softhebb", "--only=softhebb").status == 1
    assert tiny_run("softhebb", "--only=softhebb").status == 0
    assert epochs == [0, 1, 2, 2]


@pytest.mark.parametrize("successful_writes", range(0, 17, 2))
def test_after_a_full_disk_at_any_write_the_same_command_finishes(successful_writes, tiny_run, monkeypatch):
    arguments = ("softhebb", "--only=softhebb", "--only=softhebb-none", "--keep-models")
    writes = itertools.count()

    def fsync_until_full(descriptor):
        if next(writes) >= successful_writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr("hpca_mode.training.checkpoint.INTERVAL", 0)
        patch.setattr(os, "fsync", fsync_until_full)
        assert "No space left" in tiny_run(*arguments).refusal()
    assert tiny_run(*arguments).status == 0
    assert tiny_run(*arguments, "--out=unbroken").status == 0
    assert len(rows()) == 2
    assert results() == results(Path("unbroken"))


def count_records():
    return len(list(OUT.glob("trials/*.json")))


def stop_after_one_more_trial(npz, stop_signal):
    records_before = count_records()
    process = subprocess.Popen(
        command(npz, OUT),
        stderr=subprocess.PIPE,
        text=True,
        # A shell that starts the tests in the background makes them ignore SIGINT.
        preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
    )
    wait_for(lambda: count_records() > records_before)
    process.send_signal(stop_signal)
    _, errors = process.communicate()
    assert "Traceback" not in errors
    assert process.returncode != 0


@pytest.mark.slow
def test_interrupted_killed_doubled_or_parallel_the_numbers_are_the_same(npz, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    subprocess.run(command(npz, "unbroken", "--jobs=2"), check=True, capture_output=True)
    stop_after_one_more_trial(npz, signal.SIGINT)
    stop_after_one_more_trial(npz, signal.SIGKILL)
    both = [subprocess.Popen(command(npz, OUT), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert len(rows()) == 21
    assert results() == results(Path("unbroken"))


@pytest.mark.medium
def test_the_suggested_full_size_reads_the_same_images(hpca, npz):
    flags = ["--image-size", "16", "--allow-flips", "--set", "data.train_images=30"]
    outcome = hpca("run", "softhebb", "--data", npz, "--backend=builtin", "--dry-run", *flags)
    assert outcome.err.strip().endswith(" ".join(flags))
