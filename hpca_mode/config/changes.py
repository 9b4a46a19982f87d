"""The parsing of changes to the settings, as users write them in a study file, with `--set`, or in Python."""

import re
from collections.abc import Mapping
from typing import Any, NamedTuple

from hpca_mode.config.base import flatten_sections
from hpca_mode.config.keys import KEYS, NUMBERED_LAYER_KEY
from hpca_mode.config.yaml_reader import parse_yaml
from hpca_mode.errors import HpcaError, describe_unknown_name


class ChangeSet(NamedTuple):
    """Changes to the settings that were written in one place, such as one condition of a study."""

    #: The new values by their dotted keys. They are not validated yet, and numbers may still be text.
    values: dict[str, Any]
    #: Where they were written. Messages about them start with this.
    origin: str
    #: Whether they ship with hpca-mode. Bundled per-layer lists adapt to a network of any depth.
    bundled: bool = False


NO_CHANGES = ChangeSet({}, "")


def to_dotted_keys(key: str, value: Any) -> dict[str, Any]:
    """Flatten one entry of a study into dotted keys.

    The `name` of a rule or a learner becomes the key `rule` or `learner`, and comes before the options. For example,
    `rule: {delta: 1, name: krotov}` gives `{"rule": "krotov", "rule.delta": 1}`.
    """
    if isinstance(value, dict) and re.fullmatch(r"layers(\.\w+)?", key):
        flat: dict[str, Any] = {}
        for inner_key, inner_value in value.items():
            flat |= to_dotted_keys(f"{key}.{inner_key}", inner_value)
        return flat

    is_option = "rule." in key or "learner." in key  # An option's value may itself be a mapping.
    flat = {key: value} if is_option else flatten_sections({key: value})
    names = {}
    others = {}
    for flat_key, flat_value in flat.items():
        if flat_key.endswith(("rule.name", "learner.name")):
            names[flat_key.removesuffix(".name")] = flat_value
        else:
            others[flat_key] = flat_value
    return names | others


def _check_key(key: str, origin: str, other_keys: tuple[str, ...]) -> None:
    if key.startswith("layers.") and not NUMBERED_LAYER_KEY.fullmatch(key):
        raise HpcaError(f"{origin}: `layers` takes a list, and one layer's key is written as layers.1.channels")
    if key in KEYS or key.startswith(("rule.", "learner.", "layers.")):
        return
    # Keys with the same last word make the best suggestions: `learning_rate` leads to `hebbian.rate`.
    last_words = (key.split(".")[-1], key.split("_")[-1])
    similar_keys = [valid_key for valid_key in KEYS if valid_key.split(".")[-1] in last_words]
    raise HpcaError(f"{origin}: {describe_unknown_name('key', key, similar_keys or KEYS + other_keys)}")


def parse_changes(values: dict[str, Any], origin: str, other_keys: tuple[str, ...] = ()) -> ChangeSet:
    """Flatten nested or dotted keys into a change set, and raise HpcaError for an unknown or repeated key.

    Args:
        values: The changes as they were written.
        origin: Where they were written, for messages.
        other_keys: Keys that are no settings but are valid in the same place, to suggest for a mistyped key.
    """
    flat: dict[str, Any] = {}
    for outer_key, outer_value in values.items():
        for key, value in to_dotted_keys(str(outer_key), outer_value).items():
            if key in flat:
                raise HpcaError(f"{origin}: the key {key!r} is given twice")
            _check_key(key, origin, other_keys)
            flat[key] = value
    if flat.get("learner") == "simclr" and "rule" not in flat:
        # It trains the condition's own layers, as a rule does, so its two spellings become one.
        flat = {re.sub(r"^learner\b", "rule", key): value for key, value in flat.items()}
    return ChangeSet(flat, origin)


def parse_set_flags(assignments: list[str]) -> ChangeSet:
    """Parse the `KEY=VALUE` arguments of `--set`, in which each value is YAML."""
    values = {}
    for assignment in assignments:
        key, _, text = assignment.partition("=")
        key = key.strip()
        text = text.strip()
        if not text:
            raise HpcaError(f"--set {assignment}: write KEY=VALUE, as in readout.epochs=20")
        if key in values:
            raise HpcaError(f"--set: the key {key!r} is given twice")
        values[key] = parse_yaml(text, f"--set {key}")
    return parse_changes(values, "--set")


def parse_set_mapping(values: dict[str, Any]) -> ChangeSet:
    """Parse the `set=` argument of the Python API. A string is read as it would be after `--set KEY=`."""
    parsed = {}
    for key, value in values.items():
        parsed[key] = parse_yaml(value, f"set {key}") if isinstance(value, str) else value
    return parse_changes(parsed, "set")


def to_plain_values(value: Any) -> Any:
    """Convert arrays, tuples and ranges to lists, and numpy's numbers to Python's, at any depth."""
    if isinstance(value, Mapping):
        return {key: to_plain_values(item) for key, item in value.items()}
    if hasattr(value, "tolist"):
        value = value.tolist()
    if isinstance(value, list | tuple | range):
        return [to_plain_values(item) for item in value]
    return value
