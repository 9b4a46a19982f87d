"""`evaluate:`, and the readouts."""

import re
from dataclasses import replace
from pathlib import Path

import numpy as np
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.linear_model import Ridge
from sklearn.model_selection import LeaveOneGroupOut, LeaveOneOut, cross_val_predict
from sklearn.neighbors import KNeighborsClassifier
from sklearn.utils import compute_sample_weight

import hpca_mode
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.features import FeatureStores, InMemory
from hpca_mode.evaluation.readouts.knn import nearest
from hpca_mode.evaluation.readouts.perturbation import perturbation
from hpca_mode.evaluation.readouts.probe_data import ProbeData
from hpca_mode.evaluation.readouts.ridge import PENALTIES, ridge
from tests.helpers.samples import CPU, TINY, randn, save_npz, stripes, written


def problem(count, width, scale=1, scored=40):
    labels = torch.arange(count + scored) % 3
    rows = (randn(count + scored, width) + 0.8 * randn(3, width, seed=1)[labels]).float() * scale
    stores = InMemory(count, width, torch.float32, CPU), InMemory(scored, width, torch.float32, CPU)
    for store, part in zip(stores, rows.split([count, scored]), strict=True):
        store.append(part)
    standard = ((rows - rows[:count].mean(0)) / rows[:count].std(0, correction=0)).numpy()
    return (
        ProbeData(stores[0], labels[:count], stores[1], scored, 3, 0, torch.arange(count)),
        standard[:count],
        standard[count:],
        labels[count:],
    )


@pytest.mark.parametrize("balanced", [False, True])
@pytest.mark.parametrize(("count", "width"), [(3, 5), (30, 4), (30, 80), (1100, 6), (1030, 1100), (1500, 300)])
def test_ridge_is_scikit_learns(count, width, balanced):
    ours, train, scored, _ = problem(count, width, scored=200)
    ours.labels = torch.where(torch.arange(count) % 10 < 5, ours.labels, 0)
    predicted, penalty = ridge(ours, balanced)
    weights = compute_sample_weight("balanced", ours.labels.numpy()) if balanced else None
    wanted = Ridge(penalty * count).fit(train, np.eye(3)[ours.labels], weights).predict(scored).argmax(1)
    assert (predicted.numpy() != wanted).sum() <= 1


def test_with_few_labels_the_penalty_has_the_least_leave_one_out_error():
    ours, train, *_ = problem(60, 40)
    ours.labels[:20] = 0
    weights, targets = compute_sample_weight("balanced", ours.labels.numpy()), np.eye(3)[ours.labels]

    def error(penalty):
        guesses = cross_val_predict(
            Ridge(60 * penalty), train, targets, cv=LeaveOneOut(), params={"sample_weight": weights}
        )
        return weights @ np.square(guesses - targets).sum(1)

    assert ridge(ours, balanced=True).penalty == pytest.approx(min(np.logspace(-1.5, 1.5, 7), key=error))


@pytest.mark.parametrize("count", [300, 1500])
def test_ridge_penalises_noise_more_than_signal_and_copies_do_not_fool_it(count):
    signal, noise, twice = (problem(count, 200)[0] for _ in range(3))
    noise.labels = noise.labels[torch.randperm(count, generator=torch.Generator().manual_seed(0))]
    assert ridge(noise).penalty >= 10 * ridge(signal).penalty
    twice.train.table = noise.train.table.repeat(2, 1)
    twice.labels, twice.groups = noise.labels.repeat(2), noise.groups.repeat(2)
    assert ridge(twice).penalty == ridge(noise).penalty


@pytest.mark.parametrize("count", [300, 1500])
def test_balanced_ridge_finds_a_rare_class_at_any_scale(count):
    found = []
    for scale in (1, 1e-12, 1e12):
        ours, *_, labels = problem(count, 3, scale, scored=300)
        ours.labels = ((ours.labels == 0) & (torch.arange(count) < count / 4)).long()
        found.append(ridge(ours, balanced=True).predictions)
    assert found[0].equal(found[1]) and found[0].equal(found[2])
    assert found[0][labels == 0].float().mean() > 0.5 and ridge(ours).predictions.sum() < 5


