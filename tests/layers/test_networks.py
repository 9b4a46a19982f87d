import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.nn import functional as F
from torch.testing import assert_close

from hpca_mode import hpca_update
from hpca_mode.bench.literal import MaskedDense, literal_network
from hpca_mode.errors import HpcaError
from hpca_mode.evaluation.readouts.head import Head
from hpca_mode.fastpaths.power import rectified_power
from hpca_mode.layers import whitening
from hpca_mode.layers.interface import Step, chain, feature_rows
from hpca_mode.layers.population import make_receptive_fields
from hpca_mode.support import precision
from hpca_mode.support.precision import arithmetic
from hpca_mode.support.seeding import stream
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.samples import (
    CPU,
    condition,
    feature_count,
    features_of,
    layered,
    layerwise,
    randn,
    relative,
    split,
    tiny,
)

CIFAR, SMALL = (3, 32, 32), (3, 12, 10)


def images(count, shape=SMALL, seed=0):
    return randn(count, *shape, seed=seed, dtype=torch.float32)


def test_rectified_power():
    assert rectified_power(torch.tensor([-1.0, 0, 4]), 0.7).tolist() == [0, 0, pytest.approx(2.6390, abs=1e-4)]


@given(st.floats(0.05, 8))
def test_rectified_power_is_the_plain_one_and_keeps_its_zeros(power):
    values = torch.tensor([-5.0, -1e-30, 0, 1e-3, 0.5, 1, 70])
    assert_close(rectified_power(values, power), values.relu() ** power, rtol=1e-4, atol=0)


@pytest.mark.parametrize("name", ["softhebb", "modular-bcm"])
def test_tuned_blocks_are_the_literal_equations(name):
    """The wide layers take Winograd's path."""
    settings = condition(name, network__channels="[64,96,8]", network__pool="[max4,avg4,avg2]")
    ours, literal = layerwise(settings, SMALL, 3), literal_network(settings, SMALL, 3).train()
    start = [block.weight.clone() for block in literal]
    for step in range(3):
        ours.take_batch([images(4, seed=step)], Step(layers=range(3)))
        literal(images(4, seed=step))
    for found, block, before in zip(ours.weight_matrices(), literal, start, strict=True):
        assert relative(found.movedim(-1, 1) - before, block.weight - before) < 1e-4
    assert relative(features_of(ours)(images(5)), feature_rows(literal.eval()(images(5)))) < 1e-4


def test_a_layer_that_learns_computes_nothing_above_it():
    network = layerwise(tiny("softhebb"), SMALL, 0)
    network.take_batch([images(4)], Step())
    assert [int(block.norm.num_batches_tracked) for block in network.parts] == [1, 0]


def test_each_position_learns_from_its_own_patches():
    settings = tiny("softhebb-hpca", network__shared=False, hebbian__step="plain")
    block = layerwise(settings, SMALL, 0).parts[0]
    before, windows = (
        block.weight.flatten(2).clone(),
        block.patches(block.padded(images(4), training=True, remember=False)).windows,
    )
    assert len(before) == 120
    assert relative(block.frozen()(images(4)), block(images(4))) < 1e-5
    block.learn([images(4)], Step(), pass_on=False)
    patches, weight = windows[:, 2, 3].flatten(1), before[23]
    assert (
        relative(block.weight[23].flatten(1) - weight, 0.08 * hpca_update(patches, patches @ weight.T, weight)) < 1e-5
    )


@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("fc", (61_440_000, 43_542_538)),
        ("lc", (1_500_000, 43_542_538)),
        ("lc-parameter-matched", (1_500_000, 4_422_298)),
        ("softhebb-hpca", (5_647_392, 245_770)),
        ("modular-hpca", (5_647_392, 245_770)),
    ],
)
def test_parameter_counts_are_the_papers(name, counts):
    settings = condition(name)
    network = layerwise(settings, CIFAR, 0)
    width = features_of(network)(images(1, CIFAR)).shape[1]
    head = Head(settings.readout, width, 10, 0)
    assert (sum(map(torch.numel, network.weight_matrices())), sum(map(torch.numel, head.parameters()))) == counts
    assert (sum(cost.weights for cost in settings.costs(CIFAR)), feature_count(settings, CIFAR)) == (counts[0], width)


