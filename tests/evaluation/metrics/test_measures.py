"""The measures of a layer: each on a case whose value is known by construction, and then through a study."""

import inspect
import math
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn
from torch.nn.functional import conv2d

import hpca_mode
from hpca_mode.config.changes import changes
from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.tree import resolve
from hpca_mode.evaluation.metrics import orientation, representation, tsne
from hpca_mode.evaluation.metrics.similarity import debiased_cka
from hpca_mode.plugins.measures import ARGUMENTS
from hpca_mode.plugins.registry import Registry
from hpca_mode.report import collapse, formatting
from hpca_mode.report.analysis import analyse
from hpca_mode.runs import cost
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.records import Measurement
from hpca_mode.training.runtime import Runtime
from tests.helpers.samples import TINY, condition, dataset, layered, layerwise, randn, stripes, written


def with_singular_values(values, images, units, centred=False):
    left = randn(images, len(values))
    left, right = (torch.linalg.qr(one).Q for one in (left - centred * left.mean(0), randn(units, len(values), seed=1)))
    return (left * torch.as_tensor(values) @ right.T).float()


@given(st.integers(1, 40), st.sampled_from([(50, 1100), (1100, 50)]), st.sampled_from([1e-20, 1, 1e20]))
def test_equal_singular_values_give_their_number_as_the_effective_rank(rank, size, scale):
    assert representation.effective_rank(with_singular_values([scale] * rank, *size)) == pytest.approx(rank)


def test_the_effective_rank_weighs_singular_values_and_does_not_centre():
    assert representation.effective_rank(with_singular_values([2, 1, 1], 9, 7)) == pytest.approx(2**1.5)
    assert representation.effective_rank(1000 + randn(50, 20).float()) < 1.05


@pytest.mark.parametrize("size", [(150, 400), (400, 150)])
@pytest.mark.parametrize("alpha", [0.5, 1, 2.5])
def test_the_power_law_is_that_of_the_centred_variances_at_ranks_11_to_100(alpha, size):
    variances = np.arange(1.0, 121) ** -alpha
    variances[:10], variances[100:] = 50, variances[100:] / 9
    features = with_singular_values(variances**0.5, *size, centred=True) + 0.1
    assert representation.measure(features, [])["power_law"] == pytest.approx(alpha, rel=1e-3)


def test_too_few_directions_have_no_power_law():
    assert math.isnan(representation.measure(with_singular_values([1] * 99, 200, 200), [])["power_law"])


def test_sparseness_is_the_share_of_images_that_drive_a_live_unit():
    features = torch.zeros(20, 4)
    features[:2, 0], features[:8, 1], features[:, 2] = 1e-25, 7, 0.3
    found = representation.measure(features, [])
    assert (found["sparseness"], found["dead_share"]) == pytest.approx((0.25, 0.5))


def test_a_silent_layer_has_no_rank_sparseness_or_similarity():
    found = representation.measure(torch.zeros(9, 4), [torch.zeros(4, 3)])
    assert (found["effective_rank"], found["dead_share"], found["duplicate_share"]) == (0, 1, 0)
    assert math.isnan(found["sparseness"])
    assert math.isnan(debiased_cka(torch.full((9, 4), 0.1), randn(9, 3).float()))


def test_twins_are_kernels_of_one_direction_that_read_the_same_inputs():
    kernels = torch.eye(1500)
    kernels[1400] = -3 * kernels[0]
    kernels[1, 2], kernels[3, 4] = 3.1, 3  # Cosines of 0.952 and 0.949.
    assert representation.duplicate_share([kernels]) == 4 / 1500
    assert representation.duplicate_share([torch.eye(3), torch.eye(3)]) == 0


@pytest.mark.parametrize(
    ("layer", "sets"),
    [
        ({"kind": "conv", "channels": 4}, [(4, 27)]),
        ({"kind": "local", "channels": 4}, [(4, 27)] * 36),
        ({"kind": "dense", "channels": 4}, [(4, 108)]),
        ({"kind": "population", "channels": 40, "connectivity": "full", "grid": 2, "kernel": 3}, [(40, 108)]),
    ],
)
def test_a_layers_kernels_come_in_sets(layer, sets):
    assert [one.shape for one in layerwise(layered(layer), (3, 6, 6), 0).layer_kernels(0, (3, 6, 6))] == sets


def test_a_locally_connected_population_has_a_set_for_each_place():
    network = layerwise(layered({"kind": "population", "channels": 40, "grid": 2, "kernel": 3}), (3, 6, 6), 0)
    assert [len(one) for one in network.layer_kernels(0, (3, 6, 6))] == network.parts[0].place.bincount().tolist()


