"""Class-incremental training: each class's recall after each phase, and the control in shuffled order."""

import numpy as np
import pandas as pd
import pytest
import torch

import hpca_mode
from tests.helpers.samples import TINY
from tests.helpers.trials import read_record, run_conditions

pytestmark = pytest.mark.medium


class Forgetful(hpca_mode.Learner):
    """Its one feature says whether an image is as bright as the last one that it learned from."""

    supervised = True

    def build(self, shape, classes):
        self.register_buffer("last_brightness", torch.full((1, 1), 9.0))

    def features(self, images):
        brightness = images.mean((1, 2, 3))[:, None]
        return [((brightness - self.last_brightness).abs() < 0.1).float()]

    def learn(self, views, labels):
        self.last_brightness.fill_(views[0][-1].mean())
        return {"label": labels.float().mean()}


def run_forgetful(**options):
    """Train `Forgetful` class by class, on three classes that each have their own shade of grey."""
    labels = np.arange(90) % 3
    noise = np.random.RandomState(0).randint(-30, 30, (90, 6, 6))
    images = (60 + 60 * labels[:, None, None] + noise).astype(np.uint8)
    data = {"x_train": images[:60], "y_train": labels[:60], "x_test": images[60:], "y_test": labels[60:]}
    condition = {"learner": Forgetful, "hebbian.order": "by-class", "hebbian.epochs": 2, "readout.epochs": 1}
    return run_conditions({"a": condition}, data, **options)


def test_a_learner_that_keeps_only_its_last_class_is_seen_to_forget():
    run_forgetful(only="a")
    by_class = read_record("a").by_class
    assert [label for label, _ in by_class] == [0, 1, 2]
    for label, recalls in by_class:
        assert recalls[label] == 100
        assert sum(recalls) == 200  # It cannot tell the other two classes apart.


def test_the_learner_sees_the_classes_in_order_and_its_shuffled_control_sees_them_mixed():
    run_forgetful(only=["a", "a-shuffled"])
    assert [mean_label for _, mean_label in read_record("a").learning["label"]] == [0] * 4 + [1] * 4 + [2] * 4
    _, first_mean_label = read_record("a-shuffled").learning["label"][0]
    assert 0 < first_mean_label < 2


def test_the_report_compares_the_two_orders_and_lists_the_recalls():
    table = run_forgetful(seeds=2)
    accuracy = table.groupby("condition").accuracy.mean()
    (row,) = pd.read_csv("out/report/order.csv").itertuples()

    assert set(table.condition) == {"a", "a-matched", "a-blind", "a-shuffled"}
    assert row.shuffled == "a-shuffled"
    assert row.vs_shuffled == pytest.approx(accuracy["a"] - accuracy["a-shuffled"])
    assert len(pd.read_csv("out/report/class-turns.csv")) == 3 * 3


RULES_AND_BUDGETS = pytest.mark.parametrize(
    ("rule", "budget"), [("hpca", TINY["conv"]), ("hpca-sparse", TINY["patches"])]
)


@RULES_AND_BUDGETS
def test_the_last_recalls_are_those_of_the_finished_network(rule, budget, npz):
    run_conditions({"a": {"rule": rule, "hebbian.order": "by-class"}}, npz, set=budget, only="a")
    record = read_record("a")
    _, last_recalls = record.by_class[-1]
    assert len(record.by_class) == 3
    assert np.mean(last_recalls) == pytest.approx(record.ridge.balanced_accuracy, abs=0.01)


@RULES_AND_BUDGETS
def test_a_condition_in_shuffled_order_equals_the_shuffled_control_and_replaces_it(rule, budget, npz):
    conditions = {"a": {"rule": rule, "hebbian.order": "by-class"}}
    run_conditions(conditions, npz, set=budget, only=["a", "a-shuffled"])
    table = run_conditions(conditions | {"plain": {"rule": rule}}, npz, set=budget, out="both")

    control = read_record("a-shuffled")
    assert control.weight_change != read_record("a").weight_change
    assert control.weight_change == read_record("plain", "both").weight_change
    assert "a-shuffled" not in set(table.condition)
    assert pd.read_csv("both/report/order.csv").shuffled.tolist() == ["plain"]
