"""The estimate that decides whether a trial measures its layers' representations without being asked to."""

import pytest
import torch

from hpca_mode.runs.cost import representation_is_cheap
from hpca_mode.training.runtime import Runtime
from tests.helpers.samples import condition, dataset


@pytest.mark.medium
def test_it_is_left_out_where_it_would_be_a_large_part_of_the_trial():
    wide = condition("softhebb", network__channels="[384,1536]", readout__epochs=1)
    assert not representation_is_cheap(wide, dataset(30, 300), Runtime(), 256)
    assert representation_is_cheap(wide, dataset(20_000, 300), Runtime(), 256)


def test_the_decision_does_not_depend_on_the_machine(monkeypatch):
    data = dataset(30, 300)
    networks = [condition("softhebb", network__channels=f"[{2**n},{2**n}]", readout__epochs=1) for n in range(1, 11)]

    def decide(threads, device):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        return [representation_is_cheap(settings, data, Runtime(device=device), 256) for settings in networks]

    on_one_thread = decide(1, "cpu")
    assert set(on_one_thread) == {True, False}
    assert decide(8, "cpu") == on_one_thread
    assert decide(1, "cuda") == on_one_thread