@pytest.mark.parametrize("count", [30, 1100])
def test_ridge_takes_features_that_never_vary(count):
    assert len(ridge(problem(count, 20, scale=0)[0], balanced=True).predictions.unique()) == 1


@given(st.integers(1, 30), st.sampled_from([20, 1100]))
def test_knn_is_scikit_learns(neighbours, count):
    ours, train, scored, _ = problem(count, 4)
    theirs = KNeighborsClassifier(min(neighbours, count), metric="cosine", weights=lambda d: np.exp(-d / 0.07))
    assert ours.predict(nearest(ours, neighbours)).tolist() == theirs.fit(train, ours.labels).predict(scored).tolist()


@pytest.mark.parametrize("scale", [1, 1e-4, 1e4])
def test_every_probe_learns_at_any_scale_and_perturbation_takes_no_gradient(scale):
    ours, *_, labels = problem(90, 30, scale)
    with torch.inference_mode():
        found = ridge(ours)[0], *map(ours.predict, (nearest(ours, 5), perturbation(ours, ReadoutSettings(epochs=20))))
    assert all((predicted == labels).float().mean() > 0.95 for predicted in found)


@pytest.fixture
def run(npz):
    def run(evaluate, conditions="{a: {rule: hpca}}", **options):
        study = written("s.yaml", f"conditions: {conditions}\nevaluate: {evaluate}")
        return hpca_mode.run(
            study, **{"data": npz, "seeds": 1, "out": "out", "set": TINY["conv"], "backend": "builtin"} | options
        )

    return run


EVERY = """{depth: {readout: ridge, layer: [1, 2]}, few: {labels_per_class: [2, 20]}, near: {readout: knn},
  wp: {readout: perturbation, layer: 1}, away: {readout: ridge, data: grey.npz}}"""


def save_grey():
    (train, labels), (test, test_labels) = (stripes(count, side=17, channels=1) for count in (30, 20))
    save_npz("grey.npz", x_train=train, y_train=labels, x_test=test, y_test=test_labels)


def test_it_learns_once_and_measures_rule_and_control_alike(run, learnings, tmp_path):
    save_grey()
    table = run(EVERY).set_index(["condition", "evaluation"]).sort_index()
    assert len(learnings) == 2 and len(table.loc["a"]) == len(table.loc["a-matched"]) == 8
    assert table.loc[("a", "depth")].layer.tolist() == [1, 2] and table.loc[("a", "depth")].accuracy.min() > 70
    # All 20 labels of each class are the protocol itself.
    assert table.loc[("a", "few")].accuracy.iloc[1] == table.loc[[("a", "protocol")]].accuracy.item()
    assert table.loc[[("a", "away")]].dataset.item() == "grey" and table.loc[[("a", "away")]].accuracy.item() % 5 == 0
    assert not any(str(tmp_path) in path.read_text() for path in Path("out").rglob("*.json"))
    assert (
        len(Path("out/runs.csv").read_text().splitlines()) == 3
        and "few" in Path("out/report/evaluations.csv").read_text()
    )


@pytest.mark.parametrize("keep_models", [True, False])
def test_an_evaluation_added_later_gives_the_same_and_learns_nothing_if_models_were_kept(keep_models, run, learnings):
    save_grey()
    wanted, before = run(EVERY, out="at-once"), run("{}", keep_models=keep_models)
    learnings.clear()
    found = run(EVERY)
    assert len(learnings) == 2 * (not keep_models) and len(before) == 2
    assert sorted(found.fillna(0).values.tolist()) == sorted(wanted.fillna(0).values.tolist())