class Tangled(hpca_mode.Learner):
    """Its matrices are registered in another order than they are used, beside a head and a gain."""

    def build(self, shape, classes):
        self.head, self.upper = nn.Linear(8, classes), nn.Conv2d(4, 8, 3)
        self.lower, self.gain = nn.Parameter(torch.randn(4, shape[0], 3, 3)), nn.Parameter(torch.ones(4, 1, 1))

    def features(self, images):
        lower = self.gain * conv2d(images, self.lower / self.lower.norm()).relu().detach()
        return [images, lower, self.upper(lower).flatten(1)]

    def learn(self, views, labels):
        self.lower.data[1] = self.lower.data[0]


def test_a_learners_kernels_are_the_last_matrix_on_the_way_to_the_layer():
    library = Registry()
    settings = resolve([changes({"learner": library.enter(Tangled)}, "test")], library=library).settings
    network = Runtime(library=library).build(settings, (3, 8, 8), 0, 3)
    learner = network.module
    pixels, (lower,), (upper,) = (network.layer_kernels(layer, (3, 8, 8)) for layer in range(3))
    assert not pixels and lower.equal(learner.lower.flatten(1)) and upper.equal(learner.upper.weight.flatten(1))


def literal_debiased_cka(left, right):
    """Equation 5 of Song et al. (2012), on the Gram matrices of features that are not centred."""
    n = len(left)
    ones = torch.ones(n, dtype=torch.float64)

    def hsic(x, y):
        first = (x.double() @ x.double().T).fill_diagonal_(0)
        second = (y.double() @ y.double().T).fill_diagonal_(0)
        of_totals = (ones @ first @ ones) * (ones @ second @ ones) / ((n - 1) * (n - 2))
        of_rows = 2 / (n - 2) * (ones @ first @ second @ ones)
        return ((first @ second).trace() + of_totals - of_rows) / (n * (n - 3))

    return float(hsic(left, right) / (hsic(left, left) * hsic(right, right)).sqrt())


@pytest.mark.parametrize(("images", "units", "other_units"), [(4, 3, 2), (40, 5, 8), (40, 5, 1100), (1100, 30, 7)])
def test_cka_is_that_of_the_literal_unbiased_hsic(images, units, other_units):
    left = randn(images, units).exp().float()
    right = (left @ randn(units, other_units, seed=1).float() + 3 * randn(images, other_units, seed=2).float()).relu()
    assert debiased_cka(left, right) == pytest.approx(literal_debiased_cka(left, right), abs=1e-8)


@pytest.mark.parametrize("units", [5, 60])
def test_cka_ignores_rotation_scale_and_offset(units):
    features = randn(40, units)
    turned = 1e-6 * (features @ torch.linalg.qr(randn(units, units, seed=1)).Q + 3)
    assert debiased_cka(features.float(), turned.float()) == pytest.approx(1)


@pytest.mark.parametrize("units", [60, 2000])
def test_cka_of_independent_features_is_near_zero(units):
    left = randn(100, units).relu().float()
    right = randn(100, units, seed=1).relu().float()
    assert abs(debiased_cka(left, right)) < 0.05


@pytest.mark.parametrize("features", [randn(3, 5).float(), torch.eye(9), torch.eye(9)[:, :1]])
def test_cka_is_undefined_for_three_images_or_if_no_two_are_more_alike_than_others(features):
    assert math.isnan(debiased_cka(features, randn(len(features), 4, seed=1).float()))


def test_circular_variance_of_known_tuning_curves():
    angles = torch.arange(16).double() * math.pi / 16
    curves = [angles == 0, torch.ones(16), 1 + (2 * angles - 1).cos(), torch.arange(16) % 8 == 0, torch.zeros(16)]
    found = orientation.circular_variances(torch.stack([curve.double() for curve in curves], 1))
    assert found.tolist() == pytest.approx([0, 1, 0.5, 1])


