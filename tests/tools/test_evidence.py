"""`make evidence`."""

import json
import shutil
import time
from pathlib import Path

import pytest

from hpca_mode.errors import HpcaError
from hpca_mode.runs.request import Request
from hpca_mode.support.files import cache_folder
from tests.helpers.paths import PROJECT
from tests.helpers.runs import results
from tests.helpers.samples import TINY
from tools import evidence
from tools.missing import MissingTrial, find_recorded_seeds, list_missing_trials
from tools.records import Records
from tools.trial_queue import run_until


def make_evidence(*words):
    return evidence.app(list(words), standalone_mode=False)


def test_missing_rows_go_cheapest_first_and_one_seed_of_each_before_any_second():
    wanted = [("cifar10", "lc"), ("cifar10", "softhebb"), ("mnist", "softhebb"), ("mnist", "modular-bcm")]
    queue = list_missing_trials(wanted, {("mnist", "softhebb"): {0}, ("mnist", "modular-bcm"): {0, 1}}, 2, "cpu")
    assert [(row.dataset, row.condition, row.seed) for row in queue] == [
        ("cifar10", "softhebb", 0),
        ("cifar10", "lc", 0),
        ("mnist", "softhebb", 1),
        ("cifar10", "softhebb", 1),
        ("cifar10", "lc", 1),
    ]


def test_evidence_leaves_out_what_needs_stl10s_unlabelled_images_and_says_so(monkeypatch, capsys):
    (cache_folder() / "stl10_binary").mkdir(parents=True)
    queued = []
    monkeypatch.setattr(evidence, "run_until", lambda base, jobs, queue, *more: queued.extend(queue) or 0)
    assert make_evidence("--hours=1", "--seeds=1", "--device=cpu") == 0
    outcome = capsys.readouterr()
    names = {row.condition for row in queued if row.dataset == "stl10"}
    assert names == {"fc", "lc", "lc-optimizer-switch", "modular-bcm", "modular-hpca"}
    assert outcome.out.count("the unlabelled images") == 2
    assert "unlabelled images are not in the cache" in outcome.err


def test_a_record_of_a_protocol_that_was_since_corrected_is_still_missing(tmp_path):
    shutil.copytree(PROJECT / "results/paper/mnist-modular", tmp_path / "results/paper/old")
    assert find_recorded_seeds(Records(Path("results"))).keys() == {("mnist", "modular-bcm"), ("mnist", "modular-hpca")}
    run_spec = json.loads(Path("results/paper/old/run.json").read_text())
    run_spec["conditions"]["modular-bcm"]["settings"]["augmentation"] = "crop-flip"
    Path("results/paper/old/run.json").write_text(json.dumps(run_spec))
    assert find_recorded_seeds(Records(Path("results"))).keys() == {("mnist", "modular-hpca")}


@pytest.mark.medium
def test_evidence_lists_costs_says_that_stl10_is_absent_and_starts_nothing_too_long(npz, capsys):
    assert make_evidence("--hours=0.001", "--seeds=1", "--device=cpu") == 0
    outcome = capsys.readouterr()
    assert "31 trials are missing" in outcome.out
    assert "lc-pool-32" in outcome.out
    assert "STL-10 is not in the cache" in outcome.err
    assert "Stopping" in outcome.err
    assert not Path("results").exists()
    with pytest.raises(HpcaError, match="not the whole of mnist"):
        make_evidence(f"--data=mnist={npz}")


@pytest.mark.slow
def test_evidence_stops_at_its_deadline_and_goes_on_later(npz, capsys):
    base = Request("", "paper", backend="builtin", device="cpu", changes=TINY["conv"])
    queue = [MissingTrial(seed, 0, "mnist", "softhebb", "softhebb", seed) for seed in (1, 2)]
    arguments = base, 2, queue, {"mnist": str(npz)}, Path("results")
    assert run_until(*arguments, time.monotonic() + 0.5) == 0
    assert "Time is up" in capsys.readouterr().err
    assert run_until(*arguments, time.monotonic() + 600) == 0
    assert list(results(Path("results/paper/paper-mnist-softhebb"))) == [("softhebb", 1), ("softhebb", 2)]
