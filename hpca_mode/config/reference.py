"""The keys that a study may write, with their defaults and descriptions, for the manual's settings reference."""

from typing import NamedTuple

from pydantic.fields import FieldInfo

from hpca_mode.config import builtin_names
from hpca_mode.config.base import SettingsModel
from hpca_mode.config.evaluations import ACCURACY, Evaluation
from hpca_mode.config.flat_settings import format_value
from hpca_mode.config.keys import CONDITION_KEYS, LAYER_KEYS, key_for_field, list_fields
from hpca_mode.config.layers import LAYER_KINDS
from hpca_mode.config.overrides import BENCHMARKS
from hpca_mode.config.settings import Settings
from hpca_mode.config.study_file import ENTRY_KEYS, StudyFile
from hpca_mode.config.tuning import TuningSettings
from hpca_mode.config.validation import literal_choices

#: The builtin values of the keys whose type is plain text.
_NAMED_CHOICES = {
    "benchmark": BENCHMARKS,
    "hebbian.views": builtin_names.VIEWS,
    "measure": (ACCURACY, *builtin_names.MEASURES),
    "readout": tuple(builtin_names.READOUTS),
}
#: The layer keys that are not simply another name for a field of a layer.
_SPECIAL_LAYER_KEYS = {
    "rule": "The rule of every layer that names none, as a name or as `{name: …}` with options.",
    "activity": "The rule's option `activity`, which selects the learning activity Z that is made from the response.",
    "ordered": "The option `ordered` of HPCA, which lets each unit subtract only the units before it.",
    "hebbian.competition": "The rule's option `competition`, which selects the form of a competitive activity.",
    "hebbian.temperature": "The rule's option `temperature`, which is the inverse temperature of its softmax.",
    "hebbian.threshold_rate": "The option `threshold_rate` of BCM, which is the rate at which its thresholds adapt.",
    "hebbian.sparsity": "The rule's option `sparsity`, which is the fraction of responses in a sparse activity.",
    "network.shared": "Whether positions share their kernels; false turns `conv` layers into `local` ones.",
}


class KeyInfo(NamedTuple):
    """One row of the settings reference."""

    key: str
    #: The default as a user would write it, `required`, or nothing if the key has no default of its own.
    default: str
    description: str
    #: The builtin values, if the key takes one of a few names.
    choices: tuple[str, ...] = ()
    #: For a layer's field, the key that sets it in all layers.
    shorthand: str | None = None


def _format_default(field: FieldInfo) -> str:
    if field.is_required():
        return "required"
    default = field.get_default(call_default_factory=True)
    return "" if isinstance(default, SettingsModel) else format_value(default)


def _describe_field(key: str, field: FieldInfo) -> KeyInfo:
    choices = _NAMED_CHOICES.get(key) or tuple(literal_choices(field.annotation))
    return KeyInfo(key, _format_default(field), field.description or "", choices)


def _describe_fields(fields: dict[str, FieldInfo]) -> list[KeyInfo]:
    return [_describe_field(key, field) for key, field in fields.items()]


def _describe_layer(kind: str) -> list[KeyInfo]:
    rows = []
    for row in _describe_fields(LAYER_KINDS[kind].model_fields):
        shorthand = key_for_field(row.key, kind)
        if shorthand in LAYER_KEYS and shorthand not in _SPECIAL_LAYER_KEYS:
            row = row._replace(shorthand=shorthand)
        rows.append(row)
    return rows


def _describe_texts(descriptions: dict[str, str]) -> list[KeyInfo]:
    return [KeyInfo(key, "", description) for key, description in descriptions.items()]


def describe_keys() -> dict[str, list[KeyInfo]]:
    """Return every key that a study may write, grouped under the title of the place where it is written.

    The options of each rule and learner are left out, since their classes define them.
    """
    fields = list_fields(Settings)
    condition_fields = {key: fields[key] for key in (*CONDITION_KEYS, "layers", "learner")}
    return {
        "A study file": _describe_fields(StudyFile.model_fields),
        "Beside a condition's settings": _describe_texts(ENTRY_KEYS),
        "A condition": _describe_fields(condition_fields),
        "Other keys for all layers": _describe_texts(_SPECIAL_LAYER_KEYS),
        "A conv, local or dense layer": _describe_layer("conv"),
        "A population layer": _describe_layer("population"),
        "An evaluation": _describe_fields(list_fields(Evaluation)),
        "Tuning": _describe_fields(TuningSettings.model_fields),
    }
