"""The checking of the arguments that `HebbianConv2d` and `HebbianLinear` share, and the rule that they name."""

import math
from collections.abc import Mapping
from typing import Any

from hpca_mode.config import builtin_names
from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.plugins.registry import OBJECT_PREFIX, Registry
from hpca_mode.rules.base import Rule

_ACTIVITIES = ("linear", "competitive", "sparse")
_STEP_METHODS = ("adaptive", "scaled", "plain", "unit")
#: These learn from the difference that an activation makes to the response, and the layers here have none.
_RULES_THAT_NEED_AN_ACTIVATION = ("hpca-mean", "hpca-per-sample")


def check_step(step: str, rate: float) -> None:
    """Raise HpcaError unless the arguments `step` and `rate` are valid."""
    if step not in _STEP_METHODS:
        raise HpcaError(describe_unknown_name("step", step, _STEP_METHODS))
    if not 0 <= rate < math.inf:
        raise HpcaError(f"rate must be finite and at least 0, not {rate}")


def build_rule(rule: Any, activity: str, ordered: bool, temperature: float, sparsity: float) -> tuple[Rule, str]:
    """Return the `Rule` that a layer's argument `rule` stands for, and the name to show for it.

    The rule takes those of the other arguments that its `shared_options` list, unless it has its own values for them.
    """
    if activity not in _ACTIVITIES:
        raise HpcaError(describe_unknown_name("activity", activity, _ACTIVITIES))
    if not 0 < temperature < math.inf:
        raise HpcaError(f"temperature must be finite and greater than 0, not {temperature}")
    if not 0 < sparsity <= 1:
        raise HpcaError(f"sparsity must be greater than 0 and at most 1, not {sparsity}")

    registry = Registry()
    entry = registry.register(rule)
    options = dict(entry) if isinstance(entry, Mapping) else {"name": entry}
    name = str(options.pop("name", None))
    if name in builtin_names.END_TO_END:
        raise HpcaError(f"{name} is not a local rule; use the layers of torch.nn")
    if name in _RULES_THAT_NEED_AN_ACTIVATION:
        raise HpcaError(f"{name} learns nothing in a layer without an activation; use the rule hpca")
    shared_options = {"activity": activity, "ordered": ordered, "temperature": temperature, "sparsity": sparsity}
    accepted = registry.rule_class(name).shared_options
    defaults = {key: value for key, value in shared_options.items() if key in accepted}
    return registry.make_rule(name, defaults | options), name.removeprefix(OBJECT_PREFIX)
