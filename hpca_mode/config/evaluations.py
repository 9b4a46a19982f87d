"""A study's `evaluate:`: further measurements of features that are learned once."""

from itertools import product
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from hpca_mode import evaluation as measures
from hpca_mode.config.base import OneOrMore, SettingsModel, setting
from hpca_mode.errors import unknown

#: What the table of measurements calls a condition's own readout.
PROTOCOL = "protocol"
ACCURACY = "accuracy"
#: The evaluation, and the readout, of a learner that classifies images itself with `predict`.
OWN: Final = "own"
#: The evaluation that every trial gets. No study can give this name.
BY_DEFAULT = "by default"
MOST_POINTS = 500
GRID = 4
#: The scored images that a measure of a layer reads, unless its evaluation says otherwise.
IMAGES = 4000
_IMAGES_OF = {ACCURACY: None, "tsne": 1000}
#: The strength at which each corruption and attack leaves an image as it is.
HARMLESS = {"noise": 0.0, "blur": 0.0, "contrast": 1.0, "occlusion": 0.0, "pgd": 0.0}
_OF_A_CLASSIFIER = "readout", "labels_per_class", "neighbours", "corruption", "attack"


def _known_readout(name: str) -> str:
    if name not in measures.READOUTS:
        raise ValueError(unknown("readout", name, measures.READOUTS))
    return name


def _known_measure(name: str) -> str:
    if name != ACCURACY and name not in measures.BUILTIN and ":" not in name:
        raise ValueError(unknown("measure", name, [ACCURACY, *measures.BUILTIN]))
    return name


Kind = Annotated[str, AfterValidator(_known_readout)]
Measure = Annotated[str, AfterValidator(_known_measure)]
Shares = OneOrMore[Annotated[float, Field(ge=0, le=1)]]


class EvalSpec(SettingsModel):
    """One measurement that an evaluation asks of every trial."""

    evaluation: str
    measure: Measure = ACCURACY
    readout: Kind | Literal["own"] = "protocol"
    layer: int | None = None
    labels_per_class: int | None = None
    at: float | None = None
    #: The name and digest of other data.
    data: str | None = None
    digest: str | None = None
    neighbours: int = 20
    grid: int = GRID
    images: int | None = None
    to: str | None = None
    #: A digest of a measure of the user's.
    code: str | None = None
    corruption: str | None = None
    attack: str | None = None
    strength: float | None = None

    @property
    def damage(self) -> str | None:
        """What is done to the scored images."""
        return self.corruption or self.attack


class Corruptions(SettingsModel):
    noise: Shares | None = setting(None, "The SD of Gaussian noise, for pixels on 0–1")
    blur: OneOrMore[Annotated[float, Field(ge=0, le=100)]] | None = setting(None, "A Gaussian's SD, in pixels")
    contrast: Shares | None = setting(None, "The share of the contrast that is left")
    occlusion: Shares | None = setting(None, "The share of the image that a grey box covers")


class Attacks(SettingsModel):
    pgd: Shares | None = setting(None, "The most that any pixel may change, on 0–1")


class Evaluation(SettingsModel):
    measure: Measure = setting(ACCURACY, "What is measured: a builtin measure, or `file.py:function`")
    readout: Kind = setting("protocol", "The classifier; `protocol` is the condition's own")
    layer: OneOrMore[PositiveInt] | None = setting(
        None, "The layers to read, counted from 1; by default the usual features"
    )
    labels_per_class: OneOrMore[PositiveInt] | None = setting(None, "Labelled images of each class; by default all")
    at: Shares | None = setting(None, "Shares of the Hebbian stage, from 0 to 1; by default its end")
    data: str | None = setting(None, "Other data to train and score the classifier on, resized as needed")
    neighbours: PositiveInt = setting(20, "The k of `knn`")
    grid: PositiveInt = setting(GRID, "A layer before the last is averaged to at most this many positions a side")
    images: Annotated[int, Field(ge=2)] | None = setting(None, "Read a stratified sample of the scored images")
    to: str | None = setting(None, "The condition that the features are compared with")
    corruption: Corruptions = Corruptions()
    attack: Attacks = Attacks()

    @model_validator(mode="after")
    def _keys_suit_the_measure(self) -> Self:
        if self.measure != ACCURACY and (strays := [key for key in _OF_A_CLASSIFIER if key in self.model_fields_set]):
            raise ValueError(f"{strays[0]} belongs to an accuracy, and has no effect on the measure {self.measure}")
        if self.measure == "similarity" and not self.to:
            raise ValueError("the measure similarity needs `to`, the condition to compare with")
        if self.to and self.measure != "similarity" and ":" not in self.measure:
            raise ValueError(f"`to` has no effect on the measure {self.measure}")
        if self.attack.pgd and self.readout == "knn":
            raise ValueError("an attack needs a gradient, and knn's choice of neighbours has none; use ridge")
        return self

    @property
    def _damages(self) -> list[dict[str, Any]]:
        found = [
            {family: name, "strength": strength}
            for family in ("corruption", "attack")
            for name, strengths in getattr(self, family)
            for strength in dict.fromkeys(strengths or ())
        ]
        return found or [{}]

    @property
    def size(self) -> int:
        return len(self.layer or [0]) * len(self.labels_per_class or [0]) * len(self.at or [0]) * len(self._damages)

    def points(self, name: str) -> list[EvalSpec]:
        shared = self.model_dump(include={"measure", "readout", "data", "neighbours", "grid", "to", "code"})
        shared |= {"evaluation": name, "images": self.images or _IMAGES_OF.get(self.measure, IMAGES)}
        axes = {key: dict.fromkeys(getattr(self, key) or [None]) for key in ("at", "labels_per_class", "layer")}
        return [
            EvalSpec.model_validate(shared | dict(zip(axes, values, strict=True)) | damage)
            for values in product(*axes.values())
            for damage in self._damages
        ]


class OwnEvaluation(Evaluation):
    """By a measure of the user's, once its code has been found."""

    code: str
