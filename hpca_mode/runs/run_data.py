"""The images of one run, loaded once in each process and then passed on."""

from collections.abc import Callable
from functools import lru_cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpca_mode.config.base import Shape
from hpca_mode.config.settings import DataSettings
from hpca_mode.data import sources
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.load_options import LoadOptions

if TYPE_CHECKING:
    from hpca_mode.data.stimuli import Stimuli

#: A selection may hold a resized copy of its images, so only the most recent ones are kept.
MAX_KEPT_SELECTIONS = 4


def _select(dataset: Dataset, settings: DataSettings, shape: Shape | None) -> Dataset:
    selection = dataset.select(settings)
    if shape is None:
        return selection
    train = selection.train.labelled().with_shape(shape, dataset.name)
    test = selection.test.with_shape(shape, dataset.name)
    return Dataset(selection.name, selection.classes, train, test)


class RunData:
    """The data set of a run, and any other data sets that its evaluations use.

    Each is loaded when it is first needed. Image files are resized as they are decoded, so they are loaded once for
    each image size. Pickling leaves the images out, and a worker process loads them for itself.

    Args:
        source: The name of a built-in data set, or an absolute path.
        options: How to read `source`.
        other_sources: The source of each evaluation that has `data` of its own, by the evaluation's name.
        rdm_sources: The file of each evaluation that has `rdm`, by the evaluation's name.
    """

    def __init__(
        self,
        source: str,
        options: LoadOptions,
        other_sources: dict[str, str],
        rdm_sources: dict[str, str] | None = None,
    ) -> None:
        self.source = source
        self.options = options
        self.other_sources = other_sources
        self.rdm_sources = rdm_sources or {}
        self._stimuli: dict[tuple[str, Shape], Stimuli] = {}
        self._datasets: dict[tuple[str, int | None, LoadOptions], Dataset] = {}
        # With this cache, consecutive trials neither resize nor hash their images again.
        self._select: Callable[..., Dataset] = lru_cache(maxsize=MAX_KEPT_SELECTIONS)(_select)

    def __reduce__(self) -> tuple[Any, ...]:
        return RunData, (self.source, self.options, self.other_sources, self.rdm_sources)

    def _load_once(self, source: str, image_size: int | None, options: LoadOptions) -> Dataset:
        if not sources.depends_on_image_size(source):
            image_size = None  # Arrays are loaded as they are, and resized when they are selected.
        key = (source, image_size, options)
        if key not in self._datasets:
            self._datasets[key] = sources.load_dataset(source, image_size, options)
        return self._datasets[key]

    def load(self, image_size: int | None) -> Dataset:
        """Return the run's whole data set. Image files are decoded at `image_size`."""
        return self._load_once(self.source, image_size, self.options)

    def select(self, settings: DataSettings) -> Dataset:
        """Return the images that a condition trains on and, as `test`, those that it is scored on."""
        return self._select(self.load(settings.image_size), settings, None)

    def load_other(self, evaluation: str, image_size: int | None) -> Dataset:
        """Return the whole data set that the named evaluation uses in place of the run's."""
        return self._load_once(self.other_sources[evaluation], image_size, LoadOptions())

    def select_other(self, evaluation: str, settings: DataSettings, shape: Shape) -> Dataset:
        """Return the labelled images of an evaluation's own data, converted to the network's input `shape` (C×H×W)."""
        _, height, width = shape
        dataset = self.load_other(evaluation, height if height == width else None)
        return self._select(dataset, settings.model_copy(update={"image_size": None}), shape)

    def load_stimuli(self, evaluation: str, shape: Shape) -> "Stimuli":
        """Return the stimuli of an evaluation that has `rdm`, converted to the network's input `shape` (C×H×W)."""
        # The module imports pandas, which a mistyped command must not wait for.
        from hpca_mode.data.stimuli import load_stimuli

        if (evaluation, shape) not in self._stimuli:
            source = Path(self.other_sources[evaluation])
            self._stimuli[evaluation, shape] = load_stimuli(source, Path(self.rdm_sources[evaluation]), shape)
        return self._stimuli[evaluation, shape]

    def identify_other(self, evaluation: str, image_size: int | None) -> dict[str, str]:
        """Return the fields of an `EvalSpec` that identify an evaluation's own data, which are never paths.

        `image_size` is the size at which the run's own data is read for its digest.
        """
        shape = self.load(image_size).train.shape
        if evaluation not in self.rdm_sources:
            dataset = self.load_other(evaluation, shape[1])
            return {"data": dataset.name, "digest": dataset.digest}
        return {
            "data": sources.make_safe_name(Path(self.other_sources[evaluation]).name),
            "digest": self.load_stimuli(evaluation, shape).digest,
            "rdm": sources.make_safe_name(Path(self.rdm_sources[evaluation]).name),
        }
