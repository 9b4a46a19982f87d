"""From the name of a rule or a learner to its class: builtin, in a user's file, or handed over in Python."""

import inspect
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING, Any

import cloudpickle
from pydantic import BaseModel, ValidationError

from hpca_mode import learners, rules
from hpca_mode.config.base import explain
from hpca_mode.config.layers import LearnerChoice, RuleChoice
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.plugins import live_code, own_rules
from hpca_mode.support.files import fingerprint

if TYPE_CHECKING:
    from hpca_mode.config.settings import Settings
    from hpca_mode.learners.base import Network
    from hpca_mode.learners.learner import Learner
    from hpca_mode.rules.base import Rule


def _is_rule_class(found: Any) -> bool:
    from hpca_mode.rules.base import Rule

    return inspect.isclass(found) and issubclass(found, Rule)


def _is_function(found: Any) -> bool:
    """Also one that `partial`, a decorator or TorchScript has wrapped."""
    from torch.jit import ScriptFunction

    if isinstance(found, partial):
        return _is_function(found.func)
    return inspect.isroutine(inspect.unwrap(found)) or isinstance(found, ScriptFunction)


def require_rule(name: str, found: Any) -> None:
    """Refuses all but a subclass of `Rule` and a function."""
    from torch.nn import Module

    if _is_rule_class(found) or _is_function(found):
        return
    kind = found if inspect.isclass(found) else type(found)
    if found is not kind and _is_rule_class(kind):
        raise HpcaError(
            f"the rule {name} is an instance of {kind.__name__}; name that class, and give its options beside the name"
        )
    what = "a class that is no subclass of hpca_mode.Rule" if found is kind else f"an instance of {kind.__name__}"
    if issubclass(kind, Module):
        what = "a torch.nn.Module"
    raise HpcaError(
        f"{name} is {what}. A rule is a subclass of hpca_mode.Rule, or a function of (patches, activity, weight). "
        "For a whole model with its own optimiser, subclass hpca_mode.Learner, and name it with `learner:`"
    )


def builtin(package: str, place: str) -> Any:
    """What `module:member` names in one of our packages."""
    module, member = place.split(":")
    return getattr(import_module(f"hpca_mode.{package}.{module}"), member)


