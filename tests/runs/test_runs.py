"""`hpca run`, for real, on a tiny budget."""

import errno
import json
import os
import signal
import subprocess
from collections import namedtuple
from pathlib import Path

import numpy as np
import pytest

from hpca_mode.data.dataset import Dataset, Split
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.jobs import list_jobs
from hpca_mode.training import capacity
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer
from tests.helpers.runs import OUT, command, results, rows, snapshot, wait_for
from tests.helpers.samples import condition, save_npz, stripes


@pytest.mark.parametrize("study", ["softhebb", "modular"])
def test_a_run_writes_its_folder_and_running_again_skips_it(study, backend, tiny_run, tmp_path):
    outcome = tiny_run(study, "--backend", backend, "--seeds=2")
    assert outcome.status == 0, outcome.err
    assert "vs reference" in outcome.out and "vs control" in outcome.out and "Paper" not in outcome.out
    assert f"hpca run {study} --scale full" in outcome.err and "not the paper's protocol" in outcome.out
    assert {(row["dataset"], row["scale"], row["split"], row["backend"]) for row in rows()} == {
        ("stripes", "custom", "test", backend)
    }
    assert all((float(row["weight_change_2"]) == 0) == row["condition"].endswith(("-none", "-plain")) for row in rows())
    before = snapshot()
    assert not any(str(tmp_path).encode() in content for content in before.values())
    assert "0 trials to run" in tiny_run(study, "--backend", backend, "--seeds=2").err
    assert snapshot() == before


@pytest.mark.slow
@pytest.mark.parametrize(("study", "tiny"), [("local", "local"), ("beyond", "patches"), ("sharing", "conv")])
def test_every_condition_of_the_other_studies_runs(study, tiny, tiny_run):
    outcome = tiny_run(study, "--scale=paper", *["--set=readout.hidden=8"] * (study == "local"), tiny=tiny)
    assert outcome.status == 0, outcome.err
    assert len(rows()) >= 5 and all(row["accuracy"] for row in rows())


def test_equal_controls_and_shared_features_are_computed_once(tiny_run, monkeypatch):
    calls, learn = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda *arguments: calls.append(1) or learn(*arguments))
    tiny_run(
        "local", "--only=lc", "--only=lc-linear-readout", "--only=lc-none", "--only=lc-per-sample-none", tiny="local"
    )
    assert (len(calls), len(rows())) == (2, 4)
    assert RunFolder(OUT).record("lc-per-sample-none", 0).same_as == "lc-none"
    tiny_run("local", "--only=lc-linear-readout", "--out=alone", tiny="local")
    assert results(Path("alone")).items() <= results().items()


def test_seeds_and_conditions_can_be_added(tiny_run):
    tiny_run("softhebb", "--only=softhebb")
    assert (
        "3 trials to run, 1 finished"
        in tiny_run("softhebb", "--only=softhebb", "--only=softhebb-none", "--seeds=2").err
    )
    assert len(rows()) == 4


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--set=readout.epochs=4"], "readout.epochs=3, not 4"),
        (["--precision=bfloat16"], "precision"),
        (["--data=other.npz"], "other data"),
    ],
)
def test_changed_settings_or_data_never_reuse_or_overwrite(flags, message, tiny_run):
    save_npz("other.npz", x_train=stripes(60, seed=9)[0])
    tiny_run("softhebb", "--only=softhebb")
    before = snapshot()
    assert message in tiny_run("softhebb", "--only=softhebb", *flags).refusal()
    assert snapshot() == before


def test_a_folder_of_other_files_is_not_overwritten(tiny_run):
    OUT.mkdir()
    (OUT / "runs.csv").write_text("mine")
    assert "no run.json" in tiny_run("softhebb").refusal()
    assert (OUT / "runs.csv").read_text() == "mine"


def test_a_diverged_trial_fails_alone_and_records_no_accuracy(tiny_run, hpca):
    outcome = tiny_run("softhebb", "--only=softhebb-hpca", "--only=softhebb-none", "--set=hebbian.step=plain")
    assert outcome.status == 1 and "FAILED" in outcome.out and "layer 1" in outcome.err
    assert [(row["status"], bool(row["accuracy"])) for row in rows()] == [("failed", False), ("done", True)]
    state = hpca("status", OUT, "--json").json()
    assert (state["done"], state["failed"]) == (1, 1) and "rate 0.08" in hpca("status", OUT).out


