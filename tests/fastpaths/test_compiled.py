"""The C routines are optional, and their results do not depend on the number of threads."""

import pytest
import torch
from torch.testing import assert_close

from hpca_mode.fastpaths import compiled
from hpca_mode.fastpaths.convolution import FusedConvolution
from hpca_mode.fastpaths.products import matmul
from hpca_mode.rules.activity import signed_softmax
from hpca_mode.rules.step import take_step
from tests.helpers.fastpaths import guarded_randn


def test_a_missing_library_gives_a_warning_and_the_plain_result(monkeypatch, tmp_path):
    monkeypatch.setattr(compiled, "load_library", compiled.load_library.__wrapped__)  # This bypasses its cache.
    monkeypatch.setattr(compiled, "library_path", lambda name: tmp_path / name)
    with pytest.warns(UserWarning, match="install it again"):
        activity = signed_softmax(torch.zeros(1, 2), temperature=1)
    assert_close(activity, torch.tensor([[0.5, -0.5]]))


def run_several_routines():
    convolution = FusedConvolution(guarded_randn(40, 10, 10, 20), side=3, stride=1)
    weight = guarded_randn(70, 180)
    response = convolution.respond(weight).flatten(0, 2)
    update = convolution.correlate(signed_softmax(response, temperature=1))
    take_step("adaptive", 0.1, update, weight)
    general_product = matmul(guarded_randn(500, 300), guarded_randn(300, 400))
    thin_product = matmul(guarded_randn(900, 400), guarded_randn(400, 9))
    return response, weight, general_product, thin_product


@pytest.mark.usefixtures("instruction_set")
def test_no_result_depends_on_the_number_of_threads():
    on_one_thread = run_several_routines()
    torch.set_num_threads(3)
    try:
        on_three_threads = run_several_routines()
    finally:
        torch.set_num_threads(1)
    assert_close(on_three_threads, on_one_thread, rtol=0, atol=0)
