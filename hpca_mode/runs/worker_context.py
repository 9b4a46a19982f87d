"""All that a worker needs beside the folder. It holds this machine's paths, and so is never a record."""

from dataclasses import dataclass, field
from functools import lru_cache

from hpca_mode.config.base import Shape
from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import DataSettings, Settings
from hpca_mode.data import sources
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.learners.summary import ModelSummary
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.folder import Job, RunFolder
from hpca_mode.training.runtime import Runtime


@lru_cache(maxsize=4)
def selection(whole: Dataset, part: DataSettings, shape: Shape | None = None) -> Dataset:
    """Kept, so that consecutive trials neither resize nor digest their images again."""
    data = whole.select(part)
    if shape is None:
        return data
    train, test = (split.fitted(shape, whole.name) for split in (data.train.labelled(), data.test))
    return Dataset(data.name, data.classes, train, test)


@dataclass(frozen=True)
class WorkerContext:
    folder: RunFolder
    source: str
    reading: LoadOptions
    library: Registry
    device: str
    feature_bytes: float
    keep_models: bool = False
    workers: int = 1
    points: tuple[EvalSpec, ...] = ()
    #: Evaluation → the source of its other data.
    others: dict[str, str] = field(default_factory=dict)
    #: Its trials only choose values, so they draw no pictures and count no operations.
    tuning: bool = False

    def data(self, part: DataSettings) -> Dataset:
        """Image files are read at the condition's own size, whatever size the others have."""
        return selection(sources.load(self.source, part.image_size, self.reading), part)

    def outline(self, settings: Settings) -> ModelSummary:
        data = self.data(settings.data)
        return Runtime(library=self.library).outline(settings, data.train.shape, len(data.classes))

    def other_data(self, point: EvalSpec, part: DataSettings, shape: Shape) -> Dataset:
        whole = sources.load(self.others[point.evaluation], shape[1] if shape[1] == shape[2] else None)
        return selection(whole, part.model_copy(update={"image_size": None}), shape)

    def needs_readout(self, name: str, seed: int) -> bool:
        record = self.folder.record(name, seed)
        wants_model = record is not None and record.status == "done" and self.keep_models
        return record is None or (wants_model and not self.folder.model_path(name, seed).exists())

    def lacking(self, name: str, seed: int) -> list[EvalSpec]:
        record = self.folder.record(name, seed) if self.points else None
        return list(self.points) if record is None else record.lacks(self.points) if record.status == "done" else []

    def unfinished(self, job: Job) -> list[str]:
        return [name for name in job.conditions if self.needs_readout(name, job.seed) or self.lacking(name, job.seed)]
