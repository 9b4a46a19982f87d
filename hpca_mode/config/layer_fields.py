"""The overrides that reach one layer → its typed settings."""

from collections.abc import Iterator
from typing import TYPE_CHECKING, Any

from pydantic import TypeAdapter, ValidationError

from hpca_mode.config.base import explain, faulty_key
from hpca_mode.config.changes import dotted
from hpca_mode.config.keys import LAYER_KEYS, ONE_LAYER, at_layer, key_of
from hpca_mode.config.layers import KINDS, BlockSettings, PopulationSettings, RuleChoice
from hpca_mode.config.overrides import Override, Overrides, recipes
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.plugins.registry import Registry
from hpca_mode.rules import BUILTIN

if TYPE_CHECKING:
    from hpca_mode.learners.layer_list import LayerList


class LayerFields:
    """Each of a layer's fields, with the override that set it last. A rule's option is the field `rule.NAME`."""

    def __init__(self, overrides: Overrides, entry: dict[str, Any], index: int, depth: int) -> None:
        self.index, self.depth, self.listed = index, depth, overrides["layers"]
        keys = list(overrides)
        own = {key: dict(self._own(overrides[key], entry)) for key in keys[keys.index("layers") :]}
        kinds = [fields["kind"] for fields in own.values() if "kind" in fields]
        self.kind = str(kinds[-1].value) if kinds else "conv"
        if self.kind not in KINDS:
            raise self._fault(kinds[-1], unknown("kind", kinds[-1].value, KINDS))
        self.fields: dict[str, Override] = {}
        for key, override in overrides.items():
            for field, setter in (own.get(key) or dict(self._shared(override))).items():
                self._put(field, setter)

    def _fault(self, source: Override, reason: str) -> HpcaError:
        return HpcaError(f"{source.origin}, layer {self.index + 1}: {reason}")

    def _own(self, override: Override, entry: dict[str, Any]) -> Iterator[tuple[str, Override]]:
        """What the layer's entry in the list sets, or a key with its number."""
        if override.key == "layers":
            for key in sorted(entry, key=lambda key: key != "rule"):
                for field, value in dotted(str(key), entry[key]).items():
                    yield field, override._replace(value=value)
        elif (match := ONE_LAYER.fullmatch(override.key)) and int(match[1]) == self.index + 1:
            yield match[2], override

    def _shared(self, override: Override) -> Iterator[tuple[str, Override]]:
        """What a key for all layers sets in this one."""
        if override.key.startswith("rule."):
            yield override.key, override
        if override.key not in LAYER_KEYS or self.kind not in LAYER_KEYS[override.key].kinds:
            return
        field = LAYER_KEYS[override.key].field
        # A preset's values are for its own layers, though its rule serves any, as do a recipe's options.
        for_any_layer = field == "rule" or (field.startswith("rule.") and override.source == "recipe")
        if override.in_preset and not self.listed.in_preset and not for_any_layer:
            return
        try:
            value = at_layer(override.key, override.value, self.index, self.depth, override.ours)
            if field == "kind":
                value = "conv" if TypeAdapter(bool).validate_python(value) else "local"
        except ValidationError as error:
            reason = f"{override.key} is {override.value!r}, and should be true or false"
            raise HpcaError(f"{override.origin}: {reason}") from error
        except ValueError as error:
            raise HpcaError(f"{override.origin}: {error}") from error
        yield field, override._replace(value=value)

    def _put(self, field: str, setter: Override) -> None:
        earlier = self.fields.get(field)
        if field == "rule" and earlier and earlier.value != setter.value:
            # The options of one rule mean nothing to another. Those with a key of their own serve several.
            for option in [name for name in self._options if self.fields[f"rule.{name}"].key not in LAYER_KEYS]:
                del self.fields[f"rule.{option}"]
        if setter.replaces(earlier):
            self.fields.pop(field, None)
            self.fields[field] = setter

    @property
    def _options(self) -> dict[str, Override]:
        return {name.removeprefix("rule."): setter for name, setter in self.fields.items() if name.startswith("rule.")}

    @property
    def written(self) -> set[str]:
        """The keys whose values are the user's."""
        return {key_of(field, self.kind) for field, setter in self.fields.items() if not setter.ours}

    @property
    def rule_name(self) -> str:
        setter = self.fields["rule"]
        if isinstance(setter.value, str) and (setter.value in BUILTIN or ":" in setter.value):
            return setter.value
        if str(setter.value) in recipes():
            reason = "is a rule for the whole condition; for one layer, write {name: hpca, activity: sparse}"
            raise self._fault(setter, f"{setter.value} {reason}")
        raise self._fault(setter, unknown("rule", setter.value, dict.fromkeys([*BUILTIN, *recipes()])))

    def _rule(self, name: str, rivals: set[str], library: Registry) -> tuple[RuleChoice, set[str]]:
        """With the options that were given to it. `rivals` are the other layers' rules."""
        try:
            kind, values = library.rule_class(name), {}
            for option, setter in self._options.items():
                if setter.key in LAYER_KEYS:
                    applies = option in kind.shared_options
                elif setter.key == f"rule.{option}" and option not in kind.model_fields:
                    # Where layers have several rules, an option for all of them goes to those that have it.
                    applies = not any(option in library.rule_class(rival).model_fields for rival in rivals)
                else:
                    applies = True
                if applies:
                    values[option] = setter.value
            return library.choose_rule(name, values), set(values)
        except HpcaError as error:
            latest = [setter for field, setter in self.fields.items() if field.startswith("rule")][-1]
            raise self._fault(latest, str(error)) from error

    def _validated(self, values: dict[str, Any]) -> BlockSettings | PopulationSettings:
        try:
            return KINDS[self.kind].model_validate({"kind": self.kind} | values)
        except ValidationError as error:
            setter = self.fields.get(faulty_key(error))
            label = setter.key if setter and setter.key in LAYER_KEYS else None
            latest = list(self.fields.values())[-1]
            raise self._fault(setter or latest, explain(error, KINDS[self.kind], label)) from error

    def build(
        self, rule_name: str, rivals: set[str], learner: type["LayerList"], library: Registry
    ) -> tuple[BlockSettings | PopulationSettings, set[str]]:
        """The layer, and the keys that shaped it. A field that has no effect goes back to its default."""
        rule, given_options = self._rule(rule_name, rivals, library)
        values = {field: setter.value for field, setter in self.fields.items() if not field.startswith("rule")}
        as_written = self._validated(values | {"rule": rule})
        options, fixed = given_options & rule.options.keys(), dict(learner.fixed_fields)
        linear = rule.options.get("activity") == "linear" and (
            "activity" in options or "activity" in library.rule_class(rule_name).shared_options
        )
        if linear and "lateral" in self.fields and self.fields["lateral"].ours:
            fixed["lateral"] = False  # As the paper's code does.
        layer = as_written.model_copy(update=fixed)
        if rule.name == "none":
            layer = layer.frozen()
        fields = type(layer).model_fields
        unused = (layer.unused_fields() | learner.unused_fields_of(layer)) & fields.keys()
        layer = layer.model_copy(update={field: fields[field].default for field in unused})
        used = {field for field in values.keys() - unused if getattr(layer, field) == getattr(as_written, field)}
        if rule.name == "none":
            used -= {"rate", "step", "decay", "coupling"}
        return layer, {self.fields[field].key for field in {"rule", *used, *(f"rule.{name}" for name in options)}}
