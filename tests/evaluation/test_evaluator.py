"""The accuracies that a study's `evaluate` asks for, through whole runs."""

from pathlib import Path

import pytest

import hpca_mode
from tests.helpers.evaluation_studies import ONE_RULE, TINY_RUN_OPTIONS, read_record, run_study
from tests.helpers.samples import save_npz, stripes, written

EVERY_READOUT = {
    "depth": {"readout": "ridge", "layer": [1, 2]},
    "few": {"labels_per_class": [2, 20]},
    "near": {"readout": "knn"},
    "perturbed": {"readout": "perturbation", "layer": 1},
    "transfer": {"readout": "ridge", "data": "grey.npz"},
}


@pytest.fixture
def grey_npz():
    """Other data, of another size and colour mode, with 20 test images."""
    x_train, y_train = stripes(30, side=17, channels=1)
    x_test, y_test = stripes(20, side=17, channels=1)
    save_npz("grey.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)


def accuracies(table, condition, evaluation):
    return table[(table.condition == condition) & (table.evaluation == evaluation)].accuracy.tolist()


@pytest.mark.medium
def test_a_rule_and_its_control_learn_once_each_and_get_every_measurement(npz, grey_npz, learnings):
    table = run_study(npz, EVERY_READOUT)
    assert len(learnings) == 2
    assert table.groupby("condition").size().to_dict() == {"a": 8, "a-matched": 8}
    assert len(Path("out/runs.csv").read_text().splitlines()) == 3
    assert "few" in Path("out/report/evaluations.csv").read_text()


@pytest.mark.medium
def test_each_listed_layer_is_read(npz):
    table = run_study(npz, {"depth": EVERY_READOUT["depth"]}, only="a").query("evaluation == 'depth'")
    assert table.layer.tolist() == [1, 2]
    assert table.accuracy.min() > 70


@pytest.mark.medium
def test_the_protocol_readout_with_all_the_labels_repeats_the_conditions_own_accuracy(npz):
    table = run_study(npz, {"few": {"labels_per_class": [2, 20]}}, only="a")
    assert accuracies(table, "a", "few")[1:] == accuracies(table, "a", "protocol")


@pytest.mark.medium
def test_other_data_is_scored_on_its_own_test_images_and_recorded_without_its_path(npz, grey_npz, tmp_path):
    study = written("study.yaml", "{conditions: {a: {rule: hpca}}, evaluate: {x: {readout: ridge, data: grey.npz}}}")
    row = hpca_mode.run(study, data=npz, only="a", **TINY_RUN_OPTIONS).query("evaluation == 'x'")
    assert row.dataset.item() == "grey"
    assert row.accuracy.item() % 5 == 0  # Each of the 20 images is 5%.
    for path in Path("out").rglob("*.json"):
        assert str(tmp_path) not in path.read_text()


@pytest.mark.medium
@pytest.mark.parametrize(("keep_models", "expected_trainings"), [(True, 0), (False, 2)])
def test_an_evaluation_added_later_gives_the_same_results(keep_models, expected_trainings, npz, grey_npz, learnings):
    at_once = run_study(npz, EVERY_READOUT, out="at-once")
    assert len(run_study(npz, {}, keep_models=keep_models)) == 2
    learnings.clear()
    added_later = run_study(npz, EVERY_READOUT)
    assert len(learnings) == expected_trainings
    assert sorted(added_later.fillna(0).values.tolist()) == sorted(at_once.fillna(0).values.tolist())


@pytest.mark.medium
@pytest.mark.parametrize(
    "condition", [{"rule": "hpca"}, {"rule": "hpca-sparse", "patches.steps": 6, "hebbian.batch_size": 32}]
)
def test_snapshots_run_from_the_untrained_control_to_the_result_and_do_not_affect_it(condition, npz):
    table = run_study(npz, {"way": {"at": [0, 0.3, 1]}}, {"a": condition}, only=["a", "a-none"])
    at_start, _, at_end = accuracies(table, "a", "way")
    assert [at_start] == accuracies(table, "a-none", "protocol")
    assert [at_end] == accuracies(table, "a", "protocol")
    run_study(npz, {}, {"a": condition}, only="a", out="plain")
    assert read_record("a").curves == read_record("a", "plain").curves


@pytest.mark.parametrize(
    ("evaluation", "message"),
    [
        ({"layer": 3}, "layer 3, .*a has .*2"),
        ({"labels_per_class": 21}, "'rows' of stripes has .*20"),
        ({"data": "absent.npz"}, "does not exist"),
        ({"readout": "knn", "neighbours": 0}, "neighbours"),
    ],
)
def test_an_impossible_evaluation_raises_an_error_before_anything_runs(evaluation, message, npz):
    with pytest.raises(hpca_mode.HpcaError, match=message):
        run_study(npz, {"x": evaluation})
    assert not Path("out").exists()


@pytest.mark.medium
def test_an_evaluations_name_cannot_be_reused_for_another_readout(npz):
    run_study(npz, {"x": {"readout": "knn"}}, only="a")
    with pytest.raises(hpca_mode.HpcaError, match=r"evaluation x .*readout"):
        run_study(npz, {"x": {"readout": "ridge"}}, only="a")


@pytest.mark.medium
def test_a_verdict_places_a_rule_between_the_best_control_and_backprop(npz):
    table = run_study(npz, {}, ONE_RULE | {"bound": {"rule": "backprop"}})
    accuracy = table.set_index("condition").accuracy
    floor = max(accuracy["a-matched"], accuracy["bound-matched"])
    expected_share = (accuracy["a"] - floor) / (accuracy["bound"] - floor)
    assert accuracy["bound"] > 90
    assert table.attrs["verdicts"][0]["share_of_bound"] == pytest.approx(expected_share)