@pytest.mark.parametrize("angle", [0, 0.3, math.pi / 4, 2])
def test_a_gabor_is_as_selective_as_its_spectrum_says_and_a_blob_is_not_at_all(angle):
    y, x = torch.meshgrid(torch.arange(-15.0, 16), torch.arange(-15.0, 16), indexing="ij")
    frequency, width = np.geomspace(1 / 31, 0.35, 8)[4], 3.5
    envelope = (-(x**2 + y**2) / (2 * width**2)).exp()
    gabor = envelope * (2 * math.pi * frequency * (x * math.cos(angle) + y * math.sin(angle))).sin()
    kernels = torch.stack([gabor, envelope * (1 - (x**2 + y**2) / (2 * width**2))]).unsqueeze(1)
    curves = orientation.tuning_curves(lambda images: conv2d(images - 0.5, kernels).relu(), (1, 31, 31))
    # A Gabor's response is the difference of two Gaussians about ± its own frequency.
    offsets = np.linspace(-np.pi / 2, np.pi / 2, 720, endpoint=False)
    tuning = np.sinh((2 * np.pi * width * frequency) ** 2 * np.cos(offsets))
    wanted = 1 - abs(tuning @ np.exp(2j * offsets)) / tuning.sum()
    assert orientation.circular_variances(curves).tolist() == pytest.approx([wanted, 1], abs=0.01)


def test_the_drawing_keeps_far_clusters_apart():
    labels = torch.arange(45) % 3
    found = tsne.measure((randn(45, 70) + 5 * randn(3, 70, seed=1)[labels]).float(), labels, seed=0)
    places = torch.tensor(np.stack([found["x"], found["y"]], 1))
    assert labels[torch.cdist(places, places).fill_diagonal_(math.inf).argmin(1)].equal(labels)
    assert tsne.measure(torch.ones(45, 3), labels, seed=0) == {}


# Through a study.

TWO = {"a": {"rule": "hpca"}, "bound": {"rule": "backprop", "hebbian.epochs": 2}}
DESIGN = {
    "code": {"measure": "representation", "layer": [1, 2]},
    "orientation": {"measure": "orientation", "layer": 1},
    "alike": {"measure": "similarity", "to": "bound", "layer": [1, 2]},
    "noisy": {"readout": "ridge", "corruption": {"noise": [0.05, 0.1], "blur": [1.0], "contrast": [0.3]}},
    "attacked": {"readout": "ridge", "attack": {"pgd": [0.004, 0.016]}},
}


@pytest.fixture
def run(npz):
    def run(evaluate, conditions=TWO, **options):
        usual = {"data": npz, "seeds": 1, "out": "out", "set": TINY["conv"], "backend": "builtin"}
        return hpca_mode.run({"conditions": conditions, "evaluate": evaluate}, **usual | options)

    return run


def value(table, query):
    return table.query(query).value.item()


def in_order(table):
    return table.sort_values(
        ["condition", "evaluation", "layer", "measure", "corruption", "strength"], ignore_index=True
    )


def test_a_study_measures_the_features_that_its_models_give(run, learnings):
    table = run(DESIGN, keep_models=True)
    assert len(learnings) == 4 + 1  # The bound's penalty takes a rehearsal.
    assert table.groupby("condition").size().tolist() == [1 + 10 + 1 + 2 + 4 + 2] * 4
    assert table.accuracy.notna().equals(table.measure == "accuracy")
    assert table.query("measure == 'accuracy'").eval("accuracy == value").all()
    for layer in (1, 2):
        ours, bound = (
            hpca_mode.load_model(f"out/models/{name}.seed0.safetensors").embed(stripes(30, seed=1)[0], layer=layer)
            for name in ("a-matched", "bound")
        )
        shares = np.linalg.svd(bound, compute_uv=False) / np.linalg.norm(bound, "nuc")
        found = table.query(f"layer == {layer}")
        assert bound.min() >= 0, "network.standardise must not centre them"
        assert value(found, "condition == 'bound' and measure == 'effective_rank'") == pytest.approx(
            np.exp(-shares @ np.log(shares)), rel=1e-4
        )
        wanted = literal_debiased_cka(torch.from_numpy(ours), torch.from_numpy(bound))
        assert value(found, "condition == 'a-matched' and measure == 'debiased_cka'") == pytest.approx(wanted, rel=1e-4)
        assert value(found, "condition == 'bound' and measure == 'debiased_cka'") == pytest.approx(1)


@pytest.mark.parametrize("keep_models", [True, False])
def test_measures_that_are_added_later_are_the_same(keep_models, run, learnings):
    wanted, _ = run(DESIGN, out="at-once"), run({}, keep_models=keep_models)
    learnings.clear()
    pd.testing.assert_frame_equal(in_order(run(DESIGN)), in_order(wanted))
    assert len(learnings) == (0 if keep_models else 4) + 1  # The bound's penalty takes a rehearsal.


