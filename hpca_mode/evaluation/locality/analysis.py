"""Runs the locality experiments on a rule or a learner that is given by name."""

from typing import NamedTuple

from hpca_mode.evaluation.checks import resolve_small_trial
from hpca_mode.evaluation.locality.dependencies import Dependencies
from hpca_mode.evaluation.locality.learner_experiment import LearnerExperiment
from hpca_mode.evaluation.locality.rule_experiment import find_rule_dependencies
from hpca_mode.plugins.registry import Registry
from hpca_mode.training.runtime import Runtime


class Locality(NamedTuple):
    """The results of the locality experiments on one rule or learner."""

    dependencies: Dependencies
    #: Whether a learner uses the same weights at several positions. It is None for a rule, where the layer decides.
    shares_weights: bool | None


def analyze_locality(name: str, options: dict[str, object], registry: Registry, as_learner: bool) -> Locality:
    """Return what the weight changes of a rule or a learner depend on.

    Args:
        name: The rule's or the learner's name, as a study would write it.
        options: Its options.
        registry: Finds it by that name.
        as_learner: Whether the name is that of a learner.
    """
    if not as_learner:
        rule = registry.make_rule(name, options)
        return Locality(find_rule_dependencies(rule, name), shares_weights=None)
    runtime = Runtime(registry=registry)
    settings, shape = resolve_small_trial({"name": name, **options}, runtime)
    experiment = LearnerExperiment(settings, shape, runtime)
    return Locality(experiment.find_dependencies(), shares_weights=experiment.uses_convolution())
