"""Step 3 of a trial: train each condition's readout on the frozen features, and save the trial's record."""

import time
from functools import cached_property
from typing import Any

import numpy as np
import torch

from hpca_mode.config.evaluations import BY_DEFAULT, OWN, EvalSpec
from hpca_mode.data.dataset import Dataset
from hpca_mode.errors import DivergenceError
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.metrics.arguments import MeasureArguments
from hpca_mode.evaluation.metrics.layer_features import LayerFeatureCache
from hpca_mode.evaluation.metrics.runner import run_measure
from hpca_mode.evaluation.readouts.head import ReadoutHead
from hpca_mode.evaluation.readouts.head_training import ReadoutHistory
from hpca_mode.evaluation.readouts.ridge_readout import fit_verdict_readout
from hpca_mode.model import Model
from hpca_mode.runs import cost
from hpca_mode.runs.job_files import JobFiles
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.recorder import Recorder
from hpca_mode.runs.records import Measurement, RidgeRecord
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.results import TrainingHistory, TrainingResult
from hpca_mode.training.runtime import Runtime

#: The number of test images for the `representation` measure that a trial gets by default.
DEFAULT_MEASURE_IMAGES = 256


class ReadoutTrainer:
    """Trains the readouts of the conditions that share one trained encoder.

    What depends on the encoder alone, such as the verdict's ridge readout, is computed once for all the conditions.

    Args:
        context: The worker's context.
        job: The job that the conditions belong to.
        data: The conditions' data.
        runtime: Where and how to compute.
        evaluator: It holds the encoder and its stored features.
        result: The result of training the encoder, which goes into each record.
    """

    def __init__(
        self,
        context: WorkerContext,
        job: Job,
        data: Dataset,
        runtime: Runtime,
        evaluator: Evaluator,
        result: TrainingResult,
    ) -> None:
        self.context = context
        self.seed = job.seed
        self.files = JobFiles(context, job)
        self.data = data
        self.runtime = runtime
        self.evaluator = evaluator
        self.encoder = evaluator.encoder
        self.result = result
        #: The verdict's readout for each number of labels per class.
        self._ridge_records: dict[int | None, RidgeRecord] = {}

    def train_all(self, names: list[str], recorder: Recorder) -> set[str]:
        """Train the readout of each of these conditions, and save its record.

        Returns:
            The conditions to drop from the evaluations: those whose readout diverged, and those that got a copy of
            an identical condition's complete record.
        """
        dropped = set()
        for name in names:
            try:
                if recorder.copy_identical_trial(name):
                    dropped.add(name)
                else:
                    self._train(name, recorder)
            except DivergenceError as error:
                recorder.save_failure([name], error)
                dropped.add(name)
        return dropped

    def _train(self, name: str, recorder: Recorder) -> None:
        context = self.context
        settings = context.folder.read_spec().conditions[name].settings

        def log_epoch(history: ReadoutHistory) -> None:
            recorder.log.add_readout_curves(name, history.to_curves())

        checkpoint = self.files.readout_checkpoint(settings)
        on_epoch = log_epoch if context.log else None
        head, head_history = self.evaluator.fit_head(settings.readout, checkpoint, on_epoch=on_epoch)
        if context.keep_models:
            model = Model(self.encoder, head, self.data.classes, settings, self.data.scale)
            model.save(context.folder.model_path(name, self.seed), context.registry)
        seconds = {
            "hebbian": self.result.seconds,
            "features": self.evaluator.feature_seconds,
            "readout": head_history.seconds,
        }

        start = time.perf_counter()
        ridge = self._fit_ridge(settings.readout.labels_per_class)
        seconds["ridge"] = time.perf_counter() - start

        default_measurements = [] if context.is_tuning else self._default_measurements
        own_accuracy = None if context.is_tuning else _measure_own_accuracy(self.evaluator)
        recorder.save_result(
            name,
            own_accuracy,
            accuracy=head_history.accuracy[-1],
            ridge=ridge,
            linear=self.encoder.learner.is_linear,
            seconds={phase: round(value, 2) for phase, value in seconds.items()},
            curves=head_history.to_curves(),
            counts=self._count_sizes(head),
            by_default=default_measurements,
            **_describe_training(self.result),
        )

    def _fit_ridge(self, labels_per_class: int | None) -> RidgeRecord:
        """Fit the ridge readout that the verdict rests on, unless another condition has done so."""
        if labels_per_class not in self._ridge_records:
            fit = fit_verdict_readout(self.evaluator, labels_per_class)
            predictions = fit.predictions.cpu().numpy()
            test = self.data.test
            recalls = [np.mean(predictions[test.labels == label] == label) for label in np.unique(test.labels)]
            self._ridge_records[labels_per_class] = RidgeRecord(
                balanced_accuracy=100 * np.mean(recalls),
                penalty=fit.penalty,
                layer=fit.layer,
                unscored_classes=fit.unscored_classes,
                scored=test.digest,
                predictions=predictions.tolist(),
            )
        return self._ridge_records[labels_per_class]

    @cached_property
    def _default_measurements(self) -> list[Measurement]:
        """The `representation` measure of each layer, which every trial gets if it is cheap."""
        if len(self.data.test) < 2:
            return []
        if not cost.representation_is_cheap(self.encoder.settings, self.data, self.runtime, DEFAULT_MEASURE_IMAGES):
            return []
        specs = [
            EvalSpec(evaluation=BY_DEFAULT, measure="representation", layer=layer, images=DEFAULT_MEASURE_IMAGES)
            for layer in range(1, self.encoder.summary.depth + 1)
        ]
        features = LayerFeatureCache(self.encoder, self.data.test, specs)
        measurements = []
        for spec in specs:
            values = run_measure(MeasureArguments(features, spec, self.seed), spec.measure, self.runtime.registry)
            measurements.append(Measurement(point=spec, **values))
        return measurements

    def _count_sizes(self, head: ReadoutHead) -> dict[str, int]:
        counts = {
            "train_images": self.evaluator.train_loader.num_images,
            "scored_images": self.evaluator.test_loader.num_images,
            "readout_parameters": sum(parameter.numel() for parameter in head.parameters()),
            "feature_parameters": self.encoder.learner.parameter_count(),
        }
        if not self.context.is_tuning:
            counts |= _count_costs(self.encoder, self.result.history)
        return counts