@pytest.mark.parametrize("name", ["softhebb", "modular-bcm"])
def test_feature_counts_of_the_other_data_sets(name):
    assert feature_count(condition(name, "mnist"), (1, 28, 28)) == 13_824
    assert feature_count(condition(name, "stl10"), (3, 96, 96)) == 221_184


@given(st.lists(st.sampled_from([1, 3, 5, 9]), min_size=3, max_size=3), st.sampled_from(["max4", "avg4", "avg2"]))
def test_the_smallest_size_is_the_smallest_that_works(kernels, pool):
    settings = condition("softhebb", network__channels="[2,2,2]", network__kernel=kernels, network__pool=pool)
    with pytest.raises(HpcaError, match="too small for layer 1") as refusal:
        settings.check_shape((1, 1, 1))
    side = int(str(refusal.value).split()[-1].rstrip(")"))
    extract = features_of(layerwise(settings, (1, side, side), 0))
    assert extract(images(1, (1, side, side))).shape == (1, feature_count(settings, (1, side, side)))
    with pytest.raises(RuntimeError):
        extract(images(1, (1, side - 1, side - 1)))
    with pytest.raises(HpcaError, match=f"--image-size {side}"):
        settings.check_shape((1, side, side - 1))


def test_taps_read_several_layers():
    settings = tiny("softhebb", network__taps="[2,1]")
    assert features_of(layerwise(settings, SMALL, 0))(images(2)).shape == (2, 6 * 4 + 8)
    assert feature_count(settings, SMALL) == 32


@given(st.floats(0, 1))
def test_contrast_divides_each_position_by_a_power_of_its_length(power):
    plain, normalised = (
        layerwise(tiny("softhebb", network__contrast=f"[0,{value}]"), SMALL, 0) for value in (0, power)
    )
    before = chain(plain.frozen_layers(2))(images(3))
    wanted = before / before.square().sum(1, keepdim=True) ** (power / 2)
    assert relative(chain(normalised.frozen_layers(2))(images(3)), wanted) < 1e-5
    assert relative(normalised.layers[1](normalised.layers[0](images(3))), wanted) < 1e-4


def test_contrast_leaves_a_blank_image_finite():
    network = layerwise(tiny("softhebb", network__contrast=1), SMALL, 0)
    assert chain(network.frozen_layers(2))(torch.zeros(1, *SMALL)).isfinite().all()


def test_mirrored_features_are_the_mean_of_both_views():
    plain, mirrored = (
        learn_encoder(tiny("softhebb", network__mirror=value), split(3), 0, Runtime())[0].extractor()
        for value in (False, True)
    )
    views = images(3), images(3).flip(3)
    assert relative(plain(views[0]), plain(views[1])) > 0.1
    assert all(relative(mirrored(view), (plain(views[0]) + plain(views[1])) / 2) < 1e-6 for view in views)


def test_fields_are_evenly_spaced_and_truncated():
    fields = make_receptive_fields(condition("lc").layers[0], CIFAR)
    assert fields.shape == (324, 75)
    assert fields[:18, 0].tolist() == [int(27 * n / 17) for n in range(18)]
    assert fields[0, [1, 5, 25]].tolist() == [1, 32, 1024]


