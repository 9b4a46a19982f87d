"""The resolution of one layer: which overrides reach it, and the typed settings that they give."""

from typing import Any, NamedTuple

from pydantic import TypeAdapter, ValidationError

from hpca_mode.config import builtin_names
from hpca_mode.config.changes import to_dotted_keys
from hpca_mode.config.keys import LAYER_KEYS, NUMBERED_LAYER_KEY, key_for_field
from hpca_mode.config.layers import LAYER_KINDS, LayerSettings, RuleChoice
from hpca_mode.config.lookup import LayerNetworkClass, MethodLookup
from hpca_mode.config.overrides import Override, Overrides, keys_after, load_recipes
from hpca_mode.config.validation import explain_validation_error, invalid_key
from hpca_mode.errors import HpcaError, describe_unknown_name

#: The fields that only learning reads.
_LEARNING_FIELDS = {"rate", "step", "decay", "coupling"}


class ResolvedLayer(NamedTuple):
    """One layer's settings, and the keys that had an effect on them."""

    settings: LayerSettings
    used_keys: set[str]


def _value_for_layer(override: Override, index: int, depth: int) -> Any:
    """Return one layer's value of a key for all layers.

    A single value serves every layer. A list gives one value to each, and may be longer than the network. A bundled
    list may also be shorter: its last value serves the further layers, and its last tap stays on the last layer.
    """
    values = override.value
    if not isinstance(values, list | tuple):
        return values
    if override.is_bundled and override.key == "network.taps":
        if index == depth - 1:
            return values[-1]
        return values[index] if index < len(values) - 1 else 0
    is_too_short = 1 < len(values) < depth and not override.is_bundled
    if not values or is_too_short:
        raise HpcaError(
            f"{override.origin}: {override.key} has {len(values)} values for {depth} layers; give one, or one each"
        )
    return values[min(index, len(values) - 1)]


def _kind_from_shared(value: Any, override: Override) -> str:
    """Convert one layer's value of `network.shared` to its kind."""
    try:
        is_shared = TypeAdapter(bool).validate_python(value)
    except ValidationError as error:
        raise HpcaError(
            f"{override.origin}: {override.key} is {override.value!r}, and should be true or false"
        ) from error
    return "conv" if is_shared else "local"


