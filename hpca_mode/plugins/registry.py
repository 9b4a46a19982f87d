"""The lookup of rules, learners, views and measures by name.

A name is one of three things: a builtin, such as `oja`; the user's code in a file, as `file.py:NAME` or
`package.module:NAME`; or `python:NAME` for a class or function that was passed to `hpca_mode.run`.

This module imports torch. Commands that must start without torch import it only when they need it.
"""

import inspect
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any

import cloudpickle
from pydantic import BaseModel, ValidationError
from torch import nn
from torch.jit import ScriptFunction

from hpca_mode.config import builtin_names
from hpca_mode.config.layers import LearnerChoice, RuleChoice
from hpca_mode.config.lookup import RuleOptions
from hpca_mode.config.settings import Settings
from hpca_mode.config.validation import explain_validation_error
from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.learners.base import Network
from hpca_mode.learners.layer_list import LayerList
from hpca_mode.learners.learner import Learner
from hpca_mode.learners.options import validate_options
from hpca_mode.migrations.fingerprints import earlier_fingerprints
from hpca_mode.plugins.builtin import import_builtin
from hpca_mode.plugins.file_fingerprint import fingerprint_files
from hpca_mode.plugins.loading import LoadedCode, find_named_file, load_user_code
from hpca_mode.plugins.object_fingerprint import fingerprint_object
from hpca_mode.rules.base import Rule, overrides
from hpca_mode.rules.function import FunctionRule
from hpca_mode.support.files import fingerprint

#: The start of the name of a class or function that was given as an object.
OBJECT_PREFIX = "python:"


def _is_rule_class(value: Any) -> bool:
    return inspect.isclass(value) and issubclass(value, Rule)


def _is_function(value: Any) -> bool:
    """Return whether it is a function, even one that `partial`, a decorator or TorchScript has wrapped."""
    if isinstance(value, partial):
        return _is_function(value.func)
    return inspect.isroutine(inspect.unwrap(value)) or isinstance(value, ScriptFunction)


def check_rule_type(name: str, value: Any) -> None:
    """Raise HpcaError unless the value is a subclass of `Rule` or a function."""
    if _is_rule_class(value) or _is_function(value):
        return
    value_class = value if inspect.isclass(value) else type(value)
    if _is_rule_class(value_class):
        raise HpcaError(
            f"the rule {name} is an instance of {value_class.__name__}; "
            "name that class, and give its options beside the name"
        )
    if issubclass(value_class, nn.Module):
        description = "a torch.nn.Module"
    elif inspect.isclass(value):
        description = "a class that is not a subclass of hpca_mode.Rule"
    else:
        description = f"an instance of {value_class.__name__}"
    raise HpcaError(
        f"{name} is {description}. A rule is a subclass of hpca_mode.Rule, or a function of "
        "(patches, activity, weight). "
        "For a whole model with its own optimiser, subclass hpca_mode.Learner, and name it with `learner:`"
    )


def _check_rule_signature(name: str, function: Any) -> None:
    try:
        inspect.signature(function).bind("patches", "activity", "weight")
    except (TypeError, ValueError) as error:
        raise HpcaError(
            f"the rule {name} must take (patches, activity, weight), or subclass hpca_mode.Rule: {error}"
        ) from error


def _check_view_count(owner: str, views: object) -> None:
    if not isinstance(views, int) or views < 1:
        raise HpcaError(f"{owner} asks for {views!r} views, but needs a whole number of at least 1")


def _check_learner_type(name: str, value: Any) -> None:
    if inspect.isclass(value) and issubclass(value, Learner):
        return
    message = f"the learner {name} must be a subclass of hpca_mode.Learner"
    if isinstance(value, Learner):
        message += "; name its class, and give its options beside the name"
    elif _is_rule_class(value):
        message += "; name a rule with `rule:`"
    raise HpcaError(message)


def _choose_baseline(name: str, options: dict[str, Any]) -> LearnerChoice:
    options_class = import_builtin("learners", builtin_names.BASELINES[name]).options_class
    try:
        return LearnerChoice(name=name, options=options_class.model_validate(options).model_dump(mode="json"))
    except ValidationError as error:
        reason = explain_validation_error(error, options_class, noun="option")
        raise HpcaError(f"the learner {name}: {reason}") from error


