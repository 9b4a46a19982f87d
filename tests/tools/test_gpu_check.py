"""`make gpu-check`, rehearsed on a CPU."""

import json
from pathlib import Path

import pytest
import torch

from hpca_mode import HpcaError
from tests.helpers.samples import TINY, written
from tools import gpu_check, speed
from tools.records import Records

CASES = """import pytest
def test_good(): pass
def test_bad(): assert False
def test_left_out(): pytest.skip("on purpose")
"""


def record():
    (path,) = Path("results/gpu").glob("*.json")
    assert str(Path.cwd()) not in path.read_text()
    return json.loads(path.read_bytes())


def test_without_a_gpu_it_says_so_and_the_docs_claim_nothing(monkeypatch):
    monkeypatch.setattr(torch.cuda, "is_available", lambda: False)
    monkeypatch.setattr(gpu_check, "check", pytest.fail)
    with pytest.raises(HpcaError, match="no CUDA GPU"):
        gpu_check.main()
    assert "No line of the CUDA path has run" in speed.gpus(Records(Path("results")))


def test_steps_that_run_out_of_time_are_recorded_as_such(monkeypatch):
    monkeypatch.setattr(gpu_check, "MAX_SECONDS", 0)
    assert not gpu_check.check("cpu", "mnist-5k", Path("results"))
    assert [record()[step] for step in ("tests", "seed", "bench")] == [{"unfinished": "ran out of time"}] * 3
    assert speed.gpus(Records(Path("results"))).count("ran out of time") >= 3  # The fourth may lack the upstreams.


@pytest.mark.slow
def test_a_failed_test_is_recorded_and_the_other_steps_still_run(monkeypatch, npz):
    monkeypatch.setattr(gpu_check, "TESTS", [str(Path(written("test_cases.py", CASES)).resolve())])
    monkeypatch.setattr(gpu_check, "SEED", [*gpu_check.SEED, *(f"--set={k}={v}" for k, v in TINY["conv"].items())])
    monkeypatch.setattr(gpu_check, "BENCH", ["--only=local", "--rounds=1"])
    assert not gpu_check.check("cpu", str(npz), Path("results"))
    assert record()["tests"] == {"passed": 1, "skipped": 1, "failed": ["test_bad"]}
    assert record()["seed"]["accuracy"] > 0
    assert record()["bench"]["local"]["ratio"] > 0
    assert "1 passed, 1 failed, 1 skipped" in speed.gpus(Records(Path("results")))
