"""The benchmark of a whole seed counts the work that it times."""

import pytest
import torch
from torch.utils.flop_counter import FlopCounterMode

from hpca_mode.bench import protocols
from hpca_mode.bench.inputs import SHAPE
from hpca_mode.bench.literal import build_literal_network
from hpca_mode.bench.workloads import make_our_workloads, make_peer_workloads
from hpca_mode.training.flop_counter import FlopCounter
from tests.helpers.samples import CPU, condition


def count_flops_per_image(workload):
    with FlopCounter() as counter:
        workload.run()
    return counter.operations / workload.images


@pytest.mark.medium
def test_each_of_our_stages_does_its_own_work_and_no_other():
    settings = condition("softhebb", network__channels="[4,4]", readout__epochs=1)
    workloads = make_our_workloads(settings, CPU, "float32", images=60)
    counted = {stage: count_flops_per_image(workload) for stage, workload in workloads.items()}
    assert counted == pytest.approx(protocols.count_equation_flops(settings), rel=0.11)


@pytest.mark.medium
def test_the_peer_runs_the_whole_network_for_each_image_that_its_readout_claims():
    settings = condition("softhebb", network__channels="[4,4]")
    workload = make_peer_workloads(settings, CPU, use_upstream=False)["readout"]
    flops = protocols.count_equation_flops(settings)
    assert count_flops_per_image(workload) == flops["features"] + flops["readout"]


def test_the_counted_operations_are_those_that_the_literal_equations_execute():
    settings = condition("softhebb", network__channels="[4,6,8]")
    with FlopCounterMode(display=False) as counter:
        build_literal_network(settings, SHAPE, seed=0)(torch.zeros(1, *SHAPE))
    assert protocols.count_equation_flops(settings)["features"] == counter.get_total_flops()


@pytest.mark.slow
def test_the_output_says_what_was_timed_and_names_its_peer(hpca, monkeypatch):
    narrow = protocols.PROTOCOLS["modular"] | {"network.channels": [4, 4]}
    monkeypatch.setitem(protocols.PROTOCOLS, "modular", narrow)
    monkeypatch.setattr(protocols, "choose_backend", lambda *arguments: "builtin")

    out = hpca("bench", "--only=modular", "--rounds=1", "--images=100", "--device=cpu").out

    assert "scaled up from 100 images. The peer is the literal equation" in out
    assert "whole, float32" in out
