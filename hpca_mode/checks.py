"""`check_rule`, which tests a rule or a learner in seconds, before it is used in a study."""

import re
import tempfile
from collections.abc import Mapping
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hpca_mode.config.base import Shape
from hpca_mode.config.builtin_names import BASELINES, END_TO_END, LEARNERS, RULES, is_user_code
from hpca_mode.data.load_options import parse_load_options
from hpca_mode.errors import HpcaError
from hpca_mode.evaluation.checks import (
    check_learner_training,
    check_rule_in_layers,
    make_random_images,
    resolve_small_trial,
    small_learner_condition,
    small_rule_condition,
)
from hpca_mode.learners.learner import Learner
from hpca_mode.plugins.registry import Registry, check_rule_type
from hpca_mode.runs.execute import execute
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from hpca_mode.support import console
from hpca_mode.training.runtime import Runtime


@torch.no_grad()
def check_rule(rule: Any, **options: Any) -> None:
    """Test a rule or a learner on random images, as `hpca rules --check` does, and raise an error if it fails.

    A rule is trained for a few steps in a `conv`, a `local`, a `dense` and a `population` layer. In each, it must:

    - return finite tensors of the right shapes;
    - change the weights;
    - resume exactly from a checkpoint, which means that all it remembers is in its state;
    - respond to an image in the same way whatever else is in the batch.

    A learner must do the same as a whole. Either must also complete a tiny real run with its controls, so a study
    accepts whatever passes this check. The check takes a few seconds on a CPU, and leaves no files behind. It does not
    say whether the rule learns anything useful; for that, run a study.

    Args:
        rule: A subclass or an instance of `Rule`, a function `(patches, activity, weight)` that returns the change of
            the weights, or a subclass of `Learner`. It may also be the name that a study would use, such as `"oja"` or
            `"rules.py:MyRule"`. If a builtin rule and a builtin learner have the same name, it means the rule.
        **options: The options of the rule or the learner.

    Returns:
        None, if every check passes.

    Raises:
        HpcaError: If a check fails, or if the rule's own code raises an error. The message says which, and where.

    Example:
        >>> from hpca_mode import HpcaError, check_rule
        >>> def oja(patches, activity, weight):
        ...     return activity.T @ patches - activity.square().sum(0)[:, None] * weight
        >>> check_rule(oja)

        A rule that does nothing fails:

        >>> def idle(patches, activity, weight):
        ...     return 0 * weight
        >>> try:
        ...     check_rule(idle)
        ... except HpcaError as error:
        ...     print(error)
        in a conv layer, the rule python:idle leaves the weights as they were
    """
    registry = Registry()
    entry = registry.register(rule)
    if not isinstance(entry, str | Mapping):
        check_rule_type("the argument of check_rule", entry)
    choice = {"name": entry, **options} if isinstance(entry, str) else {**entry, **options}
    if is_learner(str(choice.get("name")), registry):
        check_learner(choice, registry)
    else:
        check_rule_in_layers(choice, registry)
        _run_with_controls(small_rule_condition(choice, "conv"), shape=(3, 6, 6), registry=registry)


@torch.no_grad()
def check_learner(choice: dict[str, Any], registry: Registry) -> None:
    """Raise HpcaError unless the learner runs with its controls, changes its weights and resumes exactly.

    Args:
        choice: The learner's `name` and its options, as a study would write them.
        registry: Finds the learner by that name.
    """
    if choice["name"] in BASELINES:
        raise HpcaError(f"{choice['name']} is a baseline, which has no learning to check")
    runtime = Runtime(registry=registry)
    settings, shape = resolve_small_trial(choice, runtime)
    _run_with_controls(small_learner_condition(choice), shape, registry)
    check_learner_training(choice["name"], settings, shape, runtime)


def is_learner(name: str, registry: Registry) -> bool:
    """Return whether the name is a learner's. A name that a builtin rule and a builtin learner share means the rule."""
    if not is_user_code(name):
        return name in END_TO_END or (name in LEARNERS | BASELINES and name not in RULES)
    user_object = registry.find(name)
    return isinstance(user_object, type) and issubclass(user_object, Learner)


def _run_with_controls(condition: dict[str, Any], shape: Shape, registry: Registry) -> None:
    """Run one seed of a condition and its controls as `hpca run` does, and raise the error of any trial that fails."""
    with tempfile.TemporaryDirectory() as temporary, console.silenced():
        data_path = Path(temporary, "random.npz")
        train = make_random_images(40, shape)
        test = make_random_images(11, shape)
        np.savez(data_path, x_train=train.images, y_train=train.labels, x_test=test.images, y_test=test.labels)
        request = Request(
            study={"conditions": {"checked": condition | {"readout.epochs": 1}}},
            data=str(data_path),
            load_options=parse_load_options(channels="first"),
            backend="builtin",
            device="cpu",
            out=Path(temporary, "run"),
            keep_models=True,
            exact_seeds=(1,),  # Seed 0 would also draw pictures of the units.
            objects=registry.objects,
        )
        run_folder, _ = execute(make_plan(request))
        for record in run_folder.read_records():
            if record.error:
                raise HpcaError(_describe_failure(record.condition, record.error))


def _describe_failure(condition_name: str, error: str) -> str:
    # The error ends with the path of a log, which is about to be deleted with the temporary folder.
    cause = re.sub(r" \(work/\S+\)$", "", error)
    _, _, control = condition_name.partition("-")
    return f"in its {control} control, {cause}" if control else cause
