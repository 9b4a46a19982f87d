"""Each compiled kernel gives what plain torch does, for every instruction set that this processor has."""

import ctypes
import mmap
import os
import sys
from contextlib import contextmanager
from math import prod
from unittest.mock import patch

import pytest
import torch
from hypothesis import example, given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode import fastpaths as kernels
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.readouts import head as readout
from hpca_mode.evaluation.readouts.dropout import dropped_in_place
from hpca_mode.fastpaths import compiled, products, rows
from hpca_mode.fastpaths.convolution import FusedConvolution
from hpca_mode.fastpaths.library import library_path
from hpca_mode.fastpaths.products import TrainedProduct, product
from hpca_mode.fastpaths.rows import Rows
from hpca_mode.layers.patches import ImagePatches, PatchRows
from hpca_mode.rules.activity import signed_softmax
from hpca_mode.rules.step import take_step
from hpca_mode.training import checkpoint
from tests.helpers.samples import layered, layerwise, relative, tiny
from tests.helpers.trials import trial

SETS = ["DEFAULT", "AVX2", "AVX512"]
NATIVE = torch.backends.cpu.get_cpu_capability()
LOAD = compiled.load_library.__wrapped__
more = settings(max_examples=60)
sizes, layouts = st.integers(1, 70), st.sampled_from(["rows", "columns", "gaps", "column gaps", "repeated"])


