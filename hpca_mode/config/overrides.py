"""The merging of a benchmark's preset with the changes to it, into one ordered list in which a later value wins.

A preset (`presets/*.yaml`) holds a benchmark's settings. Its `cifar10` section is the base, and its other sections
change that for another data set or for the quick scale. A recipe (`recipes.yaml`) is a rule that brings other
settings with it.
"""

from functools import cache
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hpca_mode.config.changes import ChangeSet
from hpca_mode.config.keys import NUMBERED_LAYER_KEY
from hpca_mode.config.yaml_reader import read_yaml
from hpca_mode.errors import HpcaError, describe_unknown_name

_PRESET_FOLDER = Path(__file__).parent / "presets"
_RECIPE_FILE = Path(__file__).parent / "recipes.yaml"
BENCHMARKS = tuple(sorted(path.stem for path in _PRESET_FOLDER.glob("*.yaml")))
DEFAULT_BENCHMARK = "softhebb"
#: The section of a preset that the others change.
BASE_PROTOCOL = "cifar10"

#: For each key, the values that mirror images, and the nearest values that do not.
_WITHOUT_FLIPS = {
    "augmentation": {"flip": "none", "crop-flip": "crop", "fourfold": "threefold"},
    "network.mirror": {"true": "false"},
}
#: The augmentations that crop, and the nearest ones that do not.
_WITHOUT_CROPS = {"crop-flip": "flip", "crop": "none"}
#: The smallest image side that is cropped by default. A crop shifts by up to 4 pixels, too much for smaller images.
MIN_SIDE_FOR_CROPS = 28

OverrideSource = Literal[
    "preset",  # A preset's base section, or its section for the quick scale.
    "protocol",  # A preset's section for the data set.
    "recipe",  # A recipe's changes to the preset.
    "bundled",  # A bundled study, or a recipe's `needs` and `defaults`.
    "user",
]


class Override(NamedTuple):
    """One value for one key, and where it comes from."""

    key: str
    value: Any
    #: Where it was written, for messages.
    origin: str
    source: OverrideSource
    #: Whether it is one of a recipe's `defaults`, which never replace a value that the user wrote.
    is_recipe_default: bool = False

    @property
    def is_bundled(self) -> bool:
        """Whether the value ships with hpca-mode, and was not written by the user."""
        return self.source != "user"

    @property
    def in_preset(self) -> bool:
        """Whether the value is part of the preset, or of a recipe's changes to the preset."""
        return self.source in ("preset", "protocol", "recipe")

    def replaces(self, earlier: "Override | None") -> bool:
        """Return whether this value wins over an earlier one for the same key."""
        return earlier is None or earlier.is_bundled or not self.is_recipe_default


#: The winning override of each key, from the earliest to the latest.
Overrides = dict[str, Override]


@cache
def load_preset(benchmark: str) -> dict[str, Any]:
    """Return the sections of a benchmark's preset."""
    return dict(read_yaml(_PRESET_FOLDER / f"{benchmark}.yaml"))


@cache
def load_recipes() -> dict[str, Any]:
    """Return the recipes by their names."""
    return dict(read_yaml(_RECIPE_FILE))


def _precedence(key: str) -> tuple[bool, bool, bool]:
    """Sort keys that were written together, so that the more specific ones come later and win.

    The order is: `rule` and `learner`, their options and the keys for all layers, the list `layers`, numbered keys.
    """
    is_numbered = bool(NUMBERED_LAYER_KEY.fullmatch(key))
    is_layer_list = key == "layers"
    is_name = key.endswith(("rule", "learner"))
    return is_numbered, is_layer_list, not is_name


def _append(
    overrides: Overrides, values: dict[str, Any], origin: str, source: OverrideSource, is_recipe_default: bool = False
) -> None:
    for key in sorted(values, key=_precedence):
        override = Override(key, values[key], origin, source, is_recipe_default)
        earlier = overrides.get(key)
        if key in ("rule", "learner") and earlier and earlier.value != override.value:
            # The options of one rule or learner mean nothing to another.
            earlier_options = [other_key for other_key in overrides if other_key.startswith(f"{key}.")]
            for option in earlier_options:
                del overrides[option]
        if override.replaces(earlier):
            overrides.pop(key, None)  # Remove it first, so that the key moves to the end.
            overrides[key] = override


