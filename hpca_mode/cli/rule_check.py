"""The command `hpca rules --check`, which checks one rule or learner."""

from dataclasses import asdict

from hpca_mode.checks import check_learner, check_rule, is_learner
from hpca_mode.evaluation.locality.analysis import Locality, analyze_locality
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.console import print_json

#: The words for each field of `Dependencies`.
_DEPENDENCY_PHRASES = {
    "labels": "the labels",
    "other_responses": "other units' responses",
    "other_weights": "other weights",
    "other_inputs": "the unit's other inputs",
    "other_images": "the other images of the batch, beyond a sum over them",
    "layers_above": "the layers above",
}


def check(name: str, as_learner: bool, as_json: bool) -> None:
    """Check a rule or a learner, and print what its weight changes depend on.

    Args:
        name: The name of a builtin rule or learner, or `file.py:Name`.
        as_learner: Whether to check the learner, where a builtin rule has the same name.
        as_json: Whether to print JSON instead of sentences.

    Raises:
        HpcaError: If a check fails.
    """
    registry = Registry()
    as_learner = as_learner or is_learner(name, registry)
    if as_learner:
        check_learner({"name": name}, registry)
    else:
        check_rule(name)
    locality = analyze_locality(name, {}, registry, as_learner)
    if as_json:
        print_json(
            {
                "name": name,
                "kind": "learner" if as_learner else "rule",
                "reads": asdict(locality.dependencies),
                "shares_weights": locality.shares_weights,
            }
        )
        return
    scope = "for a learner" if as_learner else "in conv, local, dense and population layers"
    print(f"{name} passes the checks {scope}.")
    _print_locality(locality)


def _print_locality(locality: Locality) -> None:
    dependencies = asdict(locality.dependencies)
    # A dependency that is None was not tested, and appears in neither list.
    present = [phrase for key, phrase in _DEPENDENCY_PHRASES.items() if dependencies[key] is True]
    absent = [phrase for key, phrase in _DEPENDENCY_PHRASES.items() if dependencies[key] is False]
    if present:
        print(f"The change of one weight depends on: {'; '.join(present)}.")
    if absent:
        print(f"The change of one weight does not depend on: {'; '.join(absent)}.")
    if locality.shares_weights:
        print("It shares weights between positions.")