@dataclass(frozen=True, eq=False)
class Registry:
    """Finds the code that a name stands for, and fingerprints the user's code. Each run has one, and workers a copy."""

    #: The folder that the relative path of a user's file starts from.
    folder: Path = Path()
    #: The names whose paths start from another folder, such as those that were given with `--set`.
    folder_overrides: dict[str, Path] = field(default_factory=dict)
    #: The functions and classes that were given as objects, by their names.
    objects: dict[str, Any] = field(default_factory=dict)
    #: A cache of what inspecting each learner has shown, since every inspection has to copy the learner.
    inspections: dict[Any, Any] = field(default_factory=dict)
    #: Each object is fingerprinted only once, since running it may change the global values that it reads.
    _object_fingerprints: dict[str, str] = field(default_factory=dict)
    #: The files behind each name are listed only once, so that all workers fingerprint the same ones.
    _source_files: dict[str, dict[str, Path]] = field(default_factory=dict)
    #: For a rerun, the name to load in place of each name, and the folder of stored files to load it from.
    _stored_copies: dict[str, tuple[str, Path]] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        """Pickle with cloudpickle, since a worker process cannot import what a notebook has defined."""
        return _unpickle_registry, (cloudpickle.dumps(vars(self)),)

    # Code of any kind.

    def register(self, value: Any) -> Any:
        """Store a class, a function or a `Rule` instance, and return what a study file would write in its place.

        That is a name, or a mapping of the name and the options for an instance. Other values are returned unchanged.
        """
        if isinstance(value, BaseModel) and _is_rule_class(type(value)):
            return {"name": self.register(type(value)), **dict(value)}
        if not callable(value):
            return value
        name = OBJECT_PREFIX + getattr(value, "__name__", type(value).__name__)
        while name in self.objects and self.objects[name] is not value:
            name += "'"  # Another object has the same name, as all lambdas do.
        self.objects[name] = value
        return name

    def register_all(self, value: Any) -> Any:
        """Apply `register` to every value within nested lists and dictionaries."""
        if isinstance(value, dict):
            return {key: self.register_all(item) for key, item in value.items()}
        if isinstance(value, list):
            return [self.register_all(item) for item in value]
        return self.register(value)

    def folder_for(self, name: str) -> Path:
        """Return the folder that the relative path in this name starts from."""
        return self.folder_overrides.get(name, self.folder)

    def find(self, name: str) -> Any:
        """Return the user's class or function of this name. One in a file is imported afresh on every call."""
        if name in self.objects:
            return self.objects[name]
        return self._load(name).value

    def _load(self, name: str) -> LoadedCode:
        if name in self._stored_copies:
            return load_user_code(*self._stored_copies[name], owner=self, is_stored_copy=True)
        return load_user_code(name, self.folder_for(name), owner=self)

    def use_stored_copy(self, name: str, stored_name: str, folder: Path) -> None:
        """Make a name stand for the code that a run folder has stored. `stored_name` is its name in that `folder`."""
        self._stored_copies[name] = (stored_name, folder)

    def list_source_files(self, name: str) -> dict[str, Path]:
        """Return the named file and the user's files that it imports, by module name."""
        if name not in self._source_files:
            self._source_files[name] = self._load(name).files
        return self._source_files[name]

    def list_references(self, settings: Settings, include_user_code: bool = True) -> list[str]:
        """Return the publications that a condition's rules or learner name in their attribute `reference`."""
        references = []
        for name in dict.fromkeys(choice.name for choice in settings.rules_or_learner):
            if builtin_names.is_user_code(name) and not include_user_code:
                continue
            owner: type
            if settings.has_fixed_features:
                owner = self.network_class(settings)
            else:
                owner = self.learner_class(name) if settings.learner else self.rule_class(name)
            reference = getattr(owner, "reference", "")
            if reference and isinstance(reference, str):
                references.append(reference)
        return references

    # Rules.

    def find_rule(self, name: str) -> Any:
        """Return the subclass of `Rule`, or the function, that a name stands for."""
        if builtin_names.is_user_code(name):
            rule = self.find(name)
            check_rule_type(name.removeprefix(OBJECT_PREFIX), rule)
            return rule
        if name not in builtin_names.RULES:
            raise HpcaError(describe_unknown_name("rule", name, builtin_names.RULES))
        return import_builtin("rules", builtin_names.RULES[name])

    def rule_class(self, name: str) -> type[Rule]:
        """Return the rule's class, which is `FunctionRule` for a rule that is written as a function."""
        definition = self.find_rule(name)
        return definition if _is_rule_class(definition) else FunctionRule

    def rule_options(self, name: str) -> RuleOptions:
        """Return the names of the options that the rule takes."""
        rule_class = self.rule_class(name)
        return RuleOptions(names=frozenset(rule_class.model_fields), shared=frozenset(rule_class.shared_options))

    def make_rule(self, name: str, options: dict[str, Any]) -> Rule:
        """Create the rule with these options, or raise HpcaError if it or they are invalid."""
        definition = self.find_rule(name)
        rule_class = definition if _is_rule_class(definition) else FunctionRule
        rule: Rule
        try:
            if rule_class is FunctionRule:
                _check_rule_signature(name, definition)
                rule = FunctionRule.from_function(definition, **options)
            else:
                rule = rule_class.model_validate(options)
        except ValidationError as error:
            raise HpcaError(f"the rule {name}: {explain_validation_error(error, rule_class, noun='option')}") from error
        if builtin_names.is_user_code(name) and not overrides(rule, "update", "loss"):
            raise HpcaError(f"the rule {name} must define `update` or `loss`")
        _check_view_count(f"the rule {name}", rule.views)
        return rule

    def choose_rule(self, name: str, options: dict[str, Any]) -> RuleChoice:
        """Validate the rule's options, and return them with their defaults, in the form that the settings store."""
        rule = self.make_rule(name, options)
        try:
            stored_options = rule.model_dump(mode="json", exclude=rule.unused_options())
        except ValueError as error:
            raise HpcaError(f"the options of the rule {name} must be plain values that JSON can hold") from error
        return RuleChoice(
            name=name,
            options=stored_options,
            supervised=rule.supervised,
            responds=overrides(rule, "respond", "kernels"),
            views=rule.views,
        )

    # Learners, and the networks that run them.

    def learner_class(self, name: str) -> type[Learner]:
        """Return the subclass of `Learner` that a name stands for."""
        if name in builtin_names.LEARNERS:
            return import_builtin("learners", builtin_names.LEARNERS[name])
        if name in builtin_names.LAYER_NETWORKS:
            raise HpcaError(f"the learner {name} trains a list of layers; choose it with `rule` or `hebbian.schedule`")
        if not builtin_names.is_user_code(name):
            unknown = describe_unknown_name("learner", name, builtin_names.LEARNERS | builtin_names.BASELINES)
            raise HpcaError(f"{unknown}. A class of your own is named as in mine.py:Greedy")
        learner_class = self.find(name)
        _check_learner_type(name, learner_class)
        return learner_class

    def choose_learner(self, name: Any, options: dict[str, Any]) -> LearnerChoice:
        """Validate the learner's options, and return them with their defaults, in the form that the settings store."""
        if str(name) in builtin_names.BASELINES:
            return _choose_baseline(name, options)
        learner_class = self.learner_class(str(name))
        _check_view_count(f"the learner {learner_class.__name__}", learner_class.views)
        for method in ("build", "features", "learn"):
            if getattr(learner_class, method) is getattr(Learner, method):
                raise HpcaError(f"the learner {name} must define `{method}`")
        return LearnerChoice(
            name=name,
            options=validate_options(learner_class, options).model_dump(mode="json"),
            supervised=learner_class.supervised,
            views=learner_class.views,
        )

    def layer_network_class(self, name: str) -> type[LayerList]:
        """Return the network with this name in `builtin_names.LAYER_NETWORKS`."""
        return import_builtin("learners", builtin_names.LAYER_NETWORKS[name])

    def network_class(self, settings: Settings) -> type[Network]:
        """Return the network that runs the condition's learner or its list of layers."""
        if settings.has_fixed_features:
            return import_builtin("learners", builtin_names.BASELINES[settings.learner_name])
        if settings.learner:
            return import_builtin("learners", "adapter:LearnerAdapter")
        return self.layer_network_class(settings.learner_name)

    # Fingerprints.

    def _fingerprint_one(self, name: str) -> str:
        if name.startswith(OBJECT_PREFIX) or name in self.objects:
            if name not in self._object_fingerprints:
                self._object_fingerprints[name] = fingerprint_object(self.find(name))
            return self._object_fingerprints[name]
        member = name.rpartition(":")[2]
        return fingerprint(member, fingerprint_files(self.list_source_files(name)))

    def fingerprint(self, names: list[str]) -> str:
        """Return one fingerprint of the user's code with these names, or an empty string if there are no names.

        Files are read again on every call, so the result shows an edit that is made during a run.
        """
        if not names:
            return ""
        return fingerprint([self._fingerprint_one(name) for name in names])

    def earlier_fingerprints(self, names: list[str]) -> tuple[str, ...]:
        """Return every fingerprint that an earlier release may have stored for this same code."""
        sources = {}
        for name in names:
            is_object = name in self.objects
            sources[name] = self.objects[name] if is_object else find_named_file(name, self.folder_for(name))
        return earlier_fingerprints(sources)


def _unpickle_registry(content: bytes) -> Registry:
    return Registry(**cloudpickle.loads(content))