@pytest.mark.parametrize("rule", ["hpca", "hpca-sparse, patches.steps: 6, hebbian.batch_size: 32"])
def test_points_along_the_way_run_from_the_control_to_the_result_and_change_nothing(rule, run):
    conditions = f"{{a: {{rule: {rule}}}}}"
    table = run("{way: {at: [0, 0.3, 1]}}", conditions, only=["a", "a-none"])
    way, final = (
        table.query(f"evaluation == '{name}' and condition == 'a'").accuracy.tolist() for name in ("way", "protocol")
    )
    assert way[0] == table.query("condition == 'a-none'").accuracy.iloc[0] and way[2:] == final
    run("{}", conditions, only=["a"], out="plain")
    curves = (re.search('"curves".*?}', Path(out, "trials/a.seed0.json").read_text())[0] for out in ("out", "plain"))
    assert len(set(curves)) == 1


def test_more_evaluations_take_no_more_passes_or_stores(run, monkeypatch):
    made, compute = [], FeatureStores.compute
    monkeypatch.setattr(
        FeatureStores, "compute", lambda self, *more: made.append(more[1].count) or compute(self, *more)
    )
    run("{a: {readout: ridge, layer: [1, 2]}, b: {readout: knn, layer: [1, 2]}, c: {layer: 1}}", only="a")
    assert made == [60, 30]


@pytest.mark.parametrize(
    ("evaluate", "message"),
    [
        ("{x: {layer: 3}}", "layer 3, and a has 2"),
        ("{x: {labels_per_class: 21}}", "'rows' of stripes has 20"),
        ("{x: {data: absent.npz}}", "does not exist"),
        ("{x: {readout: knn, neighbours: 0}}", "neighbours"),
    ],
)
def test_an_impossible_evaluation_is_refused_before_anything_runs(evaluate, message, run):
    with pytest.raises(hpca_mode.HpcaError, match=message):
        run(evaluate)
    assert not Path("out").exists()


def test_an_evaluations_name_keeps_its_meaning(run):
    run("{x: {readout: knn}}", only="a")
    with pytest.raises(hpca_mode.HpcaError, match="evaluation x with another readout"):
        run("{x: {readout: ridge}}", only="a")


def test_the_report_places_a_rule_between_its_control_and_backprop(run):
    table = run("{}", "{a: {rule: hpca}, bound: {rule: backprop}}")
    a, bound, *controls = table.set_index("condition").accuracy[["a", "bound", "a-matched", "bound-matched"]]
    control = max(controls)
    assert bound > 90 and table.attrs["verdicts"][0]["share_of_bound"] == pytest.approx(
        (a - control) / (bound - control)
    )


def of_subjects(count, width, signal):
    """Each subject has a class and a look of its own, and one to five images."""
    subjects = torch.arange(count).repeat_interleave(1 + torch.arange(count) % 5)
    labels = subjects % 3
    rows = randn(count, width)[subjects] + 0.3 * randn(len(subjects), width, seed=1)
    store = InMemory(len(rows), width, torch.float32, CPU)
    store.append((rows + signal * randn(3, width, seed=2)[labels]).float())
    return ProbeData(store, labels, store, len(rows), 3, 0, torch.arange(len(rows)), subjects)


@pytest.mark.parametrize("signal", [0.3, 1])
def test_ridges_penalty_is_the_best_for_subjects_that_are_left_out(signal):
    task = of_subjects(20, 30, signal)
    rows, targets, subjects = task.take(task.items).numpy(), np.eye(3)[task.labels], task.clusters.numpy()

    def error(penalty):
        model = Ridge(alpha=penalty * len(rows))
        found = cross_val_predict(model, rows.astype(float), targets, groups=subjects, cv=LeaveOneGroupOut())
        return np.square(found - targets).sum()

    assert ridge(task).penalty == min(PENALTIES.tolist(), key=error)


@pytest.mark.parametrize("exact", [0, 1024])
def test_ridge_is_not_rewarded_for_recognising_subjects(exact, monkeypatch):
    monkeypatch.setattr("hpca_mode.evaluation.readouts.ridge.EXACT", exact)
    task = of_subjects(60, 100, signal=0)
    assert ridge(task).penalty >= 10 * ridge(replace(task, clusters=None)).penalty