@pytest.mark.parametrize("to", ["bound", "bound-matched"])
def test_a_condition_whose_weights_are_gone_is_learned_again_to_be_compared_with(to, run):
    evaluate = {"alike": {"measure": "similarity", "to": to}}
    wanted = run(evaluate, only=["a", to], out="at-once").query("condition == 'a'").value
    run({}, only=to)
    for path in Path("out/work").rglob("*.safetensors"):
        path.unlink()
    assert run(evaluate, only="a").query("condition == 'a'").value.tolist() == pytest.approx(wanted.tolist())


def test_the_report_pairs_each_measure_with_its_controls(run):
    def oja(patches, activity, weight):
        return activity.T @ patches - activity.square().sum(0)[:, None] * weight

    table = run({"code": DESIGN["code"]}, {"a": {"rule": oja}}, seeds=3)
    ranks = table.query("measure == 'effective_rank' and layer == 2").pivot(index="seed", columns="condition").value
    row = pd.read_csv("out/report/measures.csv").query("condition == 'a' and measure == 'effective_rank'").iloc[1]
    for column, control in (("vs_control", "a-matched"), ("vs_blind", "a-blind")):
        gains = ranks["a"] - ranks[control]
        wanted = [gains.mean() + sign * 4.302653 * gains.sem() for sign in (-1, 0, 1)]
        assert row[[f"{column}_low", column, f"{column}_high"]].tolist() == pytest.approx(wanted)
    assert "by default" not in Path("out/report/measures.md").read_text()


def test_every_trial_gets_a_representation_and_a_collapse_is_told(run):
    def same(patches, activity, weight):
        return weight[:1] - weight

    table = run({}, {"a": {"rule": "hpca"}, "same": {"rule": same, "hebbian.step": "plain", "hebbian.rate": 0.7}})
    assert set(table.measure) == {"accuracy"} and len(pd.read_csv("out/report/measures.csv")) == 5 * 2 * 5
    told = [line for line in formatting.warnings(analyse([RunFolder(Path("out"))])[0]) if "collapsed" in line]
    assert [line.split(":")[0] for line in told] == [f"Layer {n} of same has collapsed" for n in (1, 2)]
    assert "100% of its kernels have a twin" in told[0] and "has collapsed" in Path("out/report/index.html").read_text()


@pytest.mark.parametrize(
    ("ours", "controls", "symptom"),
    [
        ((40, 0.6, 0), (50, 0.1, 0), "60% of its units never vary"),
        ((40, 0.6, 0.9), (50, 0.6, 0.9), None),
        ((9, 0, None), (50, 0, None), "its effective rank is 9.0, against its control's 50.0"),
        ((11, 0.4, 0.4), (50, 0, 0), None),
        ((1.2, 0, 0), None, "its effective rank is 1.2"),
        ((1.2, 0, 0), (1.3, 0, 0), None),
        ((1, 1, 0), (1, 1, 0), "100% of its units never vary"),
    ],
)
def test_a_collapse_is_what_the_control_lacks(ours, controls, symptom):
    def measured(values):
        rows = "effective_rank", "dead_share", "duplicate_share"
        return values and Measurement(point=EvalSpec(evaluation="x"), values=dict(zip(rows, values, strict=True)))

    assert collapse._symptoms(measured(ours), measured(controls)) == ([symptom] if symptom else [])


def test_the_default_representation_is_left_out_where_it_is_dear():
    wide = condition("softhebb", network__channels="[384,1536]", readout__epochs=1)
    assert not cost.representation_is_cheap(wide, dataset(30, 300), Runtime(), 256)
    assert cost.representation_is_cheap(wide, dataset(20_000, 300), Runtime(), 256)


def test_whether_the_default_representation_is_taken_does_not_depend_on_the_machine(monkeypatch):
    data = dataset(30, 300)
    networks = [condition("softhebb", network__channels=f"[{2**n},{2**n}]", readout__epochs=1) for n in range(1, 11)]

    def answers(threads, device):
        monkeypatch.setattr(torch, "get_num_threads", lambda: threads)
        return [cost.representation_is_cheap(settings, data, Runtime(device=device), 256) for settings in networks]

    on_one_thread = answers(1, "cpu")
    assert set(on_one_thread) == {True, False}
    assert answers(8, "cpu") == on_one_thread
    assert answers(1, "cuda") == on_one_thread


OWN = """
def spread(table, labels, *, images, scale=2):
    table.zero_()
    return {"classes": len(labels.unique()), "brightest": scale * images.max(), "unknown": float("inf")}


def width(features):
    return features.shape[1] * float(features.any())


def apart(features, other):
    return (features - other).abs().max()
"""


