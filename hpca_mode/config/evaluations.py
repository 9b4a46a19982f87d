"""The `evaluate` section of a study, which asks for further measurements of the learned features.

An `Evaluation` is what the user writes. Its keys may hold lists, and each combination of values is one `EvalSpec`.
"""

from itertools import product
from typing import Annotated, Any, Final, Literal, Self

from pydantic import AfterValidator, Field, PositiveInt, model_validator

from hpca_mode.config import builtin_names
from hpca_mode.config.base import OneOrMore, SettingsModel, setting
from hpca_mode.errors import describe_unknown_name

#: The name of a condition's own readout, in the table of measurements.
PROTOCOL = "protocol"
#: The default measure, which is the only one that trains a classifier.
ACCURACY = "accuracy"
#: The name of the evaluation, and of the readout, for a learner that classifies images itself with `predict`.
OWN: Final = "own"
#: The readout that trains a copy of the network too.
FINETUNE = "finetune"
FINETUNE_BATCH_SIZE = 32
#: The name of the evaluation that every trial gets. Its space keeps any study from using it.
BY_DEFAULT = "by default"
#: The name of the list in which the measure `rsa` gives the lower and the upper bound of the noise ceiling.
NOISE_CEILING = "noise_ceiling"

#: The largest number of measurements that a study may ask of each trial.
MAX_MEASUREMENTS = 500
DEFAULT_GRID = 4
#: The number of scored images that a measure reads by default, with the exceptions. None means all of them.
_DEFAULT_IMAGES = 4000
_DEFAULT_IMAGES_BY_MEASURE = {ACCURACY: None, "tsne": 1000}
#: The strength at which each corruption and attack leaves an image unchanged.
NEUTRAL_STRENGTHS = {"noise": 0.0, "blur": 0.0, "contrast": 1.0, "occlusion": 0.0, "pgd": 0.0}
_CLASSIFIER_KEYS = ("readout", "labels_per_class", "neighbours", "epochs", "corruption", "attack")


def _check_readout_name(name: str) -> str:
    if name not in builtin_names.READOUTS:
        raise ValueError(describe_unknown_name("readout", name, builtin_names.READOUTS))
    return name


def _check_measure_name(name: str) -> str:
    valid_names = [ACCURACY, *builtin_names.MEASURES]
    if name not in valid_names and not builtin_names.is_user_code(name):
        raise ValueError(describe_unknown_name("measure", name, valid_names))
    return name


ReadoutName = Annotated[str, AfterValidator(_check_readout_name)]
MeasureName = Annotated[str, AfterValidator(_check_measure_name)]
Fractions = OneOrMore[Annotated[float, Field(ge=0, le=1)]]


class EvalSpec(SettingsModel):
    """One measurement that an evaluation asks of every trial. Records store it beside the result."""

    evaluation: str = Field(description="The name of the evaluation that asks for it.")
    measure: MeasureName = setting(ACCURACY, "The quantity that is measured.")
    readout: ReadoutName | Literal["own"] = setting(PROTOCOL, "The classifier, if the measure is an accuracy.")
    layer: int | None = setting(None, "The layer to read, counted from 1, or None for the usual features.")
    labels_per_class: int | None = setting(None, "The number of labelled images per class, or None for all.")
    at: float | None = setting(None, "The fraction of the Hebbian stage after which to measure, or None for its end.")
    data: str | None = setting(None, "The name of other data that the classifier is trained and scored on.")
    digest: str | None = setting(None, "The fingerprint of that other data.")
    neighbours: int = setting(20, "The k of the readout `knn`.")
    epochs: int | None = setting(None, "The epochs of the readout `finetune`.")
    grid: int = setting(DEFAULT_GRID, "The largest side that a layer before the last is averaged to.")
    images: int | None = setting(None, "The number of scored images to read, or None for all.")
    to: str | None = setting(None, "The condition that the features are compared with.")
    rdm: str | None = setting(None, "The name of the file of measured dissimilarities, if `data` holds stimuli.")
    code: str | None = setting(None, "The fingerprint of the measure's code, if it is the user's own.")
    corruption: str | None = setting(None, "The corruption that is applied to the scored images.")
    attack: str | None = setting(None, "The adversarial attack that is applied to the scored images.")
    strength: float | None = setting(None, "The strength of the corruption or attack.")

    @property
    def degradation(self) -> str | None:
        """The name of the corruption or attack, or None if the images are clean."""
        return self.corruption or self.attack


class Corruptions(SettingsModel):
    """The strengths at which each corruption is applied to the scored images."""

    noise: Fractions | None = setting(None, "The SDs of the Gaussian noise that is added to pixels on 0–1.")
    blur: OneOrMore[Annotated[float, Field(ge=0, le=100)]] | None = setting(
        None, "The SDs of a Gaussian blur, in pixels."
    )
    contrast: Fractions | None = setting(None, "The fractions of the contrast that are left.")
    occlusion: Fractions | None = setting(None, "The fractions of the image that a grey box covers.")


class Attacks(SettingsModel):
    """The strengths at which each adversarial attack is applied to the scored images."""

    pgd: Fractions | None = setting(None, "The largest changes that a PGD attack may make to any pixel on 0–1.")


