"""The invariants of docs/verdicts.md, bit for bit, over a zoo of modules. A plain Python loop is the reference."""

from copy import deepcopy
from unittest import mock

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode.learners.learner import Trial
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.seeding import seed_global_generators
from hpca_mode.training.callbacks import CostCounter
from hpca_mode.training.checkpoint import FORMAT, Checkpoint
from hpca_mode.training.feature_check import check_features
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer
from tests.helpers.learner_runs import EXACTLY, make_settings
from tests.helpers.samples import CPU, split
from tests.helpers.zoo import SHAPE, ZOO

TRAIN = split(21, side=SHAPE[1])
IMAGES = torch.rand(5, *SHAPE, generator=torch.Generator().manual_seed(0))
CONTROLS = ("none", "matched", "blind")
TRIAL_OPTIONS = st.fixed_dictionaries(
    {"seed": st.integers(0, 999), "batch_size": st.sampled_from([7, 9, 21]), "epochs": st.integers(1, 2)}
)

for_every_module = pytest.mark.parametrize("name", ZOO)


def make_trainer(name, update="own", control=None, seed=0, batch_size=7, epochs=2):
    registry = Registry()
    learner = {"name": registry.register(ZOO[name]), "update": update}
    values = {"learner": learner, "hebbian.batch_size": batch_size, "hebbian.epochs": epochs}
    return Trainer(make_settings(values, registry).as_control(control), TRAIN, seed, Runtime(registry=registry))


def train(name, update, control=None, lengths=None, **options):
    """Return the trained encoder. Only the matched control uses `lengths`."""
    trainer = make_trainer(name, update, control, **options)
    trainer.run(matched_lengths=lengths if control == "matched" else None)
    check_features(trainer.encoder, trainer.batches.loader)
    return trainer.encoder


def extract(encoder):
    return encoder.make_extractor()(IMAGES)


def test_the_zoo_has_found_its_classes():
    """With an empty zoo, the other tests would all be skipped."""
    assert len(ZOO) >= 20


@pytest.mark.medium
@for_every_module
@settings(max_examples=3)
@given(options=TRIAL_OPTIONS)
def test_a_learner_that_changes_no_synapse_ties_with_all_three_controls(name, options):
    trained = train(name, "nothing", **options)
    for control in CONTROLS:
        controlled = train(name, "nothing", control, trained.learner.unit_lengths(), **options)
        assert_close(extract(controlled), extract(trained), **EXACTLY)


@pytest.mark.medium
@for_every_module
@settings(max_examples=3)
@given(options=TRIAL_OPTIONS)
def test_changes_that_ignore_the_data_tie_with_the_blind_control(name, options):
    trained = train(name, update="blind", **options)
    controlled = train(name, update="blind", control="blind", **options)
    assert_close(extract(controlled), extract(trained), **EXACTLY)


@pytest.mark.medium
@for_every_module
def test_real_learning_ties_with_no_control(name):
    """Otherwise the ties above could come from controls that simply learn too."""
    trained = train(name, "own")
    for control in CONTROLS:
        controlled = train(name, "own", control, trained.learner.unit_lengths())
        assert not torch.equal(extract(controlled), extract(trained)), control


def train_in_plain_loop(name, batches, stages, seed):
    """Train as a user would, given the same batches and the same seeds of the global generators."""
    with seed_global_generators(seed, "start", device=CPU):
        module = ZOO[name]()
        module.trial = Trial(seed=seed, steps=len(stages) * batches.batches_per_epoch)
        module.build(SHAPE, 3)
    if name == "FrozenInTrain":
        module.train()
    if name == "LazyLayers":  # Torch asks for a first forward pass before a lazy module is trained.
        with seed_global_generators(seed, "first pass", device=CPU):
            module.eval().features(torch.rand(2, *SHAPE))
        module.train()
    for stage in stages:
        with seed_global_generators(seed, "rule", 0, stage.epoch, device=CPU):
            for batch in batches.image_batches(stage):
                module.learn([view.contiguous().clone() for view in batch.views], batch.labels)
    return module


@pytest.mark.medium
@for_every_module
@settings(max_examples=3)
@given(options=TRIAL_OPTIONS)
def test_a_learner_ends_with_the_weights_of_a_plain_loop(name, options):
    trainer = make_trainer(name, **options)
    trainer.run(callbacks=[CostCounter()])
    actual = trainer.encoder.learner.module
    expected = train_in_plain_loop(name, trainer.batches, trainer.stages, options["seed"])
    assert_close(actual.state_dict(), expected.state_dict(), **EXACTLY)
    assert_close(actual.learned_tensors(), expected.learned_tensors(), **EXACTLY)


class FirstEpochCheckpoint(Checkpoint):
    """Keeps, in memory, the state after the first epoch."""

    saved = None

    def load(self):
        return self.saved

    def save_if_due(self, get_tensors, metadata):
        if self.saved is None:
            self.saved = deepcopy((get_tensors(), {"format": FORMAT, **metadata}))


@pytest.mark.medium
@for_every_module
@pytest.mark.parametrize("control", [None, "blind"])
def test_a_resumed_trial_ends_with_the_same_numbers(name, control):
    checkpoint = FirstEpochCheckpoint()
    uninterrupted = make_trainer(name, control=control)
    uninterrupted.run(checkpoint)

    resumed = make_trainer(name, control=control)
    network = resumed.encoder.learner
    with mock.patch.object(network, "train_step", wraps=network.train_step) as train_step:
        resumed.run(checkpoint)

    assert_close(network.model_state(), uninterrupted.encoder.learner.model_state(), **EXACTLY)
    assert train_step.call_count == 3
