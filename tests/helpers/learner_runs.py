"""Helpers that train or run a `Learner`, given as a class or by its name in the file mine.py."""

from pathlib import Path

import hpca_mode
from hpca_mode.config.changes import parse_changes
from hpca_mode.config.resolve import resolve_settings
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.folder import RunFolder
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.samples import split, stripes

RUN_FOLDER = RunFolder(Path("out"))
#: The keyword arguments that make `assert_close` compare bit for bit.
EXACTLY = {"rtol": 0, "atol": 0}


def small_arrays():
    """Return 60 training and 30 test images of 8×8 pixels, in three classes."""
    x_train, y_train = stripes(60, side=8)
    x_test, y_test = stripes(30, seed=1, side=8)
    return {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}


def run_learner(learner_class, seeds=1, only=()):
    """Run the learner as the condition `a`, for two epochs of three batches, into `RUN_FOLDER`."""
    condition = {"learner": learner_class, "hebbian": {"epochs": 2, "batch_size": 25}, "readout.epochs": 1}
    study = {"conditions": {"a": condition}}
    return hpca_mode.run(study, data=small_arrays(), seeds=seeds, only=only, out="out", keep_models=True)


def make_settings(values, registry=None):
    """Return the settings of a condition with these keys."""
    return resolve_settings([parse_changes(values, "test")], registry or Registry()).settings


def train_network(settings, checkpoint=None):
    """Train on 60 images with the seed 0, and return the `Network`."""
    encoder, _ = learn_encoder(settings, split(60), 0, Runtime(), checkpoint)
    return encoder.learner
