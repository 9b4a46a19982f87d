"""Runs jobs into a folder. The same code serves one process, `--jobs` and a cluster's nodes."""

import errno
import os
import shutil
import traceback
from collections.abc import Callable
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import psutil
import torch
from filelock import Timeout

from hpca_mode import console
from hpca_mode.data import sources
from hpca_mode.errors import HpcaError
from hpca_mode.files import write_atomically
from hpca_mode.model import Model
from hpca_mode.runs import capacity
from hpca_mode.runs.environment import choose_device, describe_environment
from hpca_mode.runs.folder import Job, RunFolder
from hpca_mode.runs.records import Condition, Manifest, Record
from hpca_mode.settings import fingerprint
from hpca_mode.study.own_rules import load_rule
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.hebbian import Learned
from hpca_mode.training.pictures import layer_pictures
from hpca_mode.training.trial import Machine, Readouts, learn_encoder

#: Faults of the machine, not of one trial: the next trial would meet them too.
_STOPS_THE_RUN = errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS, errno.EIO


@dataclass(frozen=True)
class Launch:
    """All that a worker needs beside the folder. It holds this machine's paths, and so is never a record."""

    folder: RunFolder
    source: str
    side: int | None
    rule_folder: Path
    device: str
    feature_bytes: float
    keep_models: bool
    workers: int = 1

    def unfinished(self, job: Job) -> list[str]:
        def finished(name: str) -> bool:
            record = self.folder.record(name, job.seed)
            wants_model = record is not None and record.status == "done" and self.keep_models
            return record is not None and (not wants_model or self.folder.model_path(name, job.seed).exists())

        return [name for name in job.conditions if not finished(name)]


