"""The invariants of docs/verdicts.md, bit for bit, over a zoo of modules. A plain Python loop is the oracle."""

from copy import deepcopy

import pytest
import torch
from hypothesis import given, settings
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode.config.changes import changes
from hpca_mode.config.tree import resolve
from hpca_mode.learners.learner import Trial
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.seeding import global_streams
from hpca_mode.training.checkpoint import FORMAT, Checkpoint
from hpca_mode.training.feature_check import check_features
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer
from tests.helpers.samples import split
from tests.helpers.zoo import SHAPE, ZOO

CPU = torch.device("cpu")
EXACTLY = {"rtol": 0, "atol": 0}
TRAIN = split(21, side=SHAPE[1])
IMAGES = torch.rand(5, *SHAPE, generator=torch.Generator().manual_seed(0))

every_module = pytest.mark.parametrize("name", ZOO)
trials = given(seed=st.integers(0, 999), batch_size=st.sampled_from([7, 9, 21]), epochs=st.integers(1, 2))
few = settings(max_examples=3)


def trainer(name, update="own", control=None, seed=0, batch_size=7, epochs=2):
    library = Registry()
    learner = {"name": library.enter(ZOO[name]), "update": update}
    values = {"learner": learner, "hebbian.batch_size": batch_size, "hebbian.epochs": epochs}
    condition = resolve([changes(values, "test")], library=library).settings
    return Trainer(condition.as_control(control), TRAIN, seed, Runtime(library=library))


def trained(name, update, control=None, lengths=None, **trial):
    one = trainer(name, update, control, **trial)
    one.run(matched=lengths)
    check_features(one.encoder, one.batches.inputs)
    return one.encoder


def features(encoder):
    return encoder.extractor()(IMAGES)


def test_the_zoo_is_large():
    assert len(ZOO) >= 20


@every_module
@few
@trials
def test_a_learner_that_changes_no_synapse_ties_with_all_three_controls(name, seed, batch_size, epochs):
    trial = {"seed": seed, "batch_size": batch_size, "epochs": epochs}
    learner = trained(name, "nothing", **trial)
    for control, lengths in (("none", None), ("matched", learner.learner.unit_lengths()), ("blind", None)):
        assert_close(features(trained(name, "nothing", control, lengths, **trial)), features(learner), **EXACTLY)


@every_module
@few
@trials
def test_changes_that_ignore_the_data_tie_with_the_blind_control(name, seed, batch_size, epochs):
    trial = {"seed": seed, "batch_size": batch_size, "epochs": epochs}
    learner = trained(name, "blind", **trial)
    assert_close(features(trained(name, "blind", "blind", **trial)), features(learner), **EXACTLY)


def plain_loop(name, batches, stages, seed):
    """What a user would write, given the same batches and the same seeds of the global generators."""
    with global_streams(seed, "start", device=CPU):
        module = ZOO[name]()
        module.trial = Trial(seed=seed, steps=len(stages) * batches.in_an_epoch)
        module.build(SHAPE, 3)
    if name == "FrozenInTrain":
        module.train()
    if name == "LazyLayers":  # Torch asks for a first pass before a lazy module is trained.
        with global_streams(seed, "first pass", device=CPU):
            module.eval().features(torch.rand(2, *SHAPE))
        module.train()
    for stage in stages:
        with global_streams(seed, "rule", 0, stage.epoch, device=CPU):
            for batch in batches.of_images(stage, None):
                module.learn([view.contiguous().clone() for view in batch.views], batch.labels)
    return module


@every_module
@few
@trials
def test_a_learner_ends_with_the_weights_of_a_plain_loop(name, seed, batch_size, epochs):
    run = trainer(name, seed=seed, batch_size=batch_size, epochs=epochs)
    run.counting = True
    run.run()
    wanted = plain_loop(name, run.batches, run.stages, seed)
    found = run.encoder.learner.module
    assert_close(found.state_dict(), wanted.state_dict(), **EXACTLY)
    assert_close(found.plastic(), wanted.plastic(), **EXACTLY)


@every_module
def test_real_learning_ties_with_no_control(name):
    """Otherwise the ties above could come from controls that simply learn too."""
    learner = trained(name, "own")
    for control, lengths in (("none", None), ("matched", learner.learner.unit_lengths()), ("blind", None)):
        assert not torch.equal(features(trained(name, "own", control, lengths)), features(learner)), control


class AfterOneEpoch(Checkpoint):
    kept = None

    def load(self):
        return self.kept

    def offer(self, tensors, facts):
        self.kept = self.kept or deepcopy((tensors(), {"format": FORMAT, **facts}))


@every_module
@pytest.mark.parametrize("control", [None, "blind"])
def test_a_resumed_trial_ends_with_the_same_numbers(name, control):
    checkpoint = AfterOneEpoch()
    whole = trainer(name, control=control)
    whole.run(checkpoint)
    resumed = trainer(name, control=control)
    steps = []
    learn = resumed.encoder.learner.train_step
    resumed.encoder.learner.train_step = lambda *batch: steps.append(1) or learn(*batch)
    resumed.run(checkpoint)
    assert_close(resumed.encoder.learner.model_state(), whole.encoder.learner.model_state(), **EXACTLY)
    # An optimiser that `build` does not make has no place to be loaded into, so that learner starts again.
    assert len(steps) == (6 if name == "LazyOptimiser" else 3)
