"""The JSON files of a run folder, as pydantic models. docs/formats.md describes them for users.

The field names are the stored keys, so they cannot be renamed. A field that an earlier format lacks has a default.
"""

from collections.abc import Iterable, Sequence
from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field, field_serializer

from hpca_mode.config.builtin_names import is_user_code
from hpca_mode.config.evaluations import ACCURACY, EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import USEFUL_GAIN
from hpca_mode.config.tuning import SearchSpace
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.support.files import fingerprint

FORMAT = 5
#: The name of a condition. It may be longer than in a study file, to allow for a control's or a tuning trial's suffix.
Name = Annotated[str, Field(pattern=r"^[A-Za-z0-9][A-Za-z0-9._-]{0,119}$")]


class Condition(BaseModel):
    """One condition of a run: its settings and seeds, and what identifies its code and images."""

    settings: Settings
    #: The condition that this one is compared with. For a control, it is the condition that the control belongs to.
    reference: str | None = None
    title: str | None = None
    #: The tuned condition whose chosen values this one uses: itself, or one that it refers to.
    tuned_as: str | None = None
    #: A fingerprint of the settings that the user wrote for it. Formats 1 to 3 have none.
    asked: str = ""
    seeds: list[int]
    dataset: str
    #: The number of the network's layers.
    depth: int
    #: The number of the network's weight matrices.
    matrices: int
    #: A fingerprint of the user's rules, learner and views, of edits to an upstream, or of pretrained weights.
    code: str = ""
    #: Fingerprints of a learner's initial weights, by the machines on which each holds. Formats 1 to 4 have none.
    starting_weights: dict[str, str] = {}
    #: A digest of the images that it trains and is scored on.
    images: str = ""
    #: The accuracy, in percent, of always predicting the most common class of the scored images.
    majority_rate: float | None = None
    #: The number of scored images that are also training images.
    duplicates: int | None = None
    #: The values that it tries, if it is a tuning trial or a cell of a sweep.
    values: dict[str, Any] = {}
    #: The swept condition, if this is a cell of a sweep or the control of one.
    sweep: str | None = None
    baseline: bool = False
    #: The publications of its rules or its learner. Formats 1 to 4 have none.
    references: list[str] | None = None
    #: The names of the evaluations that it leaves out.
    skip: list[str] = []

    def select_eval_specs(self, eval_specs: Sequence[EvalSpec]) -> list[EvalSpec]:
        """Return the measurements that apply to this condition. A baseline may lack some layers that others have."""
        return [spec for spec in eval_specs if spec.evaluation not in self.skip and (spec.layer or 0) <= self.depth]

    @property
    def feature_key(self) -> str:
        """A key that is equal for conditions that share their learned features, and so run in the same job.

        A matched control has the key of its condition, because it needs the kernel lengths that the condition learns.
        """
        settings = self.settings.as_control(None) if self.settings.control == "matched" else self.settings
        return fingerprint(settings.feature_settings(), self.code)

    def is_same_trial(self, other: "Condition") -> bool:
        """Return whether the two conditions give the same result from the same seed."""
        return self.settings == other.settings and self.code == other.code and self.starts_from(other.starting_weights)

    def starts_from(self, fingerprints: dict[str, str]) -> bool:
        """Return whether these fingerprints of initial weights agree with its own, wherever they can be compared."""
        return all(self.starting_weights.get(machine, value) == value for machine, value in fingerprints.items())


def list_swept_keys(conditions: Iterable[Condition]) -> list[str]:
    """Return the keys that vary among these conditions' cells of sweeps, in the order of the study."""
    return list(dict.fromkeys(key for condition in conditions if condition.sweep for key in condition.values))


class DataInfo(BaseModel):
    """The identity of a run's data set, and how it was read."""

    name: str
    digest: str
    #: The data set whose architectures and schedules apply: cifar10, mnist or stl10.
    protocol: str
    #: Channels, height and width.
    shape: tuple[int, int, int]
    classes: list[str]
    #: The size to which image files were resized when `digest` was taken.
    side: int | None = None
    reading: LoadOptions = LoadOptions()
    pixel_range: str | None = None


