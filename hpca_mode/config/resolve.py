"""The conversion of an ordered list of overrides into validated `Settings`."""

from typing import Any, NamedTuple

from pydantic import ValidationError

from hpca_mode.config.builtin_names import choose_layer_network
from hpca_mode.config.changes import ChangeSet
from hpca_mode.config.keys import CONDITION_KEYS, LAYER_KEYS, NUMBERED_LAYER_KEY
from hpca_mode.config.layer_fields import LayerFields
from hpca_mode.config.lookup import MethodLookup
from hpca_mode.config.overrides import (
    BASE_PROTOCOL,
    DEFAULT_BENCHMARK,
    Override,
    Overrides,
    keys_after,
    load_preset,
    merge_overrides,
)
from hpca_mode.config.settings import MAX_LAYERS, ZCA_FLOOR, Settings
from hpca_mode.config.validation import explain_validation_error, invalid_key
from hpca_mode.errors import HpcaError


class ResolvedSettings(NamedTuple):
    """A condition's settings, and what became of the keys that were written for it."""

    settings: Settings
    #: The overrides that have no effect on these settings, by key.
    unused: dict[str, Override]
    #: The keys whose values the user wrote, under the names that `flatten_settings` gives them.
    user_keys: set[str]


class _ResolvedNetwork(NamedTuple):
    #: The field `layers` or `learner` of `Settings`.
    fields: dict[str, Any]
    used_keys: set[str]
    user_keys: set[str]


def resolve_settings(
    change_sets: list[ChangeSet], registry: MethodLookup, protocol: str = BASE_PROTOCOL, quick: bool = False
) -> ResolvedSettings:
    """Apply changes to a benchmark's preset, for a condition that is in no study. See `Study.resolve` for the others.

    Args:
        change_sets: The changes, from the earliest to the latest.
        registry: The lookup of rules and learners.
        protocol: The preset's section for the data set.
        quick: Whether the preset's section for the quick scale applies.
    """
    return resolve_overrides(merge_overrides(change_sets, protocol, quick), registry)


def resolve_overrides(overrides: Overrides, registry: MethodLookup, paper_zca: bool = False) -> ResolvedSettings:
    """Validate the overrides as settings, or raise an HpcaError that says where the invalid value was written.

    With `paper_zca`, ZCA has no floor unless the overrides set one.
    """
    condition_fields = _nest_condition_keys(overrides)
    if _uses_learner(overrides):
        network = _resolve_learner(overrides, registry)
    else:
        network = _resolve_layers(overrides, condition_fields, registry)

    latest = list(overrides.values())[-1]
    try:
        settings = Settings.model_validate(condition_fields | network.fields)
    except ValidationError as error:
        origin = overrides.get(invalid_key(error), latest).origin
        raise HpcaError(f"{origin}: {explain_validation_error(error, Settings)}") from error
    settings = _with_paper_dropout(settings, overrides)
    if settings.preprocessing == "zca" and "zca_floor" not in overrides and not paper_zca:
        settings = settings.model_copy(update={"zca_floor": ZCA_FLOOR})

    network_class = registry.network_class(settings)
    try:
        network_class.validate(settings)
    except HpcaError as error:
        raise HpcaError(f"{latest.origin}: {error}") from error

    used_keys = network.used_keys | set(CONDITION_KEYS)
    used_keys -= _unused_condition_keys(settings)
    used_keys -= set(network_class.unused_keys)
    unused = {key: override for key, override in overrides.items() if key not in used_keys}
    user_keys = network.user_keys | {key for key, override in overrides.items() if not override.is_bundled}

    if settings.layers and all(rule.name == "none" for rule in settings.rules):
        settings = settings.without_learning()
    return ResolvedSettings(settings, unused, user_keys)


def _nest_condition_keys(overrides: Overrides) -> dict[str, Any]:
    """Return the values of the condition keys, nested in sections as `Settings` takes them."""
    nested: dict[str, Any] = {}
    for key in CONDITION_KEYS:
        if key not in overrides:
            continue
        section, _, name = key.rpartition(".")
        if section:
            nested.setdefault(section, {})[name] = overrides[key].value
        else:
            nested[name] = overrides[key].value
    return nested


def _uses_learner(overrides: Overrides) -> bool:
    """Return whether a learner is named, and no later `rule` or `layers` takes its place."""
    learner = overrides.get("learner")
    if learner is None or learner.value is None:
        return False
    replacements = [overrides[key] for key in keys_after(overrides, "learner") if key in ("rule", "layers")]
    for replacement in replacements:
        if replacement.origin == learner.origin:
            raise HpcaError(f"{learner.origin}: a learner is a whole model, so it takes no `{replacement.key}`")
    return not replacements


def _resolve_learner(overrides: Overrides, registry: MethodLookup) -> _ResolvedNetwork:
    keys = [key for key in overrides if key.partition(".")[0] == "learner"]
    options = {key.removeprefix("learner."): overrides[key].value for key in keys if key != "learner"}
    try:
        learner = registry.choose_learner(overrides["learner"].value, options)
    except HpcaError as error:
        raise HpcaError(f"{overrides[keys[-1]].origin}: {error}") from error
    return _ResolvedNetwork({"learner": learner}, used_keys=set(keys), user_keys=set())


