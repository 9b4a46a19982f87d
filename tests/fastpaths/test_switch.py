"""`HPCA_PLAIN=1` turns the fast paths off, and a trial's record names those that were used."""

from pathlib import Path

import pytest

from hpca_mode.runs.folder import RunFolder


@pytest.mark.medium
@pytest.mark.parametrize(
    ("study", "condition", "budget", "fast_path"),
    [("softhebb", "softhebb", "conv", "winograd"), ("beyond", "hpca-sparse", "patches", "sparse-products")],
)
def test_the_plain_equations_give_the_same_record(study, condition, budget, fast_path, tiny_run, monkeypatch):
    def run_and_read_record(folder):
        tiny_run(study, "--only", condition, "--set=network.channels=[64,96]", "--out", folder, tiny=budget)
        return RunFolder(Path(folder)).read_record(condition, 0)

    monkeypatch.setenv("HPCA_PLAIN", "0")
    fast = run_and_read_record("fast")
    monkeypatch.setenv("HPCA_PLAIN", "1")
    plain = run_and_read_record("plain")

    assert {fast_path, "convolution"} <= set(fast.fast_paths)
    assert plain.fast_paths == []
    assert fast.weight_change == pytest.approx(plain.weight_change, rel=1e-3)
    assert fast.curves["loss"][0] == pytest.approx(plain.curves["loss"][0], rel=1e-2)
