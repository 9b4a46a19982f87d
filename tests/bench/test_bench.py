"""That the benchmark runs and adds up. No test asserts a speed."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from hpca_mode.bench import growth, measure, workloads
from hpca_mode.bench.literal import literal_network
from hpca_mode.training.flop_counter import FlopCounter
from tests.helpers.samples import CPU, condition


def test_a_ratio_is_the_peers_time_over_ours_and_json_stands_alone(hpca, monkeypatch):
    """The clock is ours: each contender "takes" the seconds listed here."""
    taken = iter([1, 12, 2, 30] * 2)
    monkeypatch.setattr(measure, "_seconds", lambda run, device: next(taken))
    found = hpca("bench", "--only=local", "--rounds=1", "--device=cpu", "--json").json()["local"]
    assert (found["ratio"], found["ratio_pooled"]) == (12, 15)


@pytest.mark.slow
def test_the_growth_benchmarks_run(monkeypatch):
    monkeypatch.setattr(growth, "COUNTS", (50, 500))
    assert list(growth.large(1, CPU)["anonymous_gib"]) == ["50", "500"]
    assert list(growth.evaluation(1, CPU, images=100)["seconds"]) == ["one", "six"]


@pytest.mark.slow
def test_a_protocol_says_what_was_timed_and_names_its_peer(hpca, monkeypatch):
    monkeypatch.setitem(measure.PROTOCOLS, "modular", measure.PROTOCOLS["modular"] | {"network.channels": [4, 4]})
    monkeypatch.setattr(measure, "choose_backend", lambda *arguments: "builtin")
    out = hpca("bench", "--only=modular", "--rounds=1", "--images=100", "--device=cpu").out
    assert "scaled up from 100 images. The peer is the literal equation" in out and "whole, float32" in out


def test_both_sides_do_the_same_work():
    settings = condition("softhebb", network__channels="[4,4]")
    ours, peer = workloads.ours(settings, CPU, "float32", 60), workloads.peer(settings, CPU, upstream=False)
    assert ours["hebbian"][1:] == peer["hebbian"][1:] == (60, 50_000)
    assert (ours["features"].in_protocol, ours["readout"].in_protocol, peer["readout"].in_protocol) == (
        60_000,
        2_500_000,
        2_510_000,
    )


def test_each_of_our_stages_does_its_own_work_and_no_other():
    settings, counts = condition("softhebb", network__channels="[4,4]", readout__epochs=1), {}
    for stage, step in workloads.ours(settings, CPU, "float32", 60).items():
        with FlopCounter() as tally:
            step.run()
        counts[stage] = tally.operations / step.images
    assert counts == pytest.approx(measure.equation_flops(settings), rel=0.11)


def test_the_equations_flop_are_those_that_the_literal_equations_execute():
    settings = condition("softhebb", network__channels="[4,6,8]")
    with FlopCounterMode(display=False) as counter:
        literal_network(settings, workloads.SHAPE, 0).eval()(torch.zeros(1, *workloads.SHAPE))
    assert measure.equation_flops(settings)["features"] == counter.get_total_flops()
