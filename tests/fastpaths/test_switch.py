"""One switch turns the fast paths off, and a record names those that ran."""

from pathlib import Path

import pytest

from hpca_mode.runs.folder import RunFolder


@pytest.mark.parametrize(
    ("study", "name", "tiny", "fast"),
    [("softhebb", "softhebb", "conv", "winograd"), ("beyond", "hpca-sparse", "patches", "sparse-products")],
)
def test_the_plain_equations_give_the_same_record(study, name, tiny, fast, tiny_run, monkeypatch):
    records = {}
    for plain in "01":
        monkeypatch.setenv("HPCA_PLAIN", plain)
        tiny_run(study, "--only", name, "--set=network.channels=[64,96]", "--out", plain, tiny=tiny)
        records[plain] = RunFolder(Path(plain)).record(name, 0)
    assert {fast, "convolution"} <= set(records["0"].fast_paths) and records["1"].fast_paths == []
    assert records["0"].weight_change == pytest.approx(records["1"].weight_change, rel=1e-3)
    assert records["0"].curves["loss"][0] == pytest.approx(records["1"].curves["loss"][0], rel=1e-2)