def _resolve_layers(overrides: Overrides, condition_fields: dict[str, Any], registry: MethodLookup) -> _ResolvedNetwork:
    entries = _layer_entries(overrides)
    layers = [LayerFields(overrides, entry, index, depth=len(entries)) for index, entry in enumerate(entries)]
    _check_keys_reach_a_layer(overrides, layers)
    _check_last_layer_is_read(overrides, layers[-1])

    aliases = load_preset(condition_fields.get("benchmark", DEFAULT_BENCHMARK)).get("rule_names", {})
    written_names = [layer.rule_name() for layer in layers]
    rule_names = [aliases.get(name, name) for name in written_names]
    schedule = condition_fields.get("hebbian", {}).get("schedule")
    network_class = registry.layer_network_class(choose_layer_network(rule_names, schedule))

    layer_settings = []
    used_keys = {"layers"}
    user_keys: set[str] = set()
    for layer, rule_name in zip(layers, rule_names, strict=True):
        other_rules = set(rule_names) - {rule_name}
        resolved = layer.resolve(rule_name, other_rules, network_class, registry)
        layer_settings.append(resolved.settings)
        used_keys |= resolved.used_keys
        user_keys |= layer.user_keys()
    return _ResolvedNetwork({"layers": layer_settings}, used_keys, user_keys)


def _layer_entries(overrides: Overrides) -> list[dict[str, Any]]:
    """Return the list `layers`. A later list for `network.channels` cuts it, or extends it with its last entry."""
    entries = overrides["layers"].value
    origin = overrides["layers"].origin
    if not isinstance(entries, list | tuple) or not entries:
        raise HpcaError(f"{origin}: `layers` must be a list of layers, each like {{kind: conv, channels: 32}}")

    depth = len(entries)
    if "network.channels" in keys_after(overrides, "layers"):
        channels = overrides["network.channels"].value
        if isinstance(channels, list | tuple) and channels:
            depth = len(channels)
    if depth > MAX_LAYERS:
        raise HpcaError(f"{origin}: {depth} layers are over the limit of {MAX_LAYERS}")

    for number, entry in enumerate(entries, start=1):
        if not isinstance(entry, dict):
            raise HpcaError(f"{origin}, layer {number}: write a layer like {{kind: conv, channels: 32}}")
    return [entries[min(index, len(entries) - 1)] for index in range(depth)]


def _check_keys_reach_a_layer(overrides: Overrides, layers: list[LayerFields]) -> None:
    """Raise HpcaError if the user wrote a key beside or after the list of layers, and it applies to none of them."""
    kinds = {layer.kind for layer in layers}
    later_keys = keys_after(overrides, "layers")
    for key, override in overrides.items():
        is_meant_for_these_layers = key in later_keys or override.origin == overrides["layers"].origin
        if override.is_bundled or not is_meant_for_these_layers:
            continue
        if key in LAYER_KEYS and kinds.isdisjoint(LAYER_KEYS[key].kinds):
            kind_names = " and ".join(sorted(kinds))
            raise HpcaError(f"{override.origin}: {key} does not apply to a network of {kind_names} layers")
        numbered = NUMBERED_LAYER_KEY.fullmatch(key)
        if numbered and not 1 <= int(numbered[1]) <= len(layers):
            raise HpcaError(f"{override.origin}: {key} names no layer; they are numbered 1 to {len(layers)}")


def _check_last_layer_is_read(overrides: Overrides, last_layer: LayerFields) -> None:
    taps = overrides.get("network.taps")
    if taps is None or taps.value is None:
        return
    if last_layer.fields.get("tap", taps).value in (0, "0"):
        raise HpcaError(f"{taps.origin}: network.taps must read the last layer")


def _with_paper_dropout(settings: Settings, overrides: Overrides) -> Settings:
    """Turn off a preset's dropout for a linear readout of a population layer. The paper drops only hidden units."""
    dropout = overrides.get("readout.dropout")
    ends_in_population = bool(settings.layers) and settings.layers[-1].kind == "population"
    if dropout and dropout.is_bundled and ends_in_population and not settings.readout.hidden:
        readout = settings.readout.model_copy(update={"dropout": 0.0})
        return settings.model_copy(update={"readout": readout})
    return settings


def _unused_condition_keys(settings: Settings) -> set[str]:
    """Return the condition keys that have no effect, given the values of the others."""
    active_views = settings.hebbian.views if settings.views > 1 else ()
    is_used = {
        "zca_epsilon": settings.preprocessing == "zca",
        "zca_images": settings.preprocessing == "zca",
        "zca_floor": settings.preprocessing == "zca",
        "noise_sd": settings.augmentation == "noise" or "noise" in active_views,
        "hebbian.augment": settings.augmentation != "none",
        "hebbian.images": settings.learning_images == settings.hebbian.images,
        "hebbian.views": settings.views > 1,
        "hebbian.shift": "shift" in active_views,
        "data.validation_share": settings.data.split == "validation",
        "readout.patience": settings.readout.schedule == "switch",
        "readout.sgd_rate": settings.readout.schedule == "switch",
    }
    return {key for key, used in is_used.items() if not used}