def _distinct_or_none(values: tuple[Any, ...] | None) -> list[Any]:
    return list(dict.fromkeys(values or [None]))


class Evaluation(SettingsModel):
    """One entry of a study's `evaluate` section."""

    measure: MeasureName = setting(ACCURACY, "What is measured: `accuracy`, a builtin measure, or `file.py:function`.")
    readout: ReadoutName = setting(PROTOCOL, "The classifier, where `protocol` is the condition's own readout.")
    layer: OneOrMore[PositiveInt] | None = setting(
        None, "The layers to read, counted from 1; by default the features that the readout takes."
    )
    labels_per_class: OneOrMore[PositiveInt] | None = setting(
        None, "The numbers of labelled images per class that the classifier gets; by default all."
    )
    at: Fractions | None = setting(None, "The fractions of the Hebbian stage at which to measure; by default its end.")
    data: str | None = setting(None, "Other data to train and score the classifier on, which is resized as needed.")
    neighbours: PositiveInt = setting(20, "The number of neighbours that vote in the readout `knn`.")
    epochs: Annotated[int, Field(gt=0, le=10_000)] = setting(20, "The number of epochs of the readout `finetune`.")
    grid: PositiveInt = setting(
        DEFAULT_GRID, "A layer before the last is averaged to at most this many positions per side."
    )
    images: Annotated[int, Field(ge=2)] | None = setting(None, "Read a stratified sample of this many scored images.")
    to: str | None = setting(None, "The condition that the features are compared with.")
    rdm: str | None = setting(
        None, "For `rsa`, an .npy or .csv file of the measured dissimilarities between the stimuli that `data` holds."
    )
    corruption: Corruptions = setting(Corruptions(), "The corruptions that are applied to the scored images.")
    attack: Attacks = setting(Attacks(), "The adversarial attacks that are applied to the scored images.")

    @model_validator(mode="after")
    def _check_keys_suit_the_measure(self) -> Self:
        if self.measure != ACCURACY:
            for key in _CLASSIFIER_KEYS:
                if key in self.model_fields_set:
                    raise ValueError(f"{key} belongs to an accuracy, and has no effect on the measure {self.measure}")
        if "epochs" in self.model_fields_set and self.readout != FINETUNE:
            raise ValueError(f"epochs belongs to the readout finetune, and has no effect on the readout {self.readout}")
        if self.measure == "similarity" and not self.to:
            raise ValueError("the measure similarity needs `to`, the condition to compare with")
        if self.to and self.measure != "similarity" and not builtin_names.is_user_code(self.measure):
            raise ValueError(f"`to` has no effect on the measure {self.measure}")
        if self.measure == "rsa" and not self.rdm:
            raise ValueError("the measure rsa needs `data`, a folder of stimuli, and `rdm`, their dissimilarities")
        if self.rdm and self.measure != "rsa" and not builtin_names.is_user_code(self.measure):
            raise ValueError(f"`rdm` has no effect on the measure {self.measure}")
        if self.rdm and (self.images or not self.data):
            raise ValueError("`rdm` needs `data`, a folder of stimuli, and reads all of them, so it takes no `images`")
        if self.attack.pgd and self.readout == "knn":
            raise ValueError("an attack needs a gradient, and knn's choice of neighbours has none; use ridge")
        return self

    def _degradations(self) -> list[dict[str, Any]]:
        """Return the `EvalSpec` fields of each corruption and attack at each strength, or one empty entry."""
        degradations = []
        for field, section in (("corruption", self.corruption), ("attack", self.attack)):
            for name, strengths in section:
                for strength in dict.fromkeys(strengths or ()):
                    degradations.append({field: name, "strength": strength})
        return degradations or [{}]

    @property
    def size(self) -> int:
        """The number of measurements that it asks of each trial, counted without building them."""
        count = len(self._degradations())
        for values in (self.at, self.labels_per_class, self.layer):
            if values:
                count *= len(values)
        return count

    def eval_specs(self, name: str) -> list[EvalSpec]:
        """Return one spec for each combination of the listed values. `name` is this evaluation's name in the study."""
        shared = self.model_dump(include={"measure", "readout", "data", "neighbours", "grid", "to", "rdm", "code"})
        if self.readout == FINETUNE:
            shared["epochs"] = self.epochs
        images = self.images or _DEFAULT_IMAGES_BY_MEASURE.get(self.measure, _DEFAULT_IMAGES)
        if self.rdm:
            images = None
        combinations = product(
            _distinct_or_none(self.at),
            _distinct_or_none(self.labels_per_class),
            _distinct_or_none(self.layer),
            self._degradations(),
        )
        specs = []
        for at, labels_per_class, layer, degradation in combinations:
            varied = {"at": at, "labels_per_class": labels_per_class, "layer": layer} | degradation
            specs.append(EvalSpec(evaluation=name, images=images, **shared, **varied))
        return specs


class UserEvaluation(Evaluation):
    """An evaluation by a measure of the user's own, after that measure's code has been found."""

    code: str = Field(description="The fingerprint of the measure's code.")
