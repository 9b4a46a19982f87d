"""A benchmark's preset and the changes to it → one ordered list of overrides, in which a later value wins."""

from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hpca_mode.config import reader
from hpca_mode.config.changes import Changes
from hpca_mode.config.keys import ONE_LAYER
from hpca_mode.errors import HpcaError, unknown

_HERE = Path(__file__).parent
BENCHMARKS = tuple(sorted(path.stem for path in (_HERE / "presets").glob("*.yaml")))
#: Key → each value that mirrors images, and the nearest one that does not.
_WITHOUT_FLIPS = {
    "augmentation": {"flip": "none", "crop-flip": "crop", "fourfold": "threefold"},
    "network.mirror": {"true": "false"},
}
_WITHOUT_CROPS = {"crop-flip": "flip", "crop": "none"}
#: In pixels a side. A crop moves an image by up to four, which takes too much out of a smaller one.
SMALLEST_CROPPED = 28
#: A preset; its section for the data set; a recipe's changes to it; a bundled study or recipe; the user.
Source = Literal["preset", "protocol", "recipe", "bundled", "user"]


class Override(NamedTuple):
    key: str
    value: Any
    #: Where it was written, for messages.
    origin: str
    source: Source
    #: A recipe's default, which never replaces a value of the user's.
    yields: bool = False

    @property
    def ours(self) -> bool:
        return self.source != "user"

    @property
    def in_preset(self) -> bool:
        return self.source in ("preset", "protocol", "recipe")

    def replaces(self, earlier: "Override | None") -> bool:
        return earlier is None or earlier.ours or not self.yields


#: In order, with only the last of each key.
Overrides = dict[str, Override]


@cache
def preset(benchmark: str) -> dict[str, Any]:
    return dict(reader.read(_HERE / "presets" / f"{benchmark}.yaml"))


@cache
def recipes() -> dict[str, Any]:
    return dict(reader.read(_HERE / "recipes.yaml"))


def _from_wide_to_narrow(key: str) -> tuple[bool, bool, bool]:
    """Of keys that are written together: all layers' before the list, before one layer's; a name before its options."""
    return bool(ONE_LAYER.fullmatch(key)), key == "layers", not key.endswith(("rule", "learner"))


def _append(overrides: Overrides, values: dict[str, Any], origin: str, source: Source, yields: bool = False) -> None:
    for key in sorted(values, key=_from_wide_to_narrow):
        new, earlier = Override(key, values[key], origin, source, yields), overrides.get(key)
        if key in ("rule", "learner") and earlier and earlier.value != new.value:
            for option in [name for name in overrides if name.startswith(f"{key}.")]:
                del overrides[option]
        if new.replaces(earlier):
            overrides.pop(key, None)
            overrides[key] = new


def _remove_flips(overrides: Overrides) -> None:
    """Those that the user named stay, and so do those of the paper's protocol for this very data set."""
    for key, instead in _WITHOUT_FLIPS.items():
        override = overrides.get(key)
        if override and override.source not in ("user", "protocol"):
            overrides[key] = override._replace(value=instead.get(override.value, override.value))


def without_crops(overrides: Overrides) -> Overrides:
    """A crop that the user named stays."""
    crop = overrides.get("augmentation")
    if crop and crop.ours and crop.value in _WITHOUT_CROPS:
        return overrides | {"augmentation": crop._replace(value=_WITHOUT_CROPS[crop.value])}
    return overrides


def _benchmark(amendments: list[Changes]) -> str:
    for values, origin, _ in reversed(amendments):
        if "benchmark" in values:
            if values["benchmark"] not in BENCHMARKS:
                raise HpcaError(f"{origin}: {unknown('benchmark', str(values['benchmark']), BENCHMARKS)}")
            return str(values["benchmark"])
    return "softhebb"


def in_order(
    amendments: list[Changes],
    protocol: str = "cifar10",
    quick: bool = False,
    flips: bool = True,
    defaults: Changes | None = None,
) -> Overrides:
    """The preset's sections, and then each amendment.

    Args:
        amendments: The changes to the preset, in order.
        protocol: The preset's section for the data set.
        quick: Whether the preset's section for the quick scale applies.
        flips: Whether a mirrored image keeps its class.
        defaults: Changes to the preset's first section, which its other sections override.
    """
    benchmark, overrides = _benchmark(amendments), Overrides()
    sections, origin = preset(benchmark), f"the {benchmark} benchmark"
    named_recipes = [recipes().get(str(amendment.values.get("rule"))) for amendment in amendments]
    _append(overrides, sections["cifar10"], origin, "preset")
    if defaults:
        _append(overrides, defaults.values, defaults.origin, "bundled" if defaults.bundled else "user")
    if protocol != "cifar10":
        _append(overrides, sections[protocol], origin, "protocol")
    if quick:
        _append(overrides, sections["quick"], origin, "preset")
    for amendment, recipe in zip(amendments, named_recipes, strict=True):
        if recipe:
            _append(overrides, recipe.get("preset", {}), amendment.origin, "recipe")
    for (values, origin, bundled), recipe in zip(amendments, named_recipes, strict=True):
        if recipe:
            _append(overrides, recipe["defaults"], origin, "bundled", yields=True)
            _append(overrides, recipe["needs"], origin, "bundled")
            values = values | {"rule": recipe["needs"]["rule"]}
        _append(overrides, values, origin, "bundled" if bundled else "user")
    if not flips:
        _remove_flips(overrides)
    return overrides