class TuningTrial(BaseModel):
    """One combination of values that tuning tried, and its scores."""

    values: dict[str, Any]
    #: The score on the validation split, by the tuning's `objective`. It is None if the trial failed or was pruned.
    accuracy: float | None
    #: The accuracy of the condition's own readout, which breaks ties. Formats 1 to 4 have it under `accuracy`.
    protocol_accuracy: float | None = None
    #: With pruning, the score after learning from a part of the training images.
    screened: float | None = None
    pruned: bool = False


#: What tuning maximises: the balanced accuracy of the verdict's ridge readout, the accuracy of the condition's own
#: readout, or the mean of the two.
Objective = Literal["ridge", "protocol", "both"]


class TuningResult(BaseModel):
    """The search space of one tuned condition, and all of its trials."""

    #: A fingerprint of the space, and of the settings and code that were tuned.
    key: str
    space: SearchSpace
    trials: list[TuningTrial]
    prune: bool = False
    widen: bool = False
    #: Formats 1 to 4 always used the accuracy of the condition's own readout.
    objective: Objective = "protocol"
    #: The version of Optuna that proposed the first trials. Formats 1 to 4 have none.
    optuna: str | None = None

    @property
    def best(self) -> TuningTrial:
        """The trial with the highest score. Ties go to the more accurate readout, and then to the earlier trial."""

        def rank(trial: TuningTrial) -> tuple[float, float]:
            score = -1 if trial.accuracy is None else trial.accuracy
            return score, trial.protocol_accuracy or 0

        return max(self.trials, key=rank)


class RunSpec(BaseModel):
    """The content of run.json: every trial that the folder should hold, with all that its result depends on."""

    format: int = FORMAT
    study: str
    #: It is `custom` once a setting differs from the study as written.
    scale: Literal["paper", "quick", "custom"]
    #: The scale that the user asked for.
    base_scale: Literal["paper", "quick"]
    #: The `--set` flags and the study's own `settings`.
    changes: dict[str, Any] = {}
    data: DataInfo
    backend: str
    precision: str
    conditions: dict[Name, Condition]
    #: Named families of pairs of conditions, which the report compares.
    compare: dict[str, list[tuple[str, str]]] = {}
    useful_gain: float = USEFUL_GAIN
    evaluate: list[EvalSpec] = []
    tuning: dict[Name, TuningResult] = {}
    #: The best values in `tuning`, repeated for people who read the file.
    chosen: dict[Name, dict[str, Any]] = {}
    #: The name of a bundled run folder whose results the report shows beside these.
    beside: Name | None = None
    environment: dict[str, Any] = {}
    #: For a `code` fingerprint in this folder, the later fingerprints that count as the same code. See code_history.py.
    same_code: dict[str, list[str]] = {}

    def trials(self) -> list[tuple[str, int]]:
        """Return the condition's name and the seed of every trial."""
        return [(name, seed) for name, condition in self.conditions.items() for seed in condition.seeds]

    @property
    def swept_keys(self) -> list[str]:
        """The keys that any sweep varies."""
        return list_swept_keys(self.conditions.values())

    @property
    def user_code_names(self) -> list[str]:
        """The sorted names of all the user's rules, learners, views and measures that the trials run."""
        names = {name for condition in self.conditions.values() for name in condition.settings.user_code_names}
        return sorted(names | {spec.measure for spec in self.evaluate if is_user_code(spec.measure)})

    def to_json(self) -> str:
        """Return the content of run.json. The key `same_code` appears only in a folder that needs it."""
        exclude = None if self.same_code else {"same_code"}
        return self.model_dump_json(exclude=exclude)


