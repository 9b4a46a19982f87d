"""`TrialLog`, which writes each trial's numbers for TensorBoard as they come, under `--log tensorboard`.

A number is written once, however often it is offered. So a resumed trial offers all its history, and a trial that
finished without a log gets one from its record.
"""

from collections.abc import Callable, Iterable, Sequence
from typing import Any, NamedTuple, Self

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.errors import import_extra
from hpca_mode.layers.interface import StepMetrics
from hpca_mode.learners.batches import Stage
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.records import Measurement, Record
from hpca_mode.training.callbacks import Callback
from hpca_mode.training.results import LearningCurve


class _Scalar(NamedTuple):
    tag: str
    step: int
    value: float | None


class _TrialRun:
    """The TensorBoard run of one trial."""

    def __init__(self, folder: RunFolder, name: str, seed: int) -> None:
        self._path = folder.log_path(name, seed)
        self._writer: Any = None
        self._written: set[tuple[str, int]] = set()
        if self._path.exists():
            events = import_tensorboard().EventAccumulator(str(self._path), size_guidance={"scalars": 0}).Reload()
            self._written = {(tag, event.step) for tag in events.Tags()["scalars"] for event in events.Scalars(tag)}

    def write(self, scalars: Iterable[_Scalar]) -> None:
        new = [scalar for scalar in scalars if scalar.value is not None and scalar[:2] not in self._written]
        if not new:
            return
        if self._writer is None:
            from torch.utils.tensorboard import SummaryWriter  # It is slow to import, and needs the extra.

            self._writer = SummaryWriter(self._path)
        for tag, step, value in new:
            self._writer.add_scalar(tag, value, step)
            self._written.add((tag, step))
        self._writer.flush()

    def close(self) -> None:
        if self._writer is not None:
            self._writer.close()


def import_tensorboard() -> Any:
    """Return the module that reads TensorBoard's files, or raise HpcaError if the extra is not installed."""
    import_extra("tensorboard", extra="tensorboard", purpose="--log tensorboard")
    from tensorboard.backend.event_processing import event_accumulator

    return event_accumulator


class TrialLog:
    """The logs of some trials with one seed. Use it in a `with` statement. It writes only if `enabled`."""

    def __init__(self, folder: RunFolder, seed: int, enabled: bool) -> None:
        self._folder = folder
        self._seed = seed
        self.enabled = enabled
        self._runs: dict[str, _TrialRun] = {}

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *exception: object) -> None:
        for run in self._runs.values():
            run.close()

    def _write(self, name: str, scalars: Iterable[_Scalar]) -> None:
        if not self.enabled:
            return
        if name not in self._runs:
            self._runs[name] = _TrialRun(self._folder, name, self._seed)
        self._runs[name].write(scalars)

    def add_learning_curves(self, names: Sequence[str], curves: dict[str, LearningCurve]) -> None:
        """Log what the network has reported so far, against the images seen, for the conditions that share it."""
        for name in names:
            self._write(name, (_Scalar(f"learning/{key}", *point) for key, curve in curves.items() for point in curve))

    def add_readout_curves(self, name: str, curves: dict[str, list[float | None]]) -> None:
        """Log the readout's loss and accuracies against its epochs."""
        for key, values in curves.items():
            self._write(name, (_Scalar(f"readout/{key}", *point) for point in enumerate(values, start=1)))

    def add_measurement(self, name: str, measurement: Measurement) -> None:
        """Log an evaluation's numbers. Their step is the percentage of feature learning after which they were taken."""
        spec = measurement.point
        step = 100 if spec.at is None else round(100 * spec.at)
        self._write(name, (_Scalar(_make_tag(spec, key), step, value) for key, value in measurement.rows.items()))

    def add_record(self, record: Record) -> None:
        """Log all of a trial's record that is not logged yet."""
        name = record.condition
        self.add_learning_curves([name], record.learning)
        self.add_readout_curves(name, record.curves)
        ridge_accuracy = record.ridge.balanced_accuracy if record.ridge else None
        results = {"accuracy": record.accuracy, "ridge_balanced_accuracy": ridge_accuracy}
        self._write(name, (_Scalar(f"result/{key}", 100, value) for key, value in results.items()))
        for measurement in (*record.measurements, *record.by_default):
            self.add_measurement(name, measurement)


def _make_tag(spec: EvalSpec, key: str) -> str:
    """Return a tag such as `few/accuracy/layer=2/labels_per_class=10`."""
    options = {"layer": spec.layer, "labels_per_class": spec.labels_per_class, spec.degradation: spec.strength}
    parts = [f"{option}={value:g}" for option, value in options.items() if value is not None]
    return "/".join([spec.evaluation, key, *parts])


class CurveWatcher(Callback):
    """Passes the trainer's learning curves to a function whenever they have grown."""

    def __init__(self, on_growth: Callable[[dict[str, LearningCurve]], None]) -> None:
        self._on_growth = on_growth
        self._points = 0

    def on_batch_end(self, stage: Stage, steps_done: int, metrics: StepMetrics) -> None:
        curves = self.trainer.history.curves
        points = sum(map(len, curves.values()))
        if points > self._points:
            self._points = points
            self._on_growth(curves)


def log_finished_trials(folder: RunFolder) -> None:
    """Complete the logs from the folder's records, for the trials that ran without a log."""
    for record in folder.read_records():
        with TrialLog(folder, record.seed, enabled=True) as log:
            log.add_record(record)