@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--image-size=3"], "the smallest size that works is 4×4"),
        (["--image-size=224", "--set=preprocessing=zca"], "181 GB"),
        (["--set=network.channels=[900000,900000]"], "GiB of memory"),
        (["--set=hebbian.images=unlabelled"], "no unlabelled images"),
        (["--device=cuda:99"], "not available"),
    ],
)
def test_what_cannot_work_is_refused_before_it_starts(flags, message, tiny_run):
    assert message in tiny_run("softhebb", *flags).refusal()
    assert not OUT.exists()


def test_too_little_disk_is_refused_before_it_starts(tiny_run, monkeypatch):
    monkeypatch.setattr(capacity.shutil, "disk_usage", lambda path: namedtuple("usage", "free")(30_000))
    assert "GiB of disk" in tiny_run("softhebb", "--feature-memory=0").refusal()


@pytest.mark.parametrize("writes", range(0, 17, 2))
def test_after_a_full_disk_at_any_write_the_same_command_finishes(writes, tiny_run, monkeypatch):
    flags, count = ("--only=softhebb", "--only=softhebb-none", "--keep-models"), iter(range(1000))

    def fill_up(descriptor):
        if next(count) >= writes:
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))

    with monkeypatch.context() as patch:
        patch.setattr("hpca_mode.training.checkpoint.INTERVAL", 0)
        patch.setattr(os, "fsync", fill_up)
        assert "No space left" in tiny_run("softhebb", *flags).refusal()
    assert tiny_run("softhebb", *flags).status == tiny_run("softhebb", *flags, "--out=unbroken").status == 0
    assert results() == results(Path("unbroken")) and len(rows()) == 2


@pytest.mark.slow
def test_interrupted_killed_doubled_or_parallel_the_numbers_are_the_same(npz, monkeypatch):
    monkeypatch.setenv("OMP_NUM_THREADS", "1")
    subprocess.run(command(npz, "unbroken", "--jobs=2"), check=True, capture_output=True)
    for stop in (signal.SIGINT, signal.SIGKILL):
        done = len(list(OUT.glob("trials/*.json")))
        # A shell that starts the tests in the background hands them an ignored SIGINT.
        process = subprocess.Popen(
            command(npz, OUT),
            stderr=subprocess.PIPE,
            text=True,
            preexec_fn=lambda: signal.signal(signal.SIGINT, signal.SIG_DFL),
        )
        wait_for(lambda done=done: len(list(OUT.glob("trials/*.json"))) > done)
        process.send_signal(stop)
        assert "Traceback" not in process.communicate()[1] and process.returncode != 0
    both = [subprocess.Popen(command(npz, OUT), stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL) for _ in range(2)]
    assert [process.wait() for process in both] == [0, 0]
    assert results() == results(Path("unbroken")) and len(rows()) == 21


def test_status_knows_running_from_waiting(tiny_run, hpca):
    tiny_run("softhebb", "--only=softhebb", "--seeds=3")
    folder = RunFolder(OUT)
    for seed in (1, 2):
        folder.record_path("softhebb", seed).unlink()
    with folder.lock(list_jobs(folder.manifest())[1].key):
        assert [trial["state"] for trial in hpca("status", OUT, "--json").json()["trials"]] == [
            "done",
            "running",
            "waiting",
        ]


def test_a_damaged_or_newer_folder_is_named(tiny_run, hpca):
    tiny_run("softhebb", "--only=softhebb")
    (OUT / "trials/softhebb.seed0.json").write_text("{")
    assert "softhebb.seed0.json is damaged" in hpca("report", OUT).refusal()
    (OUT / "run.json").write_text(json.dumps({"format": 99}))
    assert "upgrade" in hpca("status", OUT).refusal()


@pytest.mark.parametrize(("flag", "message"), [("partiton=x", "did you mean 'partition'"), ("time=5", "needs sbatch")])
def test_slurm_mistakes_are_reported_at_once(flag, message, tiny_run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert message in tiny_run("softhebb", "--launcher=slurm", "--slurm", flag).refusal()


@pytest.mark.parametrize("name", ["softhebb-hpca", "modular-bcm", "lc", "fc"])
def test_all_of_stl10_is_planned_within_16_gib(name):
    """Beside 3 GiB for the system and torch; the images are mapped. The arrays here take no memory."""
    side = condition(name, "stl10").data.image_size or 96
    train, test = (
        Split(np.broadcast_to(np.uint8(0), (len(labels), 3, side, side)), labels)
        for labels in (np.repeat([0, -1], [5000, 100_000]), np.zeros(8000, int))
    )
    needs = capacity.estimate(condition(name, "stl10"), Dataset("stl10", tuple("0123456789"), train, test), Runtime())
    assert needs.memory < 13 * capacity.GIB
    assert needs.memory + capacity.feature_budget(needs, 6 * capacity.GIB, 13 * capacity.GIB) < 13 * capacity.GIB