@dataclass(frozen=True)
class Registry:
    #: Where a relative file is looked for, unless `elsewhere` has the name.
    folder: Path = Path()
    elsewhere: dict[str, Path] = field(default_factory=dict)
    #: Functions and classes that were given as objects.
    given: dict[str, Any] = field(default_factory=dict)
    #: A digest of each of those, taken when it was first asked for, since a run may change what they reach.
    digests: dict[str, str] = field(default_factory=dict)
    #: What has been found out about each learner, since a run asks many times and every answer takes a copy of it.
    inspections: dict[Any, Any] = field(default_factory=dict)

    def __reduce__(self) -> tuple[Any, ...]:
        """Another process cannot import what a notebook has defined, so it is sent whole."""
        return _unpickled, (cloudpickle.dumps(vars(self)),)

    def enter(self, value: Any) -> Any:
        """A class, a function or a `Rule`, as a study would write it. Other values pass through."""
        if isinstance(value, BaseModel) and _is_rule_class(type(value)):
            return {"name": self.enter(type(value)), **dict(value)}
        if not callable(value):
            return value
        name = f"python:{getattr(value, '__name__', type(value).__name__)}"
        while self.given.setdefault(name, value) is not value:
            name += "'"
        return name

    def enter_all(self, value: Any) -> Any:
        """`enter`, at any depth of lists and mappings."""
        if isinstance(value, dict):
            return {key: self.enter_all(item) for key, item in value.items()}
        return list(map(self.enter_all, value)) if isinstance(value, list) else self.enter(value)

    def home(self, name: str) -> Path:
        return self.elsewhere.get(name, self.folder)

    def find(self, name: str) -> Any:
        """What a name of the user's stands for."""
        return self.given[name] if name in self.given else own_rules.load(name, self.home(name))

    def find_rule(self, name: str) -> Any:
        """The class or function."""
        if name in self.given or ":" in name:
            found = self.find(name)
            require_rule(name.removeprefix("python:"), found)
            return found
        if name not in rules.BUILTIN:
            raise HpcaError(unknown("rule", name, rules.BUILTIN))
        return builtin("rules", rules.BUILTIN[name])

    def rule_class(self, name: str) -> type["Rule"]:
        from hpca_mode.rules.activity import FunctionRule

        found = self.find_rule(name)
        return found if _is_rule_class(found) else FunctionRule

    def make_rule(self, name: str, options: dict[str, Any]) -> "Rule":
        from hpca_mode.rules.activity import FunctionRule
        from hpca_mode.rules.base import overrides

        found = self.find_rule(name)
        kind = found if _is_rule_class(found) else FunctionRule
        if kind is FunctionRule:
            try:
                inspect.signature(found).bind("patches", "activity", "weight")
            except (TypeError, ValueError) as error:
                raise HpcaError(
                    f"the rule {name} must take (patches, activity, weight), or subclass hpca_mode.Rule: {error}"
                ) from error
        try:
            rule: Rule = FunctionRule.of(found, **options) if kind is FunctionRule else kind.model_validate(options)
        except ValidationError as error:
            raise HpcaError(f"the rule {name}: {explain(error, kind, kind='option')}") from error
        if ":" in name and not overrides(rule, "update", "loss"):
            raise HpcaError(f"the rule {name} must define `update` or `loss`")
        if not isinstance(rule.views, int) or rule.views < 1:
            raise HpcaError(f"the rule {name} asks for {rule.views!r} views, and there is at least 1")
        return rule

    def choose_rule(self, name: str, options: dict[str, Any]) -> RuleChoice:
        """Checks the options, and fills in their defaults."""
        from hpca_mode.rules.base import overrides

        rule = self.make_rule(name, options)
        try:
            stored = rule.model_dump(mode="json", exclude=rule.unused_options())
        except ValueError as error:
            raise HpcaError(f"the options of the rule {name} must be plain values that JSON can hold") from error
        responds = overrides(rule, "respond", "kernels")
        return RuleChoice(name=name, options=stored, supervised=rule.supervised, responds=responds, views=rule.views)

    def network_class(self, settings: "Settings") -> type["Network"]:
        """Return the class that runs the condition's learner, or its list of layers."""
        if settings.learner:
            return builtin("learners", "adapter:LearnerAdapter")
        return builtin("learners", learners.OF_LAYERS[settings.learner_name])

    def learner_class(self, name: str) -> type["Learner"]:
        from hpca_mode.learners.learner import Learner

        if name in learners.BUILTIN:
            return builtin("learners", learners.BUILTIN[name])
        if name in learners.OF_LAYERS:
            raise HpcaError(f"the learner {name} trains a list of layers; choose it with `rule` or `hebbian.schedule`")
        if ":" not in name:
            raise HpcaError(f"unknown learner {name!r}; name a class of your own, as in mine.py:Greedy")
        found = self.find(name)
        if not (inspect.isclass(found) and issubclass(found, Learner)):
            hint = "; name a rule with `rule:`" if _is_rule_class(found) else ""
            if isinstance(found, Learner):
                hint = "; name its class, and give its options beside the name"
            raise HpcaError(f"the learner {name} must be a subclass of hpca_mode.Learner{hint}")
        return found

    def choose_learner(self, name: Any, options: dict[str, Any]) -> LearnerChoice:
        """Checks the options, and fills in their defaults."""
        from hpca_mode.learners.learner import Learner
        from hpca_mode.learners.options import checked_options

        kind = self.learner_class(str(name))
        if not isinstance(kind.views, int) or kind.views < 1:
            raise HpcaError(f"the learner {kind.__name__} asks for {kind.views!r} views, and there is at least 1")
        for method in ("build", "features", "learn"):
            if getattr(kind, method) is getattr(Learner, method):
                raise HpcaError(f"the learner {name} must define `{method}`")
        stored = checked_options(kind, options).model_dump(mode="json")
        return LearnerChoice(name=name, options=stored, supervised=kind.supervised, views=kind.views)

    def _digest(self, name: str, of_file: Callable[[str, Path], str]) -> str:
        if name not in self.given:
            return of_file(name, self.home(name))
        if name not in self.digests:
            self.digests[name] = live_code.digest(self.given[name])
        return self.digests[name]

    def code(self, names: list[str], of_file: Callable[[str, Path], str] = own_rules.digest) -> str:
        """A digest of these rules, learners and views of the user's; empty if there are none."""
        return fingerprint([self._digest(name, of_file) for name in names]) if names else ""


def _unpickled(content: bytes) -> Registry:
    return Registry(**cloudpickle.loads(content))
