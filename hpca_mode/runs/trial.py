"""One job, under its lock: learn once, then train each condition's readout and take its measurements."""

import errno
import shutil
import time
from dataclasses import asdict, replace

import numpy as np
import torch
from torch import Tensor

from hpca_mode import fastpaths as kernels
from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Dataset
from hpca_mode.errors import Diverged, HpcaError
from hpca_mode.evaluation.evaluator import FairPenalty, Readouts, no_penalty
from hpca_mode.evaluation.readouts import ridge_readout
from hpca_mode.evaluation.rehearsal import Rehearsal
from hpca_mode.model import Model
from hpca_mode.runs.evaluating import (
    Wanted,
    by_default,
    every_point,
    is_accuracy,
    measure_encoder,
    measure_features,
    only,
    own_accuracy,
    recalls_now,
)
from hpca_mode.runs.folder import Job
from hpca_mode.runs.recorder import Recorder
from hpca_mode.runs.records import Measurement, Ridge
from hpca_mode.runs.scratch import Scratch
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.devices import choose_precision
from hpca_mode.support.files import write_atomically
from hpca_mode.training import capacity
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.feature_check import check_features
from hpca_mode.training.progress import Progress
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Learned, Trainer

#: Faults of the machine, not of one trial: the next trial would meet them too.
_STOPS_THE_RUN = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO


