"""From the name of a measure to its function, and to the arguments that the function asks for."""

import inspect
from collections.abc import Callable
from typing import Any

from hpca_mode import evaluation as measures
from hpca_mode.config.evaluations import Evaluation, OwnEvaluation
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.plugins.registry import Registry, builtin

#: The attributes of measures/layer.py's `Layer` that a function may name as its arguments.
ARGUMENTS = "features", "labels", "images", "kernels", "responses", "shape", "other", "seed"


def find_measure(name: str, library: Registry) -> tuple[Callable[..., Any], dict[str, str]]:
    """With what each of its parameters is given. A first parameter of any other name gets the features."""
    function = builtin("evaluation", measures.BUILTIN[name]) if name in measures.BUILTIN else library.find(name)
    if inspect.isclass(function) or not callable(function):
        raise HpcaError(f"the measure {name} must be a function that takes the features, and gives named numbers")
    given = {}
    for place, parameter in enumerate(inspect.signature(function).parameters.values()):
        if parameter.kind in (parameter.VAR_POSITIONAL, parameter.VAR_KEYWORD):
            continue
        if parameter.name in ARGUMENTS or place == 0:
            given[parameter.name] = parameter.name if parameter.name in ARGUMENTS else "features"
        elif parameter.default is parameter.empty:
            raise HpcaError(f"the measure {name}: {unknown('argument', parameter.name, ARGUMENTS)}")
    return function, given


def with_code(name: str, evaluation: Evaluation, library: Registry) -> Evaluation:
    """Checks a measure of the user's, and adds its digest."""
    if ":" not in evaluation.measure:
        return evaluation
    _, given = find_measure(evaluation.measure, library)
    if ("other" in given.values()) != bool(evaluation.to):
        raise HpcaError(
            f"the evaluation {name}: a measure takes the argument `other` if its evaluation has `to`, and only then"
        )
    return OwnEvaluation(**evaluation.model_dump(exclude_unset=True), code=library.code([evaluation.measure]))