@pytest.mark.parametrize("rule", ["hpca", "hpca-per-sample"])
@pytest.mark.parametrize("populations", ["places", "single"])
@pytest.mark.parametrize("name", ["lc", "fc"])
def test_population_layers_are_the_masked_dense_form(name, populations, rule):
    """With places left empty, several groups of places, and several chunks of images."""
    settings = tiny(name, rule=rule, local__populations=populations, local__grid=7, local__units=100, hebbian__rate=0.5)
    layer, batch = layerwise(settings, SMALL, 0).parts[0], images(300) * 0.1 + 0.05
    dense, x = MaskedDense(layer, 360), batch.flatten(1)
    assert layer.weight.numel() == dense.mask.sum()
    for forward in (layer, layer.frozen()):
        assert relative(forward(batch).flatten(1), dense.features(batch)) < 1e-4
    z = dense.activity(batch)
    if rule == "hpca":
        change = x.mean(0)[:, None] * (z.mean(0) - x.mean(0) @ dense.weight)
    else:
        change = x.T @ (z - x @ dense.weight) / len(x)
    layer.learn([batch], Step(), pass_on=False)
    assert relative(MaskedDense(layer, 360).weight - dense.weight, 0.5 * dense.mask * change) < 1e-4


def test_lc_starts_as_the_masked_start_of_fc():
    lc, fc = (MaskedDense(layerwise(tiny(name), SMALL, 4).parts[0], 360) for name in ("lc", "fc"))
    assert torch.equal(lc.weight, fc.weight * lc.mask)
    assert fc.weight.abs().max() == pytest.approx((6 / (360 + 96)) ** 0.5, rel=1e-3)


def test_learned_whitening_reaches_the_computed_one():
    rows = randn(500, 8, dtype=torch.float32) * torch.linspace(0.1, 3, 8) @ torch.linalg.qr(images(8, (8,))).Q
    covariance = rows.T @ rows / 500
    computed = whitening.compute_by_eigendecomposition(covariance, 0.05)
    assert_close(computed @ (covariance + 0.05 * torch.eye(8)) @ computed, torch.eye(8), atol=1e-4, rtol=0)
    assert relative(whitening.learn_by_decorrelation(covariance, 0.05), computed) < 0.02


@pytest.mark.parametrize("name", ["softhebb-hpca", "modular-hpca", "lc-per-sample"])
def test_bfloat16_rounds_the_products_and_keeps_float32_weights(name):
    exact, rounded = (layerwise(tiny(name), SMALL, 0, dtype) for dtype in (torch.float32, torch.bfloat16))
    exact.take_batch([images(8) * 0.1], Step())
    with arithmetic("bfloat16", CPU):
        rounded.take_batch([images(8) * 0.1], Step())
        features = features_of(rounded)(images(4))
    assert rounded.weight_matrices()[0].dtype == torch.float32
    assert 1e-4 < relative(features, features_of(exact)(images(4))) < 0.05


def test_emulated_bfloat16_rounds_the_operands_sums_in_float32_and_rounds_once(monkeypatch):
    """bfloat16 has 8 significant bits. It holds 258, but neither 257 nor 1 + 2⁻⁹."""
    monkeypatch.setattr(precision, "has_bfloat16", lambda device: False)
    rows = torch.tensor([[256, 1, 1], [256, 1, 0], [1 + 2**-9, -1, 0]]).bfloat16()
    with arithmetic("bfloat16", CPU):
        product = rows @ torch.ones(3, 1).bfloat16()
    assert product.dtype == torch.bfloat16 and product.flatten().tolist() == [258, 256, 0]


def literal_dictionary(patches, start, batches, layer):
    """The kernels WA of sparse HPCA, sample by sample in float64. `batches` holds each step's rows of `patches`."""
    patches, weight = patches.double(), F.normalize(start.double())
    values, vectors = torch.linalg.eigh(patches.T @ patches / len(patches))
    whitening = vectors @ torch.diag((values + layer.epsilon) ** -0.5) @ vectors.T
    winners = max(1, round(layer.rule.options["sparsity"] * len(weight)))
    for step, rows in enumerate(batches):
        update = torch.zeros_like(weight)
        for patch in F.normalize(patches[rows] @ whitening):
            response = weight @ patch
            activity = response.relu() * (response >= response.sort().values[-winners])
            update += torch.outer(activity, patch - activity @ weight)
        weight = F.normalize(weight + layer.rate * (1 - step / len(batches)) * F.normalize(update))
    return weight @ whitening