class JobRun:
    data: Dataset
    machine: Runtime

    def __init__(self, launch: WorkerContext, job: Job, device: torch.device) -> None:
        self.launch, self.job, self.seed, self.device = launch, job, job.seed, device
        self.folder, self.manifest = launch.folder, launch.folder.manifest()
        self.scratch, self.recorder = Scratch(launch, job, device), Recorder(launch, job, device)
        #: For the encoder in hand, by the labels of each class.
        self.ridges: dict[int | None, Ridge] = {}
        self.by_default: list[Measurement] | None = None

    def _settings(self, name: str) -> Settings:
        return self.manifest.conditions[name].settings

    def _set_up(self, names: list[str]) -> None:
        launch, manifest, first = self.launch, self.manifest, self.manifest.conditions[names[0]]
        choose_precision(manifest.precision, self.device)  # A cluster's node may lack it.
        self.data, code = launch.data(first.settings.data), launch.library.code(first.settings.own_code)
        if self.data.digest != first.images or code not in ("", first.code):
            raise HpcaError("the data or the rule's file changed after this run began")
        machine = Runtime(manifest.backend, str(self.device), manifest.precision, 0, self.scratch.path, launch.library)
        free = capacity.free_on(self.device, launch.workers)
        if self.device.type != "cpu":
            machine = replace(machine, room=self.scratch.room(capacity.room_in(free)))
        estimates = [capacity.estimate(self._settings(name), self.data, machine, launch.points) for name in names]
        needs = max(estimates, key=lambda one: one.memory)
        if launch.workers == 1 or self.device.type != "cpu":
            capacity.check_memory("the trial", needs, free)
        self.scratch.path.mkdir(parents=True, exist_ok=True)
        self.machine = replace(machine, feature_bytes=capacity.feature_budget(needs, launch.feature_bytes, free))
        self.ridges.clear()
        self.by_default = None
        kernels.taken.clear()

    def _fair_penalty(self, settings: Settings) -> FairPenalty:
        """Return what chooses ridge's penalty, which for features that learn from labels is a rehearsal."""
        if not (settings.supervised and settings.plastic):
            return no_penalty
        checkpoint = self.scratch.of_rehearsal(settings)
        return Rehearsal(settings, self.data, self.seed, self.machine, self.launch.points, checkpoint).penalty

    def _learned_lengths(self, control: Settings) -> list[Tensor]:
        """Return the lengths for a matched control. Its condition learns again if they were not kept."""
        if lengths := self.scratch.learned_lengths():
            return lengths
        encoder, _ = self._learn("", control.as_control(None), {}, no_penalty)
        return encoder.learner.unit_lengths()

    def _learn(
        self, name: str, settings: Settings, early: Wanted, fair_penalty: FairPenalty
    ) -> tuple[Encoder, Learned]:
        """`early` are the points along the way. A resumed stage would miss them, so it then takes no checkpoint."""
        shares = sorted({point.at or 0.0 for point in every_point(early)})
        matched = self._learned_lengths(settings) if settings.control == "matched" else None

        def show(share: float, encoder: Encoder) -> None:
            due = only(early, lambda point: point.at == share)
            measure_encoder(encoder, due, self.machine, self.recorder, fair_penalty)

        trainer = Trainer(settings, self.data.train, self.seed, self.machine, len(self.data.classes), name)
        trainer.counting = not self.launch.tuning
        if not (settings.is_control or self.launch.tuning):
            trainer.probe = lambda encoder: recalls_now(encoder, self.data, self.seed, self.machine)
        learned = trainer.run(None if shares else self.scratch.of_learning(settings), matched, shares, show)
        check_features(trainer.encoder, trainer.batches.inputs)
        if not settings.is_control:
            self.scratch.keep_lengths(trainer.encoder)
        compared = [point.to for point in self.launch.points if point.to and point.to in self.job.conditions]
        if any(self._settings(name).control == settings.control for name in compared):
            self.scratch.keep_weights(trainer.encoder)
        return trainer.encoder, learned

    def _ridge(self, readouts: Readouts, labels_per_class: int | None) -> Ridge:
        if labels_per_class not in self.ridges:
            fit = ridge_readout.for_verdict(readouts, labels_per_class)
            classes = fit.predictions.cpu().numpy()
            scored = self.data.test
            recalls = [np.mean(classes[scored.labels == label] == label) for label in np.unique(scored.labels)]
            self.ridges[labels_per_class] = Ridge(
                balanced_accuracy=100 * np.mean(recalls),
                penalty=fit.penalty,
                layer=fit.layer,
                unscored_classes=fit.unscored_classes,
                scored=scored.digest,
                predictions=classes.tolist(),
            )
        return self.ridges[labels_per_class]

    def _counts(self, encoder: Encoder, progress: Progress | None) -> dict[str, int]:
        counts = {"feature_parameters": encoder.learner.parameter_count()}
        if self.launch.tuning:
            return counts
        passes = 2 if encoder.settings.network.mirror else 1
        if (operations := encoder.operations(encoder.outline.depth)) is not None:
            counts["image_operations"] = passes * operations
        if progress:
            counts["images_seen"] = progress.images
        if progress and progress.operations is not None:
            held = sum(tensor.nbytes for tensor in encoder.learner.model_state().values())
            counts["learning_operations"] = progress.operations
            counts["peak_bytes"] = held + progress.peak_bytes
        return counts

    def _read_out(self, name: str, readouts: Readouts, learned: Learned) -> None:
        settings, encoder = self._settings(name), readouts.encoder
        head, history = readouts.fit(settings.readout, self.scratch.of_readout(settings))
        if self.launch.keep_models:
            model = Model(encoder, head, self.data.classes, settings, self.data.scale)
            model.save(self.folder.model_path(name, self.seed), self.launch.library)
        curves, (changes, *turns) = asdict(history), zip(*learned.moved, strict=True)
        seconds = {"hebbian": learned.seconds, "features": readouts.feature_seconds, "readout": curves.pop("seconds")}
        began = time.perf_counter()
        for_verdict = self._ridge(readouts, settings.readout.labels_per_class)
        seconds["ridge"] = time.perf_counter() - began
        if self.by_default is None and not self.launch.tuning:
            self.by_default = by_default(encoder, self.data, self.seed, self.machine)
        progress = learned.progress or Progress()
        angles, ratios = ([] if None in values else values for values in turns)  # An older checkpoint lacks them.
        self.recorder.done(
            name,
            own=[] if self.launch.tuning else own_accuracy(readouts),
            accuracy=history.accuracy[-1],
            ridge=for_verdict,
            linear=encoder.learner.is_linear,
            weight_change=changes,
            angle=angles,
            length_ratio=ratios,
            seconds={stage: round(value, 2) for stage, value in seconds.items()},
            curves={key: [value and round(value, 4) for value in values] for key, values in curves.items()},
            counts={
                "train_images": readouts.train.count,
                "scored_images": readouts.held_out.count,
                "readout_parameters": sum(parameter.numel() for parameter in head.parameters()),
                **self._counts(encoder, learned.progress),
            },
            learning=progress.curves,
            by_class=progress.by_class,
            by_default=self.by_default or [],
        )

    def _draw(self, names: list[str], encoder: Encoder) -> None:
        if self.seed == 0 and not self.launch.tuning and names and encoder.settings.control != "matched":
            with encoder.arithmetic():
                pictures = encoder.learner.unit_pictures()
            for layer, picture in enumerate(pictures):
                for name in names:
                    write_atomically(self.folder.figure_path(name, layer), picture)

    def _train(self, names: list[str]) -> None:
        """These conditions differ in their readouts alone."""
        self._set_up(names)
        settings = self._settings(names[0])

        def is_early(point: EvalSpec) -> bool:
            return settings.plastic and point.at is not None and point.at < 1

        fresh = [name for name in names if self.launch.needs_readout(name, self.seed)]
        lacking = {name: self.launch.lacking(name, self.seed) for name in names}
        early, late = only(lacking, is_early), only(lacking, lambda point: not is_early(point))
        kept = None if fresh or every_point(early) else self.scratch.kept_encoder(settings.control)
        fair_penalty = self._fair_penalty(settings)
        encoder, learned = (kept, Learned()) if kept else self._learn(names[0], settings, early, fair_penalty)
        self._draw(fresh, encoder)
        on_own_data = [point for point in every_point(late) if is_accuracy(point) and not point.data]
        readouts = Readouts(encoder, self.data, self.seed, self.machine, on_own_data, fair_penalty)
        with readouts.stores:
            for name in fresh:
                try:
                    if self.recorder.copy_twin(name):
                        del late[name]
                    else:
                        self._read_out(name, readouts, learned)
                except Diverged as error:
                    self.recorder.failed([name], error)
                    del late[name]
            measure_features(readouts, only(late, on_own_data.__contains__), self.recorder)
        del readouts
        measure_encoder(
            encoder, only(late, lambda point: point not in on_own_data), self.machine, self.recorder, fair_penalty
        )

    def __call__(self) -> None:
        """Matched controls come last. Checkpoints are deleted only when nothing more could come of them."""
        spent, fault = True, None
        for matched in (False, True):
            names = [
                name
                for name in self.launch.unfinished(self.job)
                if (self._settings(name).control == "matched") == matched and not self.recorder.copy_twin(name)
            ]
            try:
                if names and fault and not self.scratch.lengths_path.exists():
                    raise fault
                if names:
                    with console.task(f"{names[0]}, seed {self.seed}", None):
                        self._train(names)
            except Exception as error:
                if isinstance(error, OSError) and error.errno in _STOPS_THE_RUN:
                    raise
                self.recorder.failed([name for name in self.launch.unfinished(self.job) if name in names], error)
                spent, fault = spent and isinstance(error, Diverged), error
        if spent:
            shutil.rmtree(self.scratch.path, ignore_errors=True)
