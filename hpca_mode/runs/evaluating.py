"""Takes the measurements that a study's `evaluate` asks of one encoder, and those that every trial gets."""

from collections.abc import Callable
from itertools import groupby
from typing import Any

import torch

from hpca_mode.config.evaluations import ACCURACY, BY_DEFAULT, OWN, EvalSpec
from hpca_mode.data.dataset import Dataset
from hpca_mode.evaluation.accuracy import recalls
from hpca_mode.evaluation.evaluator import FairPenalty, Readouts
from hpca_mode.evaluation.metrics.layer import MeasuredLayer, MeasuredLayers, measure_layer
from hpca_mode.evaluation.readouts import ridge_readout
from hpca_mode.runs import cost
from hpca_mode.runs.compared import compared_encoder
from hpca_mode.runs.recorder import Recorder
from hpca_mode.runs.records import Measurement
from hpca_mode.support import console
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.progress import Recalls
from hpca_mode.training.runtime import Runtime

#: Condition → its points.
Wanted = dict[str, list[EvalSpec]]
#: The scored images of the representation that every trial gets.
DEFAULT_IMAGES = 256
#: The labelled images, and the scored ones, behind each class's recall while the classes come in turn.
_TURN_IMAGES = 1000


def only(wanted: Wanted, test: Callable[[EvalSpec], bool]) -> Wanted:
    return {name: list(filter(test, points)) for name, points in wanted.items()}


def every_point(wanted: Wanted) -> list[EvalSpec]:
    return list(dict.fromkeys(point for points in wanted.values() for point in points))


def is_accuracy(point: EvalSpec) -> bool:
    return point.measure == ACCURACY


def measure_features(readouts: Readouts, wanted: Wanted, recorder: Recorder) -> None:
    """Accuracies. Points that differ only in their names are measured once."""
    pairs, known = [(name, point) for name in wanted for point in wanted[name]], dict[object, dict[str, Any]]()
    for name, point in sorted(pairs, key=lambda pair: pair[1].labels_per_class or 0):
        readout = recorder.manifest.conditions[name].settings.readout
        key = point.model_copy(update={"evaluation": "", "layer": None}), readouts.tap(point), readout
        with console.task(f"Evaluation {point.evaluation}", None):
            known[key] = known.get(key) or readouts.measure(point, readout)
        recorder.measured(name, Measurement(point=point, **known[key]))


def _measure_layers(encoder: Encoder, data: Dataset, wanted: Wanted, machine: Runtime, recorder: Recorder) -> None:
    """The user's measures come last, so that a fault in one of them costs none of ours."""
    points = sorted(every_point(wanted), key=lambda point: (bool(point.code), point.images or 0, point.to or ""))
    layers = MeasuredLayers(encoder, data.test, points)
    for to, group in groupby(points, lambda point: point.to):
        alike, others = list(group), None
        if to:
            others = MeasuredLayers(compared_encoder(to, recorder.seed, recorder.launch, machine), data.test, alike)
        for point in alike:
            with console.task(f"Evaluation {point.evaluation}", None):
                found = measure_layer(
                    MeasuredLayer(layers, point, recorder.seed, others), point.measure, machine.library
                )
            for name in (name for name in wanted if point in wanted[name]):
                recorder.measured(name, Measurement(point=point, **found))


def measure_encoder(
    encoder: Encoder, wanted: Wanted, machine: Runtime, recorder: Recorder, fair_penalty: FairPenalty
) -> None:
    """For each data set: one pass over its images for the accuracies, and one for the other measures."""
    launch, part = recorder.launch, encoder.settings.data
    for digest, group in groupby(sorted(every_point(wanted), key=lambda one: one.digest or ""), lambda one: one.digest):
        points = list(group)
        data = launch.other_data(points[0], part, encoder.shape) if digest else launch.data(part)
        if accuracies := list(filter(is_accuracy, points)):
            readouts = Readouts(encoder, data, recorder.seed, machine, accuracies, fair_penalty)
            with readouts.stores:
                measure_features(readouts, only(wanted, accuracies.__contains__), recorder)
            del readouts
        of_layers = [point for point in points if not is_accuracy(point)]
        _measure_layers(encoder, data, only(wanted, of_layers.__contains__), machine, recorder)


def by_default(encoder: Encoder, data: Dataset, seed: int, machine: Runtime) -> list[Measurement]:
    """Each layer's representation, where that is cheap."""
    if len(data.test) < 2 or not cost.representation_is_cheap(encoder.settings, data, machine, DEFAULT_IMAGES):
        return []
    points = [
        EvalSpec(evaluation=BY_DEFAULT, measure="representation", layer=layer + 1, images=DEFAULT_IMAGES)
        for layer in range(encoder.outline.depth)
    ]
    layers = MeasuredLayers(encoder, data.test, points)
    return [
        Measurement(point=point, **measure_layer(MeasuredLayer(layers, point, seed), point.measure, machine.library))
        for point in points
    ]


@torch.no_grad()
def own_accuracy(readouts: Readouts) -> list[Measurement]:
    """Return the accuracy of the learner's own `predict` on the scored images, if it has that method."""
    encoder = readouts.encoder
    if (classifier := encoder.learner.own_classifier()) is None:
        return []
    batches = torch.arange(readouts.held_out.items, device=encoder.device).split(encoder.chunk)
    with encoder.arithmetic():
        predicted = torch.cat([classifier(readouts.held_out.load(items)).argmax(1) for items in batches])
    return [Measurement(point=EvalSpec(evaluation=OWN, readout=OWN), accuracy=readouts.accuracy(predicted))]


def recalls_now(encoder: Encoder, data: Dataset, seed: int, machine: Runtime) -> Recalls:
    """By a ridge readout that is fitted afresh on every class, so that only the features can forget."""
    smaller = Dataset(data.name, data.classes, data.train, data.test.sample(_TURN_IMAGES))
    readouts = Readouts(encoder, smaller, seed, machine)
    with readouts.stores:
        predictions = ridge_readout.for_verdict(readouts, max(1, _TURN_IMAGES // len(data.classes))).predictions
    labels = readouts.held_out.labels
    return recalls(predictions.cpu() == labels, labels, len(data.classes))