def test_sparse_hpca_is_its_literal_form():
    settings = tiny(
        "hpca-sparse", network__channels=[8], hebbian__sparsity=0.25, patches__steps=4, hebbian__batch_size=16
    )
    data, block = split(5), layerwise(settings, (3, 12, 12), 0).parts[0]
    encoder, _ = learn_encoder(settings, data, 0, Runtime())
    pixels = torch.from_numpy(data.images)[encoder.inputs(data, "all", 0, False).epoch("hebbian", 0)] / 255
    variance, mean = torch.var_mean(pixels, (0, 2, 3), keepdim=True)
    padded = torch.nn.functional.pad((pixels - mean) / (variance + 1e-5).sqrt(), (2,) * 4, mode="reflect")
    patches = torch.nn.functional.unfold(padded, 5).mT.flatten(0, 1)
    generator = stream(0, "patches", 0)
    patches = patches[torch.randperm(len(patches), generator=generator)]
    batches = [torch.randint(len(patches), (16,), generator=generator) for _ in range(4)]
    wanted = literal_dictionary(patches, block.weight.movedim(-1, 1).flatten(1), batches, settings.layers[0])
    assert relative(encoder.learner.weight_matrices()[0].movedim(-1, 1).flatten(1), wanted) < 1e-3


@given(
    st.sampled_from(["conv", "local"]),
    st.sampled_from([(1, "none"), (2, "none"), (3, "reflect"), (5, "reflect")]),
    st.integers(1, 3),
    st.sampled_from(["triangle", "relu", "abs", "none"]),
    st.sampled_from(["none", "max2", "avg2", "max4", "avg4"]),
)
def test_any_layer_is_torchs_own_operations_and_has_the_shape_that_it_tells(kind, window, stride, activation, pool):
    functional, (kernel, padding) = torch.nn.functional, window
    form = {"kernel": kernel, "padding": padding, "stride": stride, "activation": activation, "pool": pool}
    settings = layered({"kind": kind, "channels": 4, "norm": "none"} | form)
    block = layerwise(settings, SMALL, 0).parts[0]
    kernels = block.weight.view(-1, 4, kernel, kernel, 3)[0].clone()
    block.weight.copy_(kernels.expand_as(block.weight))
    padded = functional.pad(images(2), (kernel // 2 * (padding == "reflect"),) * 4, mode="reflect")
    u = functional.conv2d(padded, kernels.movedim(-1, 1), stride=stride)
    wanted = {"triangle": (u - u.mean(1, keepdim=True)).relu(), "relu": u.relu(), "abs": u.abs(), "none": u}[activation]
    if pool != "none":
        wanted = getattr(functional, f"{pool[:3]}_pool2d")(wanted, *((2,) if pool[3] == "2" else (4, 2, 1)))
    assert wanted.shape[1:] == settings.shapes(SMALL)[1] and block.weight.numel() == settings.costs(SMALL)[0].weights
    for found in (block(images(2)), block.frozen()(images(2)), block.learn([images(2)], Step(), pass_on=True)[0]):
        assert_close(found, wanted, atol=1e-5, rtol=1e-4)


def test_a_dense_layer_sees_everything_and_takes_a_batch_of_one():
    settings = layered(
        {"kind": "dense", "channels": 5, "norm": "none", "activation": "none"}, {"kind": "dense", "channels": 2}
    )
    network = layerwise(settings, SMALL, 0)
    assert_close(
        network.parts[0](images(3)).flatten(1), feature_rows(images(3)) @ network.weight_matrices()[0].flatten(1).T
    )
    network.take_batch([images(1)], Step(layers=range(2)))
    assert all(tensor.isfinite().all() for tensor in network.model_state().values())