class Measurement(BaseModel):
    """The result of one `EvalSpec` for one trial: an accuracy, or the values of another measure."""

    point: EvalSpec
    accuracy: float | None = None
    #: The ridge penalty, per labelled image.
    penalty: float | None = None
    #: The relative learning rate that fine-tuning chose.
    rate: float | None = None
    #: With a corruption or an attack, the accuracy on the same images without it.
    clean: float | None = None
    #: The reason why an attack or fine-tuning was skipped.
    refused: str | None = None
    #: The named numbers that a measure of a layer returned. An undefined one is None.
    values: dict[str, float | None] = {}
    #: The named lists that a measure of a layer returned, which are for plots.
    lists: dict[str, list[float | None]] = {}

    @property
    def skipped_step(self) -> str:
        """What a message calls the step that was `refused`. An attack is skipped after the clean score is known."""
        return "fine-tuning" if self.clean is None else "the attack"

    @property
    def rows(self) -> dict[str, float | None]:
        """The named numbers of this measurement, each of which is a row in the table of measurements."""
        return self.values if self.accuracy is None else {ACCURACY: self.accuracy}

    @field_serializer("point")
    def _dump_without_empty_keys(self, eval_spec: EvalSpec) -> dict[str, Any]:
        return eval_spec.model_dump(exclude_none=True)


class ScoredLabels(BaseModel):
    """The content of scored/DIGEST.json: the label and group of each scored image, in the order of the predictions."""

    format: int = FORMAT
    classes: list[str]
    labels: list[int]
    #: Copies of an image, and the images of one subject, share a number.
    groups: list[int]


class RidgeRecord(BaseModel):
    """The result of the ridge readout on which a verdict rests."""

    balanced_accuracy: float
    penalty: float
    #: The digest of the scored images, which names their file in scored/.
    scored: Annotated[str, Field(pattern=r"^[0-9a-f]{16}$")]
    #: The predicted class of each scored image.
    predictions: list[int]
    #: The layer that it read, counted from 1, if the last layer has no more features than there are classes.
    layer: int | None = None
    #: The number of classes that were left out of the fit, because none of their images is scored.
    unscored_classes: int = 0


class Record(BaseModel):
    """The content of trials/CONDITION.seedN.json: the outcome of one trial."""

    format: int = FORMAT
    condition: Name
    seed: int
    status: Literal["done", "failed"]
    backend: str
    precision: str
    error: str | None = None
    #: The accuracy of the condition's own readout, in percent.
    accuracy: float | None = None
    #: Formats 1 to 3 have none, and neither has a tuning trial of format 4.
    ridge: RidgeRecord | None = None
    #: For each layer, ‖W − W₀‖/‖W₀‖.
    weight_change: list[float] = []
    #: For each layer, the mean angle through which its kernels turned.
    angle: list[float] = []
    #: For each layer, the mean ratio of its kernels' final lengths to their initial ones.
    length_ratio: list[float] = []
    #: Whether the angles describe all that was learned. They do unless a rule computes the response in its own way.
    linear: bool | None = None
    #: The time of the stages hebbian, features, readout and ridge. Conditions that share a stage each report its time.
    seconds: dict[str, float] = {}
    #: The readout's loss, train_accuracy and accuracy, with a value for each epoch.
    curves: dict[str, list[float | None]] = {}
    #: The keys are train_images, scored_images, feature_parameters and readout_parameters. Format 4 added
    #: image_operations, images_seen, learning_operations and peak_bytes.
    counts: dict[str, int] = {}
    #: For each quantity that the learner or its rule reported, pairs of the images seen and the quantity's mean.
    learning: dict[str, list[tuple[int, float | None]]] = {}
    #: With `hebbian.order: by-class`, pairs of the class that has just been learned and every class's recall then.
    by_class: list[tuple[int, list[float | None]]] = []
    #: The measurements that the study asked for.
    measurements: list[Measurement] = []
    #: The `representation` measure of each layer, which every trial gets if it is cheap.
    by_default: list[Measurement] = []
    #: The condition that this record was copied from, if the two give the same result.
    same_as: str | None = None
    #: A digest of the version of this package that computed it. Formats 1 and 2 have none.
    revision: str | None = None
    #: The names of the fast paths that it used. Formats 1 to 3 do not say.
    fast_paths: list[str] | None = None
    environment: dict[str, Any] = {}

    def missing_measurements(self, eval_specs: Sequence[EvalSpec]) -> list[EvalSpec]:
        """Return those of `eval_specs` for which this record has no measurement."""
        measured = {measurement.point for measurement in self.measurements}
        return [eval_spec for eval_spec in eval_specs if eval_spec not in measured]
