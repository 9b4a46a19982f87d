"""The lookup of a measure's function, and of the arguments that it asks for."""

import inspect
from collections.abc import Callable
from typing import Any

from hpca_mode.config import builtin_names
from hpca_mode.config.evaluations import Evaluation, UserEvaluation
from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.plugins.builtin import import_builtin
from hpca_mode.plugins.registry import Registry

#: The parameter names that a measure may use. Each is an attribute of `evaluation.metrics.arguments.MeasureArguments`.
MEASURE_ARGUMENTS = ("features", "labels", "images", "kernels", "responses", "shape", "other", "rdms", "seed")


def find_measure(name: str, registry: Registry) -> tuple[Callable[..., Any], dict[str, str]]:
    """Return a measure's function, and for each of its parameters the entry of `MEASURE_ARGUMENTS` that it gets.

    A first parameter of any other name gets the features. Any further one must have a default.
    """
    if name in builtin_names.MEASURES:
        function = import_builtin("evaluation", builtin_names.MEASURES[name])
    else:
        function = registry.find(name)
    if inspect.isclass(function) or not callable(function):
        raise HpcaError(f"the measure {name} must be a function that takes the features, and gives named numbers")

    arguments = {}
    for position, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.name in MEASURE_ARGUMENTS:
            arguments[parameter.name] = parameter.name
        elif position == 0:
            arguments[parameter.name] = "features"
        elif parameter.default is parameter.empty:
            raise HpcaError(
                f"the measure {name}: {describe_unknown_name('argument', parameter.name, MEASURE_ARGUMENTS)}"
            )
    return function, arguments


def with_fingerprint(name: str, evaluation: Evaluation, registry: Registry) -> Evaluation:
    """Check an evaluation's measure and add the fingerprint of its code. One with a builtin measure is unchanged."""
    if not builtin_names.is_user_code(evaluation.measure):
        return evaluation
    _, arguments = find_measure(evaluation.measure, registry)
    for argument, key in (("other", "to"), ("rdms", "rdm")):
        if (argument in arguments.values()) != bool(getattr(evaluation, key)):
            raise HpcaError(
                f"the evaluation {name}: a measure takes the argument `{argument}` if its evaluation has `{key}`, "
                "and only then"
            )
    fingerprint = registry.fingerprint([evaluation.measure])
    return UserEvaluation(**evaluation.model_dump(exclude_unset=True), code=fingerprint)
