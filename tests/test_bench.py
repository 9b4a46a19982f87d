"""That the benchmark runs and adds up. No test asserts a speed."""

import pytest

from hpca_mode.bench import measure, workloads
from tests.samples import CPU, condition


def test_json_is_alone_on_standard_output(hpca):
    found = hpca("bench", "--only=local", "--rounds=1", "--device=cpu", "--json").json()["local"]
    assert found["ratio"] == found["seconds"]["masked_dense"] / found["seconds"]["ours"]


def test_a_protocol_is_projected_and_names_its_peer(hpca, monkeypatch):
    monkeypatch.setitem(measure.PROTOCOLS, "modular", measure.PROTOCOLS["modular"] | {"network.channels": [4, 4]})
    monkeypatch.setattr(measure, "choose_backend", lambda *arguments: "builtin")
    out = hpca("bench", "--only=modular", "--rounds=1", "--device=cpu").out
    assert "projected from timed steps. The peer is the literal equation" in out and "whole, float32" in out


def test_both_sides_do_the_same_work():
    settings = condition("softhebb", network__channels="[4,4]")
    ours, peer = workloads.ours(settings, CPU, "float32"), workloads.peer(settings, CPU, upstream=False)
    assert ours["hebbian"][1:] == peer["hebbian"][1:] == (60, 50_000)
    assert (ours["features"].in_protocol, ours["readout"].in_protocol, peer["readout"].in_protocol) == (
        60_000,
        2_500_000,
        2_510_000,
    )


def test_the_equations_flop():
    assert measure.equation_flops(condition("softhebb"))["features"] == pytest.approx(
        2 * (1024 * 75 * 96 + 256 * 864 * 384 + 64 * 3456 * 1536)
    )
