"""Step 4 of a trial: take the measurements that the study's `evaluate` section asks for, and record each at once."""

from collections.abc import Callable, Collection
from dataclasses import dataclass
from itertools import groupby
from typing import Any

import torch

from hpca_mode.config.evaluations import ACCURACY, EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.split import Split
from hpca_mode.evaluation.evaluator import Evaluator, PenaltySelector
from hpca_mode.evaluation.metrics.arguments import MeasureArguments
from hpca_mode.evaluation.metrics.layer_features import LayerFeatureCache
from hpca_mode.evaluation.metrics.runner import run_measure
from hpca_mode.evaluation.readouts.held_out_penalty import HeldOutPenaltySelector
from hpca_mode.runs.compared import load_compared_encoder
from hpca_mode.runs.job_files import JobFiles
from hpca_mode.runs.jobs import Job
from hpca_mode.runs.recorder import Recorder
from hpca_mode.runs.records import Measurement
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.training.callbacks import Snapshots
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.runtime import Runtime


@dataclass(frozen=True)
class PendingEvaluations:
    """The measurements that each of several conditions still lacks."""

    by_condition: dict[str, list[EvalSpec]]

    @property
    def specs(self) -> list[EvalSpec]:
        """Every spec that some condition lacks, once each."""
        return list(dict.fromkeys(spec for specs in self.by_condition.values() for spec in specs))

    def select(self, predicate: Callable[[EvalSpec], bool]) -> "PendingEvaluations":
        """Return the evaluations whose specs satisfy the predicate."""
        return PendingEvaluations({name: list(filter(predicate, specs)) for name, specs in self.by_condition.items()})

    def split(self, predicate: Callable[[EvalSpec], bool]) -> tuple["PendingEvaluations", "PendingEvaluations"]:
        """Return the evaluations whose specs satisfy the predicate, and the others."""
        return self.select(predicate), self.select(lambda spec: not predicate(spec))

    def without(self, names: Collection[str]) -> "PendingEvaluations":
        """Return the evaluations of all conditions but these."""
        return PendingEvaluations({name: specs for name, specs in self.by_condition.items() if name not in names})


def make_penalty_selector(
    context: WorkerContext, job: Job, settings: Settings, data: Dataset, runtime: Runtime
) -> PenaltySelector | None:
    """Return the selector of ridge's penalty if the features learn from labels. If not, ridge selects its own."""
    if not (settings.supervised and settings.plastic):
        return None
    checkpoint_path = JobFiles(context, job).penalty_checkpoint_path(settings)
    return HeldOutPenaltySelector(settings, data, job.seed, runtime, context.eval_specs, checkpoint_path)


@dataclass(frozen=True)
class TrialEvaluator:
    """Measures the encoder that several conditions share, and gives each measurement to the recorder."""

    context: WorkerContext
    seed: int
    runtime: Runtime
    recorder: Recorder
    select_penalty: PenaltySelector | None

    def make_snapshot_callback(self, pending: PendingEvaluations) -> Snapshots | None:
        """Return a callback that takes each of these measurements at its `at`, or None if there are none to take."""
        fractions = {spec.at or 0.0 for spec in pending.specs}
        if not fractions:
            return None

        def measure_snapshot(fraction: float, encoder: Encoder) -> None:
            self.measure_all(encoder, pending.select(lambda spec: spec.at == fraction))

        return Snapshots(fractions, measure_snapshot)

    def measure_all(self, encoder: Encoder, pending: PendingEvaluations) -> None:
        """Take these measurements, one data set after another."""
        # A spec has a digest only if it names a data set other than the condition's own.
        for digest in sorted({spec.digest for spec in pending.specs}, key=lambda digest: digest or ""):
            self._measure_data_set(encoder, pending, digest)

    def measure_accuracies(self, evaluator: Evaluator, pending: PendingEvaluations) -> None:
        """Measure these accuracies on the evaluator's features. Equivalent specs are measured only once."""
        conditions = self.context.folder.read_spec().conditions
        tasks = [(name, spec) for name, specs in pending.by_condition.items() for spec in specs]
        # The evaluator keeps the features of one number of labels at a time.
        tasks.sort(key=lambda task: task[1].labels_per_class or 0)

        values_by_key: dict[object, dict[str, Any]] = {}
        for name, spec in tasks:
            readout = conditions[name].settings.readout
            unnamed_spec = spec.model_copy(update={"evaluation": "", "layer": None})
            key = (unnamed_spec, evaluator.pooled_layer(spec), readout)
            with console.task(f"Evaluation {spec.evaluation}", None):
                if key not in values_by_key:
                    values_by_key[key] = evaluator.measure_accuracy(spec, readout)
            self.recorder.add_measurement(name, Measurement(point=spec, **values_by_key[key]))

    def _measure_data_set(self, encoder: Encoder, pending: PendingEvaluations, digest: str | None) -> None:
        """Pass over the images of one data set once for the accuracies, and once for the measures of layers."""
        pending = pending.select(lambda spec: spec.digest == digest)
        if pending.specs[0].rdm:
            stimuli = self.context.data.load_stimuli(pending.specs[0].evaluation, encoder.shape)
            self._measure_layers(encoder, stimuli.split, pending, rdms=torch.from_numpy(stimuli.rdms))
            return
        if digest:
            data = self.context.data.select_other(pending.specs[0].evaluation, encoder.settings.data, encoder.shape)
        else:
            data = self.context.data.select(encoder.settings.data)

        accuracies, layer_measures = pending.split(lambda spec: spec.measure == ACCURACY)
        if accuracies.specs:
            with Evaluator(encoder, data, self.seed, self.runtime, accuracies.specs, self.select_penalty) as evaluator:
                self.measure_accuracies(evaluator, accuracies)
            del evaluator  # Its features must be freed before the measures extract theirs.
        self._measure_layers(encoder, data.test, layer_measures)

    def _measure_layers(
        self, encoder: Encoder, images: Split, pending: PendingEvaluations, rdms: torch.Tensor | None = None
    ) -> None:
        # The user's measures come last, so that an error in one of them loses none of the built-in ones.
        specs = sorted(pending.specs, key=lambda spec: (bool(spec.code), spec.images or 0, spec.to or ""))
        features = LayerFeatureCache(encoder, images, specs)

        for compared_name, group in groupby(specs, key=lambda spec: spec.to):
            group_specs = list(group)
            compared_features = None  # This frees the previous group's encoder before the next is loaded.
            if compared_name:
                compared_features = self._load_compared_features(compared_name, images, group_specs)
            for spec in group_specs:
                with console.task(f"Evaluation {spec.evaluation}", None):
                    arguments = MeasureArguments(features, spec, self.seed, compared_features, rdms)
                    values = run_measure(arguments, spec.measure, self.runtime.registry)
                for name, missing_specs in pending.by_condition.items():
                    if spec in missing_specs:
                        self.recorder.add_measurement(name, Measurement(point=spec, **values))

    def _load_compared_features(self, name: str, images: Split, specs: list[EvalSpec]) -> LayerFeatureCache:
        encoder = load_compared_encoder(self.context, name, self.seed, self.runtime)
        return LayerFeatureCache(encoder, images, specs)