def test_a_measure_of_ones_own(npz):
    written("study/mine.py", OWN)
    study = """{conditions: {a: {rule: hpca}}, evaluate: {x: {measure: "mine.py:spread", layer: 1, images: 6},
      y: {measure: "mine.py:width", layer: 1, images: 6, grid: 2}, z: {measure: "mine.py:apart", to: a}}}"""
    options = {"data": npz, "seeds": 1, "out": "out", "set": TINY["conv"], "backend": "builtin"}
    table = hpca_mode.run(written("study/s.yaml", study), **options).set_index(["condition", "measure"]).value
    assert table["a"][["classes", "brightest", "width", "apart"]].tolist() == [3, 2, 6 * 2 * 2, 0]
    assert table["a-matched", "apart"] > 0 and math.isnan(table["a", "unknown"])
    written("study/mine.py", OWN.replace("scale=2", "scale=3"))
    with pytest.raises(hpca_mode.HpcaError, match="evaluation x from before its measure was edited"):
        hpca_mode.run("study/s.yaml", **options)


def test_every_argument_is_an_attribute_of_a_layer(run):
    def every(features, labels, images, kernels, responses, shape, other, seed):
        assert images.shape == (30, *shape) and responses(images).shape == (30, 6, 6, 6) and features.equal(other)
        return len(labels) + len(kernels[0]) + seed

    assert tuple(inspect.signature(every).parameters) == ARGUMENTS
    assert value(run({"x": {"measure": every, "to": "a", "layer": 1}}, only="a"), "measure == 'every'") == 36


@pytest.mark.parametrize(
    ("faulty", "message"),
    [
        (lambda features: 1 / 0, "raised ZeroDivisionError"),
        (lambda features: {"=x": 1}, "gave the name '=x'"),
        (lambda features: {"accuracy": 1}, "gave the name 'accuracy'"),
        (lambda features: features, "must give for lambda a number"),
        (lambda features: None, "must give for lambda a number"),
    ],
)
def test_a_faulty_measure_costs_no_result_and_can_be_repaired(faulty, message, run, capsys):
    table = run({"x": {"measure": faulty}, "y": {"measure": "orientation"}}, only="a")
    assert message in capsys.readouterr().err and table.measure.tolist() == ["accuracy", "circular_variance"]
    assert value(run({"x": {"measure": lambda features: {"one": 1}}}, only="a"), "measure == 'one'") == 1


@pytest.mark.parametrize(
    ("evaluation", "message"),
    [
        ({"measure": "rank"}, "unknown measure 'rank'"),
        ({"measure": "similarity"}, "needs `to`"),
        ({"measure": "similarity", "to": "bond"}, "did you mean 'bound'"),
        ({"measure": "similarity", "to": "bound"}, "add --only bound"),
        ({"measure": "orientation", "to": "a"}, "`to` has no effect"),
        ({"measure": "orientation", "layer": 3}, "layer 3, and a has 2"),
        ({"measure": "representation", "corruption": {"noise": 0.1}}, "corruption belongs to an accuracy"),
        ({"measure": "absent.py:f"}, "does not exist"),
        ({"measure": lambda features, lables: 0}, "did you mean 'labels'"),
        ({"measure": lambda features, other: 0}, "if its evaluation has `to`"),
        ({"corruption": {"fog": [1]}}, "unknown key 'fog'"),
        ({"attack": {"pgd": 8}}, "less than or equal to 1"),
        ({"readout": "knn", "attack": {"pgd": 0.1}}, "needs a gradient"),
    ],
)
def test_an_impossible_measure_is_refused_before_anything_runs(evaluation, message, run):
    with pytest.raises(hpca_mode.HpcaError, match=message):
        run({"x": evaluation}, only="a")
    assert not Path("out").exists()


@pytest.mark.plots
def test_the_plots_name_the_controls_and_the_classes(run):
    conditions = {"a": {"rule": "hpca"}, "bound": TWO["bound"] | {"hebbian.order": "by-class"}}
    run(DESIGN | {"map": {"measure": "tsne"}, "way": {"readout": "ridge", "at": [0.5, 1]}}, conditions)
    wanted = {
        "evaluation-code": ["matched control", "shuffled control", "effective rank"],
        "distribution-orientation": ["macaque V1", "matched control"],
        "evaluation-noisy": ["blur", "matched control"],
        "evaluation-attacked": ["PGD"],
        "evaluation-way": ["images seen"],
        "evaluation-map": ["diagonal", "a, matched control"],
        "own-loss": ["images seen", "shuffled control"],
        "class-turns": ["diagonal"],
    }
    for name, words in wanted.items():
        assert all(word in Path(f"out/report/plots/{name}.svg").read_text() for word in words), name
