"""Helpers for tests that train one small trial without the command."""

from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.samples import dataset, machine_for

EVERY_KIND = ["softhebb", "softhebb-hpca-common", "modular-bcm", "hpca-sparse", "specific-2", "lc-per-sample", "fc"]


def trial(settings, data=None, seed=0, backend="builtin", checkpoints=lambda stage: Checkpoint(), **options):
    data, machine = data or dataset(), machine_for(backend, settings, **options)
    encoder, learned = learn_encoder(settings, data.train, seed, machine, checkpoints("hebbian"))
    readouts = Readouts(encoder, data, seed, machine)
    with readouts.stores:
        head, history = readouts.fit(settings.readout, checkpoints("readout"))
    return encoder, learned, head, history, readouts


def numbers(outcome):
    encoder, learned, head, history, _ = outcome
    return [
        *(weight.tolist() for weight in (*encoder.learner.weight_matrices(), *head.parameters())),
        learned.moved,
        history.loss,
        history.accuracy,
    ]