def fenced(*shape):
    """NaN, ending where a page begins that cannot be touched. So a stray or early read shows, or stops the tests."""
    size = 4 * prod(shape)
    pages = -(-size // mmap.PAGESIZE) * mmap.PAGESIZE
    memory = torch.frombuffer(mmap.mmap(-1, pages + mmap.PAGESIZE), dtype=torch.float32)
    if sys.platform != "win32":
        assert ctypes.CDLL(None).mprotect(ctypes.c_void_p(memory.data_ptr() + pages), mmap.PAGESIZE, 0) == 0
    return memory[(pages - size) // 4 : pages // 4].view(shape).fill_(torch.nan)


def randn(*shape, seed=0):
    return fenced(*shape).normal_(generator=torch.Generator().manual_seed(seed + sum(shape)))


@pytest.fixture(scope="module", params=SETS, autouse=True)
def instructions(request):
    """Every product goes to the kernels, however small."""
    if request.param not in SETS[: SETS.index(NATIVE) + 1 if NATIVE in SETS else 1]:
        pytest.skip(f"this processor lacks {request.param}")
    with pytest.MonkeyPatch.context() as changes:
        built = ctypes.CDLL(str(library_path(request.param)))
        changes.setattr(compiled, "load_library", lambda: built)
        changes.setattr(compiled, "allocate", fenced)
        changes.setattr(products, "_MIN_MULTIPLICATIONS", 1)
        changes.setattr(rows, "_MIN_VALUES", 1)
        for name in ("_routine_address", "panel_width"):
            changes.setattr(compiled, name, getattr(compiled, name).__wrapped__)
        yield


def both(work, fast_path):
    """What `work` gives with the kernel of this name, and with none."""
    kernels.taken.clear()
    found = work()
    assert fast_path in kernels.taken
    with patch.dict(os.environ, HPCA_PLAIN="1"):
        return found, work()


@contextmanager
def threads(count):
    torch.set_num_threads(count)
    try:
        yield
    finally:
        torch.set_num_threads(1)


def matrix(height, width, layout):
    return {
        "rows": lambda: randn(height, width),
        "columns": lambda: randn(width, height).T,
        "gaps": lambda: randn(2 * height, 2 * width)[1::2, 1::2],
        "column gaps": lambda: randn(2 * width, 2 * height).T[height:, width:],
        "repeated": lambda: randn(1, width).expand(height, width),
    }[layout]()


@more
@given(sizes, sizes, sizes, layouts, layouts)
@example(300, 530, 1100, "rows", "columns")
@example(20, 9000, 17, "columns", "rows")
@example(1100, 1300, 10, "rows", "columns")
@example(16, 1100, 700, "rows", "rows")
def test_a_product_is_the_same_in_any_memory_layout(height, inner, width, first, second):
    left, right = matrix(height, inner, first), matrix(inner, width, second)
    found = product(left, right)
    assert_close(found, (left.double() @ right.double()).float(), rtol=1e-5, atol=2e-5 * inner**0.5)
    assert found.is_contiguous()


def test_other_number_formats_stacks_and_gradients_are_left_to_torch():
    left, right = randn(2, 30, 40), randn(2, 40, 50)
    kernels.taken.clear()
    assert torch.equal(product(left[0].double(), right[0].double()), left[0].double() @ right[0].double())
    assert torch.equal(product(left, right[0]), left @ right[0])
    assert product(left[0].requires_grad_(), right[0]).requires_grad and not kernels.taken


@pytest.mark.parametrize("outputs", [3, 30])
def test_gradients_are_those_of_torchs_own_product(outputs):
    sides = matrix(27, 25, "rows").requires_grad_(), matrix(25, outputs, "columns").requires_grad_()
    ours, theirs = (torch.autograd.grad(one(*sides).sin().sum(), sides) for one in (TrainedProduct.apply, torch.matmul))
    assert_close(ours, theirs, rtol=1e-4, atol=1e-4)


def chosen_rows(count, width, scaled, halved):
    generator = torch.Generator().manual_seed(count)
    items, scaling = torch.randint(9, (count,), generator=generator), (randn(width), randn(width, seed=1))
    chosen = Rows(randn(9, width), items, scaling if scaled else None)
    return chosen.halved(generator) if halved else chosen


@more
@given(sizes, sizes | st.integers(500, 1100), st.integers(1, 16), st.booleans(), st.booleans())
def test_rows_are_gathered_scaled_and_dropped_as_they_are_read(count, width, outputs, scaled, halved):
    chosen = chosen_rows(count, width, scaled, halved)
    for sides in ((chosen, randn(width, outputs)), (randn(outputs, count), chosen)):
        assert_close(*both(lambda sides=sides: product(*sides), "thin-product"), rtol=1e-4, atol=1e-3)


@pytest.mark.parametrize("item", [-1, 9])
def test_a_row_that_is_not_there_is_refused(item):
    with pytest.raises(IndexError):
        product(Rows(randn(9, 4), torch.tensor([0, item])), randn(4, 2))


@given(sizes, sizes, sizes | st.integers(500, 1100), st.integers(2, 16), st.booleans(), st.sampled_from([None, 0.2]))
def test_a_readouts_steps_are_those_of_torchs_adam(count, part, width, classes, halved, smoothing):
    def trained():
        head = readout.Head(ReadoutSettings(smoothing=smoothing), width, classes, 0)
        optimizer, logits = torch.optim.Adam(head.parameters(), 0.01, eps=1e-4, fused=True), fenced(count, classes)
        for step in range(3):
            labels, scaled = (torch.arange(count) + step) % classes, step == 1

            def read(items, scaled=scaled):
                return chosen_rows(len(items), width, scaled, halved)

            readout.train_batch(head, optimizer, read, labels, labels, logits, part)
        return logits, readout._state(head, optimizer)

    assert_close(*both(trained, "readout"), rtol=1e-3, atol=1e-4)


@more
@given(st.integers(1, 3), st.integers(3, 13), st.integers(3, 13), st.sampled_from([16, 19, 40]), sizes)
@example(70, 8, 8, 16, 5)
def test_winograds_products_are_the_plain_ones(batch, height, width, channels, units):
    padded, weight, decay = randn(batch, height + 2, width + 2, channels), randn(units, 9 * channels), randn(units)
    fast, plain = FusedConvolution(padded, 3, 1), PatchRows(ImagePatches(padded, (3, 3)).matrix.double())
    response = plain.project(weight)
    assert relative(fast.respond(weight).flatten(0, 2), response) < 1e-5
    assert fast.uses_winograd or min(height, width) < 6
    if fast.uses_winograd:
        assert relative(fast.correlate(response), plain.correlate(response)) < 1e-5
        assert (
            relative(fast.correlate(response, 50 * decay, weight), plain.decayed(response, 50 * decay, weight)) < 1e-5
        )


def choices(**options):
    return st.fixed_dictionaries({name: st.sampled_from(values) for name, values in options.items()})


@settings(max_examples=150)
@given(
    choices(
        channels=[2, 9, 33],
        kernel=[1, 3, 3, 5],
        stride=[1, 1, 2],
        padding=["reflect", "zeros", "none"],
        norm=["batch", "sample", "none"],
        activation=["triangle", "relu", "abs", "none"],
        power=[0.7, 1, 1.4],
        pool=["none", "max4", "avg4", "max2", "avg2"],
        contrast=[0, 0.5],
        lateral=[False, True],
        lateral_size=[3, 7],
    ),
    st.sampled_from([{}, {"bias": True}, {"response": "cosine"}]),
    st.tuples(st.sampled_from([1, 3, 17]), st.integers(7, 12), st.integers(7, 12)),
)
def test_a_frozen_layer_in_one_pass_is_the_plain_layer(layer, variant, shape):
    block, images = layerwise(layered(layer | variant), shape, 0).parts[0], randn(3, *shape)
    if block.bias is not None:
        block.bias.copy_(randn(*block.bias.shape))
    block.padded(2 * images + 1, training=True)
    assert relative(*both(lambda: block.frozen()(images), "convolution")) < 1e-4


@pytest.mark.parametrize("pool", ["none", "max4", "max2", "avg2"])
@pytest.mark.parametrize("value", [torch.nan, torch.inf])
def test_a_value_that_is_not_finite_reaches_the_features(pool, value):
    layer = {"channels": 4, "kernel": 1, "pool": pool, "power": 0.7, "activation": "abs", "norm": "none"}
    block = layerwise(layered(layer), (2, 4, 4), 0).parts[0]
    for place in range(16):
        images = randn(1, 2, 4, 4)
        images.view(-1)[place] = value
        assert_close(*both(lambda images=images: block.frozen()(images), "convolution"), equal_nan=True)


@given(st.floats(0.05, 8))
def test_the_power_is_right_at_every_size_and_keeps_its_zeros(power):
    values = torch.cat([torch.tensor([-5.0, -1e-30, 0]), torch.logspace(-4, 4, 200)]).view(1, 1, 1, -1)
    layer = {"channels": 1, "kernel": 1, "power": power, "activation": "relu", "norm": "none"}
    block = layerwise(layered(layer), values.shape[1:], 0).parts[0]
    block.weight.fill_(1)
    assert_close(block.frozen()(values), values.relu() ** power, rtol=2e-5, atol=0)


@given(sizes, sizes, st.sampled_from([0.25, 1, 300]), st.booleans())
def test_the_signed_softmax_gives_a_tie_to_the_lowest_channel(count, units, temperature, ties):
    response = randn(count, units).round_() if ties else randn(count, units)
    assert_close(*both(lambda: signed_softmax(response, temperature), "softmax"), rtol=1e-4, atol=0)


@given(sizes, sizes | st.just(3000), st.sampled_from(["scaled", "adaptive"]), st.sampled_from([1, 0, torch.nan]))
def test_a_weight_step_is_the_plain_one(units, inputs, form, first):
    def moved():
        weight, update = randn(units, inputs), randn(units, inputs, seed=1).mul_(first != 0)
        update[0, 0] *= first
        take_step(form, 0.3, update, weight)
        return weight

    assert_close(*both(moved, "step"), equal_nan=True, rtol=1e-4, atol=1e-5)


@given(sizes, st.integers(1, 150), st.integers(1, 5), st.sampled_from([0, 1, 3, 16]))
def test_a_locally_connected_layer_gives_the_plain_features(count, units, grid, group):
    layer = {"kind": "population", "channels": units, "kernel": 3, "grid": grid, "group": group}
    population, images = layerwise(layered(layer, rule="hpca-mean"), (2, 7, 6), 0).parts[0], randn(count, 2, 7, 6)
    assert_close(*both(lambda: population.frozen()(images), "population"), rtol=1e-4, atol=2e-5)


@given(sizes, sizes, st.sampled_from([0.1, 0.5, 0.99]))
def test_dropout_draws_the_masks_of_numpys_generator(count, width, share):
    def dropped():
        return dropped_in_place(randn(count, width), share, torch.Generator().manual_seed(count))

    assert torch.equal(*both(dropped, "dropout"))


def test_a_fused_readout_resumes_with_the_same_numbers(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)

    def after(epochs, **options):
        settings = tiny("softhebb", readout__epochs=epochs, readout__schedule="constant")
        return trial(settings, **options)[2].output.weight

    kept = {"checkpoints": lambda stage: checkpoint.Checkpoint(tmp_path / stage)}
    kernels.taken.clear()
    assert not torch.equal(after(1, **kept), whole := after(3))
    assert torch.equal(after(3, **kept), whole) and "readout" in kernels.taken


def test_a_checkout_whose_kernels_are_not_built_says_so(monkeypatch, tmp_path):
    monkeypatch.setattr(compiled, "load_library", LOAD)
    monkeypatch.setattr(compiled, "library_path", lambda name: tmp_path / name)
    with pytest.warns(UserWarning, match="install it again"):
        assert_close(product(torch.eye(20), randn(20, 20)), randn(20, 20))


def test_no_kernel_depends_on_the_number_of_threads():
    def results():
        convolution, weight = FusedConvolution(randn(40, 10, 10, 20), 3, 1), randn(70, 180)
        response = convolution.respond(weight).flatten(0, 2)
        take_step("adaptive", 0.1, convolution.correlate(signed_softmax(response, 1)), weight)
        return response, weight, product(randn(500, 300), randn(300, 400)), product(randn(900, 400), randn(400, 9))

    alone = results()
    with threads(3):
        assert all(map(torch.equal, results(), alone))
