"""From the name of a rule or a learner to its locality."""

from typing import NamedTuple

from hpca_mode.checks import small_trial
from hpca_mode.evaluation.locality import Reads
from hpca_mode.evaluation.locality import rules as of_rules
from hpca_mode.evaluation.locality.learners import LearnerBench
from hpca_mode.plugins.registry import Registry
from hpca_mode.training.runtime import Runtime


class Locality(NamedTuple):
    reads: Reads
    #: None for a rule, where the kind of layer decides.
    shares_weights: bool | None


def locality(name: str, options: dict[str, object], library: Registry, as_learner: bool) -> Locality:
    if not as_learner:
        return Locality(of_rules.reads(library.make_rule(name, options), name), None)
    machine = Runtime(library=library)
    bench = LearnerBench(*small_trial({"name": name, **options}, machine), machine)
    return Locality(bench.reads(), bench.convolves())