def _count_costs(encoder: Encoder, history: TrainingHistory | None) -> dict[str, int]:
    """Return the record's counts of operations, images and memory, leaving out those that are unknown."""
    counts = {}
    image_operations = encoder.count_operations(encoder.summary.depth)
    if image_operations is not None:
        passes = 2 if encoder.settings.network.mirror else 1
        counts["image_operations"] = passes * image_operations
    if history is None:
        return counts
    counts["images_seen"] = history.images
    if history.operations is not None:
        model_bytes = sum(tensor.nbytes for tensor in encoder.learner.model_state().values())
        counts["learning_operations"] = history.operations
        counts["peak_bytes"] = model_bytes + history.peak_bytes
    return counts


def _describe_training(result: TrainingResult) -> dict[str, Any]:
    """Return the fields of a record that come from training the encoder."""
    history = result.history or TrainingHistory()
    angles = [change.angle for change in result.matrix_changes]
    length_ratios = [change.length_ratio for change in result.matrix_changes]
    return {
        "weight_change": result.weight_change,
        # A record has a value for every layer or for none. They may be unknown for the layers of a resumed checkpoint.
        "angle": [] if None in angles else angles,
        "length_ratio": [] if None in length_ratios else length_ratios,
        "learning": history.curves,
        "by_class": history.by_class,
    }


@torch.no_grad()
def _measure_own_accuracy(evaluator: Evaluator) -> Measurement | None:
    """Return the test accuracy of the learner's own `predict`, or None if it has no such method."""
    encoder = evaluator.encoder
    classifier = encoder.learner.own_classifier()
    if classifier is None:
        return None
    loader = evaluator.test_loader
    chunks = torch.arange(loader.num_items, device=encoder.device).split(encoder.chunk_size)
    with encoder.use_precision():
        predictions = torch.cat([classifier(loader.load(items)).argmax(1) for items in chunks])
    return Measurement(point=EvalSpec(evaluation=OWN, readout=OWN), accuracy=evaluator.test_accuracy(predictions))