class LayerFields:
    """The fields of one layer, each with the override that set it last.

    Args:
        overrides: The overrides of the whole condition.
        entry: This layer's entry in the list `layers`.
        index: The layer's position, counted from 0.
        depth: The number of layers.

    Attributes:
        kind: The kind that the layer's entry or a numbered key gives it. `network.shared` may still change it.
        fields: The overrides by field, from the earliest to the latest. A rule's option is the field `rule.NAME`.
    """

    def __init__(self, overrides: Overrides, entry: dict[str, Any], index: int, depth: int) -> None:
        self._index = index
        self._depth = depth
        self._is_preset_layer = overrides["layers"].in_preset

        # Numbered keys from before the list referred to an earlier list, and no longer apply.
        individual = {"layers": self._entry_fields(overrides["layers"], entry)}
        for key in keys_after(overrides, "layers"):
            individual[key] = self._numbered_key_fields(overrides[key])
        self.kind = self._choose_kind(list(individual.values()))

        self.fields: dict[str, Override] = {}
        for key, override in overrides.items():
            fields = individual.get(key) or self._layer_key_fields(override)
            for field, field_override in fields.items():
                self._set(field, field_override)

    def _error(self, override: Override, reason: str) -> HpcaError:
        return HpcaError(f"{override.origin}, layer {self._index + 1}: {reason}")

    @staticmethod
    def _entry_fields(layer_list: Override, entry: dict[str, Any]) -> dict[str, Override]:
        fields = {}
        for key in sorted(entry, key=lambda key: key != "rule"):  # A rule's name must precede its options.
            for field, value in to_dotted_keys(str(key), entry[key]).items():
                fields[field] = layer_list._replace(value=value)
        return fields

    def _numbered_key_fields(self, override: Override) -> dict[str, Override]:
        match = NUMBERED_LAYER_KEY.fullmatch(override.key)
        if match and int(match[1]) == self._index + 1:
            return {match[2]: override}
        return {}

    def _layer_key_fields(self, override: Override) -> dict[str, Override]:
        """Return the field that a key for all layers sets in this layer, if it sets any."""
        if override.key.startswith("rule."):
            return {override.key: override}
        target = LAYER_KEYS.get(override.key)
        if target is None or self.kind not in target.kinds:
            return {}

        # A preset's values are meant for its own layers. Only its rule and a recipe's options serve any layer.
        is_recipe_option = target.field.startswith("rule.") and override.source == "recipe"
        serves_any_layer = target.field == "rule" or is_recipe_option
        if override.in_preset and not self._is_preset_layer and not serves_any_layer:
            return {}

        value = _value_for_layer(override, self._index, self._depth)
        if target.field == "kind":
            value = _kind_from_shared(value, override)
        return {target.field: override._replace(value=value)}

    def _choose_kind(self, individual_fields: list[dict[str, Override]]) -> str:
        kind_overrides = [fields["kind"] for fields in individual_fields if "kind" in fields]
        if not kind_overrides:
            return "conv"
        latest = kind_overrides[-1]
        if str(latest.value) not in LAYER_KINDS:
            raise self._error(latest, describe_unknown_name("kind", latest.value, LAYER_KINDS))
        return str(latest.value)

    def _set(self, field: str, override: Override) -> None:
        earlier = self.fields.get(field)
        if field == "rule" and earlier and earlier.value != override.value:
            # The options of one rule mean nothing to another, unless they come from a key that serves several rules.
            for option, option_override in self._option_overrides().items():
                if option_override.key not in LAYER_KEYS:
                    del self.fields[f"rule.{option}"]
        if override.replaces(earlier):
            self.fields.pop(field, None)  # Remove it first, so that the field moves to the end.
            self.fields[field] = override

    def _option_overrides(self) -> dict[str, Override]:
        options = {}
        for field, override in self.fields.items():
            if field.startswith("rule."):
                options[field.removeprefix("rule.")] = override
        return options

    def user_keys(self) -> set[str]:
        """Return the layer keys of the fields whose values the user wrote."""
        return {key_for_field(field, self.kind) for field, override in self.fields.items() if not override.is_bundled}

    def rule_name(self) -> str:
        """Return the name of the layer's rule, or raise HpcaError if there is no such rule."""
        override = self.fields["rule"]
        name = override.value
        if isinstance(name, str) and (name in builtin_names.RULES or builtin_names.is_user_code(name)):
            return name
        if str(name) in load_recipes():
            raise self._error(
                override,
                f"{name} is a rule for the whole condition; for one layer, write {{name: hpca, activity: sparse}}",
            )
        raise self._error(override, describe_unknown_name("rule", name, builtin_names.RULES | load_recipes()))

    def _select_options(self, rule_name: str, other_rules: set[str], registry: MethodLookup) -> dict[str, Any]:
        """Return the values of the options that are meant for this layer's rule."""
        accepted = registry.rule_options(rule_name)
        options = {}
        for option, override in self._option_overrides().items():
            if override.key in LAYER_KEYS:
                applies = option in accepted.shared
            elif override.key == f"rule.{option}" and option not in accepted.names:
                # It may be meant for another layer's rule. If no rule has it, it is passed on and reported as unknown.
                applies = not any(option in registry.rule_options(other).names for other in other_rules)
            else:
                applies = True
            if applies:
                options[option] = override.value
        return options

    def _choose_rule(self, name: str, other_rules: set[str], registry: MethodLookup) -> tuple[RuleChoice, set[str]]:
        """Return the validated rule, and the names of the options that were set and that it uses."""
        try:
            options = self._select_options(name, other_rules, registry)
            rule = registry.choose_rule(name, options)
        except HpcaError as error:
            rule_overrides = [override for field, override in self.fields.items() if field.startswith("rule")]
            raise self._error(rule_overrides[-1], str(error)) from error
        return rule, options.keys() & rule.options.keys()

    def _validate(self, values: dict[str, Any]) -> LayerSettings:
        model = LAYER_KINDS[self.kind]
        try:
            return model.model_validate({"kind": self.kind} | values)
        except ValidationError as error:
            override = self.fields.get(invalid_key(error))
            label = override.key if override and override.key in LAYER_KEYS else None
            latest = list(self.fields.values())[-1]
            raise self._error(override or latest, explain_validation_error(error, model, label=label)) from error

    def _drops_lateral_filter(self, rule: RuleChoice, used_options: set[str], registry: MethodLookup) -> bool:
        """Return whether a preset's lateral filter is turned off. The paper's code does so under a linear activity."""
        lateral = self.fields.get("lateral")
        if lateral is None or not lateral.is_bundled or rule.options.get("activity") != "linear":
            return False
        return "activity" in used_options or "activity" in registry.rule_options(rule.name).shared

    def resolve(
        self, rule_name: str, other_rules: set[str], network: LayerNetworkClass, registry: MethodLookup
    ) -> ResolvedLayer:
        """Validate the fields, and reset those without effect, so that layers that behave alike are equal.

        Args:
            rule_name: The layer's rule, after the preset's `rule_names` have been applied.
            other_rules: The different rules of the other layers.
            network: The network class that will train the layers.
            registry: The lookup of rules.
        """
        rule, used_options = self._choose_rule(rule_name, other_rules, registry)
        values = {field: override.value for field, override in self.fields.items() if not field.startswith("rule")}
        as_written = self._validate(values | {"rule": rule})

        fixed_values = dict(network.fixed_fields)
        if self._drops_lateral_filter(rule, used_options, registry):
            fixed_values["lateral"] = False
        layer = as_written.model_copy(update=fixed_values)
        if rule.name == "none":
            layer = layer.frozen()

        schema = type(layer).model_fields
        unused_fields = (layer.unused_fields() | network.unused_layer_fields(layer)) & schema.keys()
        layer = layer.model_copy(update={field: schema[field].default for field in unused_fields})

        used_fields = {"rule"} | {f"rule.{option}" for option in used_options}
        for field in values.keys() - unused_fields:
            if getattr(layer, field) == getattr(as_written, field):
                used_fields.add(field)
        if rule.name == "none":
            used_fields -= _LEARNING_FIELDS
        return ResolvedLayer(layer, {self.fields[field].key for field in used_fields})
