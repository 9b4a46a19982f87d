"""A benchmark's protocol, amended by layers of changes → validated `Settings`."""

from collections import ChainMap
from collections.abc import Container
from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple, get_args, get_origin

from pydantic import ValidationError

from hpca_mode.errors import HpcaError, unknown
from hpca_mode.settings import RULES, Settings, flatten
from hpca_mode.study import reader

KEYS = tuple(flatten(Settings().model_dump()))
#: Counts the changes to what a recipe or a bundled condition stands for. A run folder keeps its own.
EDITION = 3
_SPARSE = "hpca-sparse"


class Changes(NamedTuple):
    """Dotted key → value, and where they were written, for messages."""

    values: dict[str, Any]
    origin: str
    #: Ours, not the user's: its lists give way to whatever depth is asked for.
    bundled: bool = False


def changes(values: dict[str, Any], origin: str, also: tuple[str, ...] = ()) -> Changes:
    """From nested or dotted keys. `also` are the other keys that a mistyped one may have meant."""
    flat: dict[str, Any] = {}
    for outer, value in values.items():
        for key, item in flatten({str(outer): value}).items():
            if key in flat:
                raise HpcaError(f"{origin}: the key {key!r} is given twice")
            if key not in KEYS:
                same_ending = [known for known in KEYS if known.split(".")[-1] == key.split(".")[-1]]
                raise HpcaError(f"{origin}: {unknown('key', key, same_ending or KEYS + also)}")
            flat[key] = item
    return Changes(flat, origin)


def from_flags(assignments: list[str]) -> Changes:
    values = {}
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not equals or not text:
            raise HpcaError(f"--set {assignment}: write KEY=VALUE, as in readout.epochs=20")
        if key in values:
            raise HpcaError(f"--set: the key {key!r} is given twice")
        values[key] = reader.parse(text, f"--set {key}")
    return changes(values, "--set")


@cache
def protocol(name: str) -> dict[str, Any]:
    return dict(reader.read(Path(__file__).with_name("protocols") / f"{name}.yaml"))


def applies(key: str, benchmark: str) -> bool:
    section = key.split(".")[0]
    if benchmark != "local":
        return section != "local"
    shared = {"hebbian.epochs", "hebbian.batch_size", "hebbian.rate", "hebbian.images", "hebbian.augment"}
    return key in shared or section not in ("network", "patches", "hebbian", "activity", "ordered")


def _choices(annotation: Any) -> list[str]:
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in _choices(inner)]


def _explain(error: ValidationError, origins: dict[str, str], fallback: str) -> str:
    fault = error.errors()[0]
    path = [part for part in fault["loc"] if isinstance(part, str)]
    reason = fault["msg"].removeprefix("Value error, ").removeprefix("Input ")
    if not path:
        blamed = [origin for key, origin in origins.items() if key in reason]
        return f"{blamed[-1] if blamed else fallback}: {reason}"
    key, annotation = ".".join(path), Settings
    origin = origins.get(key, fallback)
    value = fault["input"] if isinstance(fault["input"], str | int | float | None) else "…"
    if fault["type"] == "literal_error":
        for part in path:
            annotation = annotation.model_fields[part].annotation  # type: ignore[assignment]
        return f"{origin}: {unknown(key, value, _choices(annotation))}"
    hint = "; write a decimal as 0.5, and a list as [1, 2]" if "," in str(value) else ""
    return f"{origin}: {key} is {value!r}, and {reason[0].lower()}{reason[1:]}{hint}"


def _to_depth(values: dict[str, Any], depth: int) -> dict[str, Any]:
    """A list's last value serves any further layers, and the last tap stays on the last layer."""
    fitted = dict(values)
    for key, value in values.items():
        if key == "network.taps":
            fitted[key] = (value[:-1] + [0] * depth)[: depth - 1] + value[-1:]
        elif isinstance(value, list):
            fitted[key] = value + value[-1:] * (depth - len(value))
    return fitted


def _recipe(edition: int, given: Container[str]) -> dict[str, Any]:
    recipe = dict(protocol(_SPARSE)[str(edition)])
    defaults = recipe.pop("defaults", {})
    return recipe | {key: value for key, value in defaults.items() if key not in given}


def resolve(layers: list[Changes], data_protocol: str, quick: bool, edition: int = EDITION) -> Settings:
    """Later layers win."""
    given = [layer for layer in layers if "benchmark" in layer.values]
    benchmark = str(given[-1].values["benchmark"]) if given else "softhebb"
    if benchmark not in RULES:
        raise HpcaError(f"{given[-1].origin}: {unknown('benchmark', benchmark, RULES)}")
    sections = protocol(benchmark)
    values = sections["cifar10"] | sections[data_protocol] | (sections["quick"] if quick else {})
    origins: dict[str, str] = {}
    channels = ChainMap(*(layer.values for layer in reversed(layers)), values).get("network.channels")
    depth = len(channels) if isinstance(channels, list | tuple) else 1
    for layer in layers:
        wanted = _to_depth(layer.values, depth) if layer.bundled else layer.values
        if wanted.get("rule") == _SPARSE and benchmark != "local":
            recipe = _to_depth(_recipe(edition, origins), depth)
            wanted = recipe | wanted | {"rule": recipe["rule"]}
        for key, value in wanted.items():
            if not applies(key, benchmark):
                raise HpcaError(f"{layer.origin}: {key} does not apply to the {benchmark} benchmark")
            values[key], origins[key] = value, layer.origin
    if values.get("rule") not in ("bcm", "softhebb", "none", None) and values.get("activity", "linear") == "linear":
        values["network.lateral"] = False
    nested: dict[str, Any] = {}
    for key, value in values.items():
        section, _, name = key.rpartition(".")
        (nested.setdefault(section, {}) if section else nested)[name] = value
    try:
        settings = Settings.model_validate(nested)
    except ValidationError as error:
        raise HpcaError(_explain(error, origins, layers[-1].origin if layers else benchmark)) from error
    return settings.control() if settings.rule == "none" else settings