def _append_change_set(overrides: Overrides, change_set: ChangeSet) -> None:
    """Append the changes. If their rule is a recipe, the recipe's settings go just before them."""
    values = change_set.values
    recipe = _named_recipe(change_set)
    if recipe:
        _append(overrides, recipe["defaults"], change_set.origin, "bundled", is_recipe_default=True)
        _append(overrides, recipe["needs"], change_set.origin, "bundled")
        values = values | {"rule": recipe["needs"]["rule"]}
    _append(overrides, values, change_set.origin, "bundled" if change_set.bundled else "user")


def _named_recipe(change_set: ChangeSet) -> dict[str, Any] | None:
    return load_recipes().get(str(change_set.values.get("rule")))


def _remove_flips(overrides: Overrides) -> None:
    """Turn mirroring off, unless the user asked for it or the paper uses it on this very data set."""
    for key, replacements in _WITHOUT_FLIPS.items():
        override = overrides.get(key)
        if override and override.source not in ("user", "protocol"):
            overrides[key] = override._replace(value=replacements.get(override.value, override.value))
    views = overrides.get("hebbian.views")
    if views and views.is_recipe_default:
        overrides["hebbian.views"] = views._replace(value=[name for name in views.value if name != "flip"])


def without_crops(overrides: Overrides) -> Overrides:
    """Return the overrides with random crops turned off, unless the user asked for them."""
    augmentation = overrides.get("augmentation")
    if augmentation and augmentation.is_bundled and augmentation.value in _WITHOUT_CROPS:
        return overrides | {"augmentation": augmentation._replace(value=_WITHOUT_CROPS[augmentation.value])}
    return overrides


def _choose_benchmark(change_sets: list[ChangeSet]) -> str:
    for change_set in reversed(change_sets):
        if "benchmark" not in change_set.values:
            continue
        benchmark = str(change_set.values["benchmark"])
        if benchmark not in BENCHMARKS:
            raise HpcaError(f"{change_set.origin}: {describe_unknown_name('benchmark', benchmark, BENCHMARKS)}")
        return benchmark
    return DEFAULT_BENCHMARK


def merge_overrides(
    change_sets: list[ChangeSet],
    protocol: str = BASE_PROTOCOL,
    quick: bool = False,
    allow_flips: bool = True,
    defaults: ChangeSet | None = None,
) -> Overrides:
    """Merge the sections of the benchmark's preset, and then each change set, into one ordered list.

    Args:
        change_sets: The changes to the preset, from the earliest to the latest.
        protocol: The preset's section for the data set.
        quick: Whether the preset's section for the quick scale applies.
        allow_flips: Whether a mirrored image keeps its class.
        defaults: Changes to the preset's base section, which its other sections override.
    """
    benchmark = _choose_benchmark(change_sets)
    preset = load_preset(benchmark)
    preset_origin = f"the {benchmark} benchmark"
    overrides: Overrides = {}

    _append(overrides, preset[BASE_PROTOCOL], preset_origin, "preset")
    if defaults:
        _append(overrides, defaults.values, defaults.origin, "bundled" if defaults.bundled else "user")
    if protocol != BASE_PROTOCOL:
        _append(overrides, preset[protocol], preset_origin, "protocol")
    if quick:
        _append(overrides, preset["quick"], preset_origin, "preset")
    for change_set in change_sets:
        recipe = _named_recipe(change_set)
        if recipe:
            _append(overrides, recipe.get("preset", {}), change_set.origin, "recipe")

    for change_set in change_sets:
        _append_change_set(overrides, change_set)
    if not allow_flips:
        _remove_flips(overrides)
    return overrides


def keys_after(overrides: Overrides, key: str) -> list[str]:
    """Return the keys that were set later than this one."""
    keys = list(overrides)
    return keys[keys.index(key) + 1 :]
