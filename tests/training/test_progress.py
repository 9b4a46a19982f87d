"""The order of the classes, and what a trial notes while it learns: its cost, its curves and each class's recall."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

import hpca_mode
from hpca_mode import fastpaths as kernels
from hpca_mode.data.dataset import UNLABELLED
from hpca_mode.fastpaths.products import sparse_product
from hpca_mode.learners.batches import Stage
from hpca_mode.report import formatting
from hpca_mode.runs.folder import RunFolder
from hpca_mode.support.seeding import stream
from hpca_mode.training import checkpoint
from hpca_mode.training.callbacks import ClassRecallProbe, CostCounter
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.flop_counter import FlopCounter
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer
from tests.helpers.samples import TINY, layered, split, tiny


def batches_of(order, images=60, **changes):
    settings = layered({"kind": "conv", "channels": 2}, rule="forward-forward", hebbian__order=order, **changes)
    return Trainer(settings, split(images, side=4), 0, Runtime()).batches


@given(
    st.integers(1, 4), st.integers(1, 25), st.booleans(), st.sampled_from([None, 31]), st.sampled_from(["none", "flip"])
)
def test_classes_come_in_turn_with_the_very_images_of_the_shuffled_order(epochs, size, drop, count, augmentation):
    seen = {}
    for order in ("shuffled", "by-class"):
        batches = batches_of(
            order, hebbian__batch_size=size, hebbian__drop_last=drop, hebbian__count=count, augmentation=augmentation
        )
        every = [batch for epoch in range(epochs) for batch in batches.of_images(Stage(range(1), epoch, epochs), None)]
        assert len(every) == epochs * batches.in_an_epoch
        seen[order] = torch.cat([one.labels for one in every]), torch.cat([one.views[0] for one in every])
    turns = seen["shuffled"][0].argsort(stable=True)
    assert all(ours.equal(theirs[turns]) for ours, theirs in zip(seen["by-class"], seen["shuffled"], strict=True))


def test_sampled_patches_come_class_by_class_for_each_classs_share_of_the_steps():
    labels = torch.tensor([2, 0, 2, 1] * 5)
    drawn = batches_of("by-class").of_samples(labels, 8, stream(0))
    assert [labels[places].unique().item() for places in drawn] == [0, 0, 1, 1, 2, 2, 2, 2]


def test_an_order_by_class_needs_labels():
    images = split(9)
    images.labels[0] = UNLABELLED
    with pytest.raises(hpca_mode.HpcaError, match=r"hebbian\.images=labelled"):
        Trainer(tiny("softhebb", hebbian__order="by-class"), images, 0, Runtime())
    with pytest.raises(hpca_mode.HpcaError, match="two or more classes"):
        hpca_mode.HebbianFeatures(settings={"network.channels": [4], "hebbian.order": "by-class"}).fit(images.images)


class Forgetful(hpca_mode.Learner):
    """Its one feature tells the class of its last image from the others. Each class of `levels` has its own grey."""

    supervised = True

    def build(self, shape, classes):
        self.register_buffer("last", torch.full((1, 1), 9.0))
        self.steps = 0

    def features(self, images):
        return [((images.mean((1, 2, 3))[:, None] - self.last).abs() < 0.1).float()]

    def learn(self, views, labels):
        self.last.fill_(views[0][-1].mean())
        self.steps += 1
        return {"step": self.steps, "label": labels.float().mean(), "wild": float("inf")}


def levels():
    labels = np.arange(90) % 3
    images = (60 + 60 * labels[:, None, None] + np.random.RandomState(0).randint(-30, 30, (90, 6, 6))).astype(np.uint8)
    return {"x_train": images[:60], "y_train": labels[:60], "x_test": images[60:], "y_test": labels[60:]}


def run(conditions, data, **options):
    return hpca_mode.run(
        {"conditions": conditions}, **{"data": data, "seeds": 1, "out": "out", "backend": "builtin"} | options
    )


def record(name):
    return RunFolder(Path("out")).record(name, 0)


def test_a_learner_that_keeps_only_its_last_class_is_seen_to_forget():
    condition = {"learner": Forgetful, "hebbian.order": "by-class", "hebbian.epochs": 2, "readout.epochs": 1}
    table = run({"a": condition}, levels(), seeds=2)
    assert set(table.condition) == {"a", "a-matched", "a-blind", "a-shuffled"}
    assert [label for label, _ in record("a").by_class] == [0, 1, 2]
    for label, recalls in record("a").by_class:
        assert recalls[label] == 100 and sum(recalls) == 200
    curves = record("a").learning
    assert curves["step"] == [(10 * step, step) for step in range(1, 13)] and curves["wild"][0] == (10, None)
    assert [label for _, label in curves["label"]] == [0] * 4 + [1] * 4 + [2] * 4
    assert 0 < record("a-shuffled").learning["label"][0][1] < 2 and not record("a-matched").learning
    means, (row,) = table.groupby("condition").accuracy.mean(), pd.read_csv("out/report/order.csv").itertuples()
    assert (row.shuffled, row.vs_shuffled) == ("a-shuffled", pytest.approx(means["a"] - means["a-shuffled"]))
    assert len(pd.read_csv("out/report/class-turns.csv")) == 9


@pytest.mark.parametrize("rule", ["hpca", "hpca-sparse"])
def test_the_shuffled_control_is_the_condition_in_shuffled_order_and_gives_way_to_one(rule, npz):
    budget = TINY["patches" if rule == "hpca-sparse" else "conv"]
    conditions = {"a": {"rule": rule, "hebbian.order": "by-class"}}
    run(conditions, npz, set=budget)
    control, turned = record("a-shuffled"), record("a")
    assert control.weight_change != turned.weight_change and len(turned.by_class) == 3
    assert sum(turned.by_class[-1][1]) / 3 == pytest.approx(turned.ridge.balanced_accuracy, abs=0.01)
    table = run(conditions | {"plain": {"rule": rule}}, npz, set=budget, out="both")
    assert "a-shuffled" not in set(table.condition)
    assert RunFolder(Path("both")).record("plain", 0).weight_change == control.weight_change
    assert pd.read_csv("both/report/order.csv").shuffled.tolist() == ["plain"]


class Dense(hpca_mode.Learner):
    returns: str = "loss"

    def build(self, shape, classes):
        self.layer = nn.Linear(shape[0] * shape[1] * shape[2], 50)

    def features(self, images):
        return [self.layer(images.flatten(1))]

    def learn(self, views, labels):
        scratch = torch.zeros(2**20)
        del scratch
        scratch = torch.zeros(2**20)[:5].add_(1)
        responses = self.features(views[0])[0]
        responses.square().mean().backward()
        return scratch.sum() if self.returns == "loss" else {"responses": responses}


def test_a_learners_cost_is_what_its_products_and_tensors_come_to(npz):
    run({"a": {"learner": Dense, "hebbian.epochs": 3, "hebbian.batch_size": 25, "readout.epochs": 1}}, npz)
    counts, forward = record("a").counts, 2 * 432 * 50
    assert (counts["feature_parameters"], counts["image_operations"]) == (433 * 50, forward)
    assert (counts["images_seen"], counts["learning_operations"]) == (180, 180 * 2 * forward)
    # The weights and their gradient, and one of the two scratch tensors.
    assert counts["peak_bytes"] == pytest.approx(4 * (2 * 433 * 50 + 2**20), rel=0.03)
    assert record("a").learning["loss"][:4] == [(20, 5), (40, 5), (60, 5), (80, 5)]
    costs = pd.read_csv("out/report/cost.csv", index_col="condition")
    assert costs.loc["a-matched", ["image_operations", "learning_operations"]].tolist() == [forward, 0]


def test_a_rules_cost_counts_the_frozen_layers_below_it(npz):
    def hebb(patches, activity, weight):
        return activity.T @ patches

    run({"a": {"rule": hebb, "layers": [{"kind": "conv", "channels": 4}] * 2, "readout.epochs": 1}}, npz, only="a")
    first, second = (2 * 144 * 4 * 9 * inputs for inputs in (3, 4))
    assert record("a").counts["image_operations"] == first + second
    assert record("a").counts["learning_operations"] == 60 * (2 * first + first + 2 * second)


def test_products_that_torchs_own_counter_misses():
    left, right = torch.ones(3, 4), torch.ones(4, 5)
    with FlopCounter() as tally:
        torch.zeros(3, 5).addmm_(left, right)
        left @ right[:, 0]
        sparse_product(torch.eye(3, 4), right)
    assert tally.executed_operations == 2 * (60 + 12 + 15)
    assert tally.operations == 2 * (60 + 12 + 60)


#: Each takes a fast path whose multiplications are not those of the plain path: (study, condition, settings, path).
FAST_PATHS = [
    ("softhebb", "softhebb", TINY["conv"] | {"network.channels": "[16,8]"}, "winograd"),
    ("modular", "modular-bcm", TINY["conv"], "convolution"),  # Its lateral filter is fused into the kernel.
    ("local", "lc", TINY["local"] | {"local.units": 100}, "population"),  # Its places differ in their numbers of units.
    ("beyond", "hpca-sparse", TINY["patches"] | {"network.channels": "[48]"}, "sparse-products"),
    ("beyond", "hpca-sparse", TINY["patches"] | {"network.channels": "[32]"}, "sparse-products"),  # Plainly, by ZᵀZ.
]


def trial_of(study, name, settings, data, out):
    hpca_mode.run(study, data=data, only=name, set=settings, seeds=1, out=out, backend="builtin", allow_flips=True)
    return RunFolder(Path(out)).record(name, 0)


@pytest.mark.parametrize(("study", "name", "settings", "fast_path"), FAST_PATHS)
def test_the_operations_are_the_same_without_the_fast_paths(study, name, settings, fast_path, npz, monkeypatch):
    monkeypatch.setenv("HPCA_PLAIN", "0")
    fast = trial_of(study, name, settings, npz, "fast")
    assert fast_path in kernels.taken
    monkeypatch.setenv("HPCA_PLAIN", "1")
    plain = trial_of(study, name, settings, npz, "plain")
    assert fast.counts["image_operations"] == plain.counts["image_operations"]
    assert fast.counts["learning_operations"] == plain.counts["learning_operations"]


def test_the_counts_are_the_same_on_more_threads(npz):
    study, name, settings, _ = FAST_PATHS[0]
    on_one = trial_of(study, name, settings, npz, "one")
    torch.set_num_threads(3)
    try:
        on_three = trial_of(study, name, settings, npz, "three")
    finally:
        torch.set_num_threads(1)
    assert on_three.counts == on_one.counts


def test_what_a_learner_returns_must_be_numbers(npz):
    with pytest.raises(hpca_mode.HpcaError, match="its responses is a Tensor"):
        run({"a": {"learner": {"name": Dense, "returns": "all"}}}, npz, only="a")


@pytest.mark.parametrize(
    ("rule", "names"),
    [("forward-forward", ["loss of layer 1", "loss of layer 2"]), ("backprop", ["loss"]), ("hpca", [])],
)
def test_a_rules_own_loss_is_kept_against_the_images_seen(rule, names, npz):
    run({"a": {"rule": rule, "hebbian.epochs": 20, "hebbian.batch_size": 10}}, npz, only="a", set=TINY["conv"])
    curves = record("a").learning
    assert list(curves) == names
    for number, curve in enumerate(curves.values(), 1):
        assert len(curve) == 40 and curve[-1][0] == 1200 * number and curve[-1][1] < curve[0][1]


@pytest.mark.parametrize("name", ["softhebb-hpca", "modular-bcm", "hpca-sparse", "lc"])
def test_counting_and_probing_change_no_weight_and_a_checkpoint_keeps_the_progress(name, monkeypatch, tmp_path):
    def trainer():
        return Trainer(tiny(name, hebbian__order="by-class"), split(60), 0, Runtime())

    callbacks = [CostCounter(), ClassRecallProbe(lambda encoder: [float(encoder.embed(split(2).images).sum())])]
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)
    plain, watched, kept = trainer(), trainer(), Checkpoint(tmp_path / "kept")
    plain.run()
    progress, resumed = watched.run(kept, None, callbacks).history, trainer().run(kept, None, callbacks).history
    torch.testing.assert_close(*(one.encoder.learner.model_state() for one in (plain, watched)), rtol=0, atol=0)
    assert progress.operations == resumed.operations > 0 and progress.by_class == list(map(tuple, resumed.by_class))


@pytest.mark.parametrize(
    ("value", "text"), [(0, "0 B"), (999, "999 B"), (999_600, "1 MB"), (12_345_678_901, "12.3 GB")]
)
def test_amounts(value, text):
    assert formatting.amount(value, "B") == text
