"""Helpers for tests that train small trials from Python, without the command line."""

from pathlib import Path
from typing import Any, NamedTuple

import hpca_mode
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.runs.folder import RunFolder
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.samples import dataset

#: Bundled conditions that between them have every type of layer, preprocessing and schedule.
SAMPLE_CONDITIONS = [
    "softhebb",
    "softhebb-hpca-common",
    "modular-bcm",
    "hpca-sparse",
    "specific-2",
    "lc-per-sample",
    "fc",
]


class TrialOutcome(NamedTuple):
    """All that `run_trial` trained. `history` is the readout's, and the evaluator is closed."""

    encoder: Any
    result: Any
    head: Any
    history: Any
    evaluator: Any


def run_trial(settings, data=None, seed=0, backend="builtin", checkpoints=lambda phase: Checkpoint(), **options):
    """Train an encoder and its readout.

    `checkpoints` gives the checkpoint of "hebbian" and of "readout", and `options` are fields of the `Runtime`.
    """
    data = data or dataset()
    runtime = Runtime(backend, **options)
    encoder, result = learn_encoder(settings, data.train, seed, runtime, checkpoints("hebbian"))
    with Evaluator(encoder, data, seed, runtime) as evaluator:
        head, history = evaluator.fit_head(settings.readout, checkpoints("readout"))
    return TrialOutcome(encoder, result, head, history, evaluator)


def collect_numbers(outcome):
    """Return a trial's weights and results as plain lists, so that two trials can be compared with `==`."""
    weights = [*outcome.encoder.learner.weight_matrices(), *outcome.head.parameters()]
    return {
        "weights": [weight.tolist() for weight in weights],
        "matrix_changes": outcome.result.matrix_changes,
        "loss": outcome.history.loss,
        "accuracy": outcome.history.accuracy,
    }


def run_conditions(conditions, data, seeds=1, out="out", **options):
    """Run a study of these conditions with `hpca_mode.run`, and return its table."""
    return hpca_mode.run({"conditions": conditions}, data=data, seeds=seeds, out=out, backend="builtin", **options)


def read_record(name, out="out"):
    """Return the record of the condition's seed 0."""
    return RunFolder(Path(out)).read_record(name, 0)
