"""Helpers for tests that train one small trial without the command line."""

from typing import Any, NamedTuple

from hpca_mode.evaluation.evaluator import Readouts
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
    """All that `run_trial` trained. `history` is the readout's, and the evaluator's stores are closed."""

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
    evaluator = Readouts(encoder, data, seed, runtime)
    with evaluator.stores:
        head, history = evaluator.fit(settings.readout, checkpoints("readout"))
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


trial = run_trial  # SHIM
numbers = collect_numbers  # SHIM
EVERY_KIND = SAMPLE_CONDITIONS  # SHIM
