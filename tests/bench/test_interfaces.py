"""The benchmark of the interfaces, at tiny sizes."""

import pytest

from hpca_mode.bench import interfaces


@pytest.mark.slow
def test_every_comparison_runs_both_of_its_sides_at_both_sizes(hpca, monkeypatch):
    sizes = ("small", "large")
    monkeypatch.setattr(interfaces, "_NETWORKS", dict.fromkeys(sizes, ([4, 4, 4], 40)))
    monkeypatch.setattr(interfaces, "_LEARNERS", dict.fromkeys(sizes, (2, 10, 40)))
    monkeypatch.setattr(interfaces, "_PHOTOS", dict.fromkeys(sizes, ((50, 40), 20)))
    results = hpca("bench", "--only=interfaces", "--rounds=1", "--device=cpu", "--json").json()["interfaces"]

    assert list(results) == list(interfaces.COMPARISONS)
    for seconds_by_size in results.values():
        assert tuple(seconds_by_size) == sizes
        assert all(seconds.keys() == {"ours", "peer"} for seconds in seconds_by_size.values())
