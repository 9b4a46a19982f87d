"""What a run folder stores, as types. docs/formats.md describes it for readers."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_serializer

from hpca_mode.config.evaluations import ACCURACY, EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import USEFUL_GAIN
from hpca_mode.config.tuning import Space
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.support.files import fingerprint

FORMAT = 5
#: A study's name for a condition, with room for the ending of a control or a tuning trial.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,119}$")]


class Condition(BaseModel):
    settings: Settings
    reference: str | None = None
    title: str | None = None
    #: The tuned condition whose chosen values it has: itself, or one that it refers to.
    tuned_as: str | None = None
    #: A digest of what the user wrote for it. Formats 1 to 3 have none.
    asked: str = ""
    seeds: list[int]
    dataset: str
    #: The learner's layers, and its weight matrices.
    depth: int
    matrices: int
    #: A digest of code that the settings do not name in full: the user's rules or learner, or edits to an upstream.
    code: str = ""
    #: What earlier releases would have stored as `code`: one from format 2, and one that leaves out a rule's helpers.
    earlier_code: tuple[str, ...] = Field((), exclude=True)
    #: A digest of the images that it trains and is scored on, and two facts about the scored ones.
    images: str = ""
    majority_rate: float | None = None
    duplicates: int | None = None
    #: Of a tuning trial: the values that it tries.
    values: dict[str, Any] = {}

    @property
    def feature_key(self) -> str:
        """A matched control has its condition's key, since it needs that one's kernel lengths."""
        settings = self.settings.as_control(None) if self.settings.control == "matched" else self.settings
        return fingerprint(settings.feature_settings(), self.code)

    def same_trial(self, other: "Condition") -> bool:
        return (self.settings, self.code) == (other.settings, other.code)


class DataFacts(BaseModel):
    name: str
    digest: str
    protocol: str
    shape: tuple[int, int, int]
    classes: list[str]
    #: How it was read when `digest` was taken.
    side: int | None = None
    reading: LoadOptions = LoadOptions()
    pixel_range: str | None = None


class Attempt(BaseModel):
    values: dict[str, Any]
    #: The score on the validation split, by the tuning's `objective`. None where the trial failed or was pruned.
    accuracy: float | None
    #: The accuracy of the condition's own readout, which breaks ties. Formats 1 to 4 have it under `accuracy`.
    protocol_accuracy: float | None = None
    #: Under pruning: the score after learning from a part of the training images.
    screened: float | None = None
    pruned: bool = False


#: What tuning maximises: the verdict's balanced accuracy under ridge, the accuracy of the condition's own readout,
#: or the mean of the two.
Objective = Literal["ridge", "protocol", "both"]


class Tuned(BaseModel):
    #: A digest of the space, and of the settings and code that were tuned.
    key: str
    space: Space
    trials: list[Attempt]
    prune: bool = False
    widen: bool = False
    #: Formats 1 to 4 always took the protocol's accuracy.
    objective: Objective = "protocol"

    @property
    def best(self) -> Attempt:
        """The trial with the highest score. Of equal ones it is the most accurate, and then the earliest."""

        def rank(trial: Attempt) -> tuple[float, float]:
            return -1 if trial.accuracy is None else trial.accuracy, trial.protocol_accuracy or 0

        return max(self.trials, key=rank)


class RunSpec(BaseModel):
    """run.json"""

    format: int = FORMAT
    study: str
    scale: Literal["paper", "quick", "custom"]
    base_scale: Literal["paper", "quick"]
    #: The `--set` flags and the study's own `settings`.
    changes: dict[str, Any] = {}
    data: DataFacts
    backend: str
    precision: str
    conditions: dict[Name, Condition]
    compare: dict[str, list[tuple[str, str]]] = {}
    useful_gain: float = USEFUL_GAIN
    evaluate: list[EvalSpec] = []
    tuning: dict[Name, Tuned] = {}
    #: Each tuned condition's choice, as it stands in `tuning`, for readers of the file.
    chosen: dict[Name, dict[str, Any]] = {}
    #: The bundled records that a report shows beside these.
    beside: Name | None = None
    environment: dict[str, Any] = {}

    def trials(self) -> list[tuple[str, int]]:
        return [(name, seed) for name, condition in self.conditions.items() for seed in condition.seeds]


class Measurement(BaseModel):
    point: EvalSpec
    accuracy: float | None = None
    #: Of ridge, for each labelled image.
    penalty: float | None = None
    #: Under a corruption or an attack: the accuracy on the same images without it.
    clean: float | None = None
    #: Why an attack was not made.
    refused: str | None = None
    #: What a measure of a layer gave: its rows, None where undefined, and its lists, which are for plots.
    values: dict[str, float | None] = {}
    lists: dict[str, list[float | None]] = {}

    @property
    def rows(self) -> dict[str, float | None]:
        return self.values if self.accuracy is None else {ACCURACY: self.accuracy}

    @field_serializer("point")
    def _without_empty_keys(self, point: EvalSpec) -> dict[str, Any]:
        return point.model_dump(exclude_none=True)


class Scored(BaseModel):
    """scored/DIGEST.json: what a verdict needs to know of the scored images, in their order."""

    format: int = FORMAT
    classes: list[str]
    labels: list[int]
    #: Copies of an image share a number.
    groups: list[int]


class Ridge(BaseModel):
    """The readout that a verdict rests on."""

    balanced_accuracy: float
    penalty: float
    #: The digest of the scored images, and a class for each of them.
    scored: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    predictions: list[int]
    #: The layer that it read, counted from 1, where the last one is no wider than the classes.
    layer: int | None = None
    #: The number of classes that were left out of the fit, because none of their images is scored.
    unscored_classes: int = 0


class Record(BaseModel):
    """trials/CONDITION.seedN.json"""

    format: int = FORMAT
    condition: Name
    seed: int
    status: Literal["done", "failed"]
    backend: str
    precision: str
    error: str | None = None
    accuracy: float | None = None
    #: Formats 1 to 3 have none, and neither has a tuning trial of format 4.
    ridge: Ridge | None = None
    #: For each layer: ‖W − W₀‖/‖W₀‖, the mean angle that its kernels turned, and the mean ratio of their lengths.
    weight_change: list[float] = []
    angle: list[float] = []
    length_ratio: list[float] = []
    #: Whether the angles tell all that was learned, as they do unless a rule has a response of its own.
    linear: bool | None = None
    #: hebbian, features, readout, ridge. Conditions that share features each report the shared stages.
    seconds: dict[str, float] = {}
    #: loss, train_accuracy, accuracy: a value an epoch.
    curves: dict[str, list[float | None]] = {}
    #: train_images, scored_images, feature_parameters, readout_parameters; and from format 4 on, image_operations,
    #: images_seen, learning_operations and peak_bytes.
    counts: dict[str, int] = {}
    #: Name → (the images seen, the mean of what the learner or its rule reported).
    learning: dict[str, list[tuple[int, float | None]]] = {}
    #: Under `hebbian.order: by-class`: (the class whose turn has ended, each class's recall then).
    by_class: list[tuple[int, list[float | None]]] = []
    #: Those that the study asked for, and the representation that a trial gets where it is cheap.
    measurements: list[Measurement] = []
    by_default: list[Measurement] = []
    #: The condition that was run, where two come out the same.
    same_as: str | None = None
    #: Of the code that computed it. Formats 1 and 2 have none.
    revision: str | None = None
    #: The names of those in kernels/ that it took. Formats 1 to 3 do not say.
    fast_paths: list[str] | None = None
    environment: dict[str, Any] = {}

    def lacks(self, points: tuple[EvalSpec, ...]) -> list[EvalSpec]:
        have = {one.point for one in self.measurements}
        return [point for point in points if point not in have]
