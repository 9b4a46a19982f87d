"""What a run folder stores, as types. docs/formats.md describes it for readers."""

from typing import Annotated, Any, Literal

from pydantic import BaseModel, Field

from hpca_mode.settings import Settings, fingerprint
from hpca_mode.study.study import NAME

FORMAT = 2
Name = Annotated[str, Field(pattern=f"^{NAME}$")]


class Condition(BaseModel):
    settings: Settings
    reference: str | None = None
    seeds: list[int]
    dataset: str
    #: A digest of code that the settings do not name in full: the user's rule, or edits to an upstream.
    code: str = ""

    @property
    def feature_key(self) -> str:
        return fingerprint(self.settings.feature_settings(), self.code)

    def same_trial(self, other: "Condition") -> bool:
        return (self.settings, self.code) == (other.settings, other.code)


class DataFacts(BaseModel):
    name: str
    digest: str
    protocol: str
    shape: tuple[int, int, int]
    classes: list[str]


class Manifest(BaseModel):
    """run.json"""

    format: int = FORMAT
    study: str
    #: Of the recipes and bundled conditions. Format 1 has no such key.
    edition: int = 1
    scale: Literal["paper", "quick", "custom"]
    base_scale: Literal["paper", "quick"]
    #: The `--set` flags and the study's own `settings`.
    changes: dict[str, Any] = {}
    data: DataFacts
    backend: str
    precision: str
    conditions: dict[Name, Condition]
    compare: dict[str, list[tuple[str, str]]] = {}
    environment: dict[str, Any] = {}

    def trials(self) -> list[tuple[str, int]]:
        return [(name, seed) for name, condition in self.conditions.items() for seed in condition.seeds]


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
    weight_change: list[float] = []
    #: hebbian, features, readout. Conditions that share features each report the shared stages.
    seconds: dict[str, float] = {}
    #: loss, train_accuracy, accuracy: a value an epoch.
    curves: dict[str, list[float | None]] = {}
    #: train_images, scored_images, feature_parameters, readout_parameters.
    counts: dict[str, int] = {}
    #: The condition that was run, where two come out the same.
    same_as: str | None = None
    environment: dict[str, Any] = {}