class _JobRun:
    """One job, under its lock."""

    def __init__(self, launch: Launch, job: Job, device: torch.device) -> None:
        self.launch, self.job, self.device = launch, job, device
        self.folder, self.scratch = launch.folder, launch.folder.work / job.key
        self.manifest: Manifest = self.folder.manifest()

    def _save(self, name: str, **facts: Any) -> None:
        record = Record(
            condition=name,
            seed=self.job.seed,
            backend=self.manifest.backend,
            precision=self.manifest.precision,
            environment=describe_environment(self.device),
            **facts,
        )
        self.folder.save(record)

    def _fail(self, names: list[str], error: Exception) -> None:
        if not isinstance(error, HpcaError):
            write_atomically(self.folder.work / f"{self.job.key}.log", "".join(traceback.format_exception(error)))
        cause = (
            str(error) if isinstance(error, HpcaError) else f"{type(error).__name__}: {error} (work/{self.job.key}.log)"
        )
        for name in names:
            self._save(name, status="failed", error=" ".join(cause.split()))

    def _copy_twin(self, name: str) -> bool:
        """Take the result of a condition that comes out the same, if one is done."""
        for other, condition in self.manifest.conditions.items():
            twin = other != name and condition.same_trial(self.manifest.conditions[name])
            record = self.folder.record(other, self.job.seed) if twin else None
            model = self.folder.model_path(other, self.job.seed)
            if record and record.status == "done" and (model.exists() or not self.launch.keep_models):
                if self.launch.keep_models:
                    write_atomically(self.folder.model_path(name, self.job.seed), model.read_bytes())
                self.folder.save(record.model_copy(update={"condition": name, "same_as": record.same_as or other}))
                return True
        return False

    def _machine(self, needs: capacity.Needs) -> Machine:
        free, wanted = psutil.virtual_memory().available / self.launch.workers, self.launch.feature_bytes
        if self.device.type == "cuda":
            torch.cuda.empty_cache()
            sharing = -(-self.launch.workers // torch.cuda.device_count())
            free = wanted = torch.cuda.mem_get_info(self.device)[0] / sharing
        elif megabytes := os.environ.get("SLURM_MEM_PER_NODE"):
            free = min(free, int(megabytes) * 2**20 - psutil.Process().memory_info().rss)
        if self.launch.workers == 1:
            capacity.check_memory("the trial", needs, free)
        self.scratch.mkdir(parents=True, exist_ok=True)
        budget = capacity.feature_budget(needs, wanted, free)
        return Machine(self.manifest.backend, str(self.device), self.manifest.precision, budget, self.scratch)

    def _checkpoint(self, stage: str, *more: object) -> Checkpoint:
        """Named by all that it depends on, so that one left by another run in this place is never taken."""
        key = fingerprint(self.manifest.data.digest, self.manifest.backend, self.manifest.precision, *more)
        return Checkpoint(self.scratch / f"{stage}-{key}.safetensors")

    def _read_out(self, name: str, readouts: Readouts, learned: Learned, classes: tuple[str, ...]) -> None:
        settings, encoder = self.manifest.conditions[name].settings, readouts.encoder
        head, history = readouts.fit(settings.readout, self._checkpoint("readout", settings.readout.model_dump()))
        if self.launch.keep_models:
            Model(encoder, head, classes, settings).save(self.folder.model_path(name, self.job.seed))
        curves = asdict(history)
        seconds = {"hebbian": learned.seconds, "features": readouts.feature_seconds, "readout": curves.pop("seconds")}
        self._save(
            name,
            status="done",
            accuracy=history.accuracy[-1],
            weight_change=learned.weight_change,
            seconds={stage: round(value, 2) for stage, value in seconds.items()},
            curves={key: [value and round(value, 4) for value in values] for key, values in curves.items()},
            counts={
                "train_images": readouts.train.count,
                "scored_images": readouts.held_out.count,
                "feature_parameters": sum(weight.numel() for weight in encoder.network.weights()),
                "readout_parameters": sum(parameter.numel() for parameter in head.parameters()),
            },
        )

    def _draw(self, names: list[str], encoder: Encoder) -> None:
        for layer, picture in enumerate(layer_pictures(encoder)):
            for name in names:
                write_atomically(self.folder.figure_path(name, layer), picture)

    def _train(self, names: list[str]) -> None:
        first: Condition = self.manifest.conditions[names[0]]
        whole, seed = sources.load(self.launch.source, self.launch.side), self.job.seed
        rule, code = (
            load_rule(first.settings.rule, self.launch.rule_folder) if first.settings.own_rule else (None, first.code)
        )
        if whole.digest != self.manifest.data.digest or code != first.code:
            raise HpcaError("the data or the rule's file changed after this run began")
        data = whole.select(first.settings.data)
        needs = [
            capacity.estimate(self.manifest.conditions[name].settings, data, self.manifest.precision) for name in names
        ]
        machine = self._machine(max(needs, key=lambda need: need.memory))
        encoder, learned = learn_encoder(first.settings, data.train, seed, machine, self._checkpoint("hebbian"), rule)
        if seed == 0:
            self._draw(names, encoder)
        readouts = Readouts(encoder, data, seed, machine)
        with readouts.stores:
            for name in names:
                try:
                    if not self._copy_twin(name):
                        self._read_out(name, readouts, learned, data.classes)
                except HpcaError as error:
                    self._fail([name], error)

    def __call__(self) -> None:
        names = [name for name in self.launch.unfinished(self.job) if not self._copy_twin(name)]
        try:
            if names:
                with console.task(f"{names[0]}, seed {self.job.seed}", None):
                    self._train(names)
        except Exception as error:
            if isinstance(error, OSError) and error.errno in _STOPS_THE_RUN:
                raise
            self._fail(self.launch.unfinished(self.job), error)
        shutil.rmtree(self.scratch, ignore_errors=True)


def work(launch: Launch, jobs: list[Job], worker: int = 0, after_each: Callable[[], None] = lambda: None) -> None:
    """Do the jobs that nobody else is doing; then wait for the others, and finish any that were dropped."""
    device = choose_device(launch.device, worker)
    for blocking in (False, True):
        for job in jobs:
            if not launch.unfinished(job):
                continue
            if blocking and launch.workers == 1:
                console.note(f"Waiting for {job.conditions[0]}, seed {job.seed}: another command is running it.")
            try:
                with launch.folder.lock(job.key).acquire(blocking=blocking):
                    _JobRun(launch, job, device)()
            except Timeout:
                continue
            after_each()
