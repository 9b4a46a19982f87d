"""Which values tuning tries next, and which trials it prunes.

Optuna keeps no state between calls: each answer is a function of the trials so far, so a resumed run gets the same one.
"""

import warnings
from itertools import product
from typing import Any

import optuna
from optuna.distributions import BaseDistribution, CategoricalDistribution, FloatDistribution, IntDistribution
from optuna.exceptions import ExperimentalWarning
from optuna.trial import TrialState

from hpca_mode.config.tuning import SearchRange, SearchSpace
from hpca_mode.runs.records import TuningTrial

#: A value for each key of a search space.
Values = dict[str, Any]

#: How many of a condition's trials are proposed together. It is fixed, so that `--jobs` cannot change the choice.
TRIALS_PER_ROUND = 4
#: Pruning lets about one trial in this many continue.
_REDUCTION_FACTOR = 3
#: How far past the end of a range a wider search goes, as shares of the range's length.
_WIDENING_DISTANCES = (0.125, 0.25)
_MAX_DRAWS = 20


def _create_study(**options: Any) -> optuna.Study:
    """Create an Optuna study without the line that it would log."""
    verbosity = optuna.logging.get_verbosity()
    optuna.logging.set_verbosity(optuna.logging.ERROR)
    try:
        return optuna.create_study(direction="maximize", **options)
    finally:
        optuna.logging.set_verbosity(verbosity)


def _to_distribution(key_range: SearchRange) -> BaseDistribution:
    if key_range.scale == "list":  # Optuna chooses an index, since the entries may be of any type.
        return CategoricalDistribution(range(len(key_range.values)))
    low, high = key_range.values
    if key_range.scale == "int":
        return IntDistribution(low, high)
    return FloatDistribution(low, high, log=key_range.scale == "log")


def _distributions(space: SearchSpace) -> dict[str, BaseDistribution]:
    return {key: _to_distribution(key_range) for key, key_range in space.items()}


def _listed_values(space: SearchSpace) -> dict[str, tuple[Any, ...]]:
    return {key: key_range.values for key, key_range in space.items() if key_range.scale == "list"}


def _make_sampler(seed: int) -> optuna.samplers.TPESampler:
    """Return the sampler. It names the arguments whose defaults differ between Optuna's versions."""
    with warnings.catch_warnings(action="ignore", category=ExperimentalWarning):  # Optuna 4 calls two of them so.
        return optuna.samplers.TPESampler(
            n_startup_trials=TRIALS_PER_ROUND, n_ei_candidates=24, multivariate=True, constant_liar=True, seed=seed
        )


def _replay_trials(space: SearchSpace, trials: list[TuningTrial]) -> optuna.Study:
    """Return an Optuna study that knows the outcome of each of these trials."""
    study = _create_study(sampler=_make_sampler(seed=len(trials)))
    lists = _listed_values(space)
    any_pruned = any(trial.pruned for trial in trials)
    for trial in trials:
        params = {key: lists[key].index(value) if key in lists else value for key, value in trial.values.items()}
        outcome: dict[str, Any]
        if trial.pruned and trial.screened is not None:
            outcome = {"state": TrialState.PRUNED, "intermediate_values": {1: trial.screened}}
        elif trial.accuracy is None and any_pruned:  # A failed trial must rank below the pruned ones.
            outcome = {"state": TrialState.PRUNED, "intermediate_values": {1: 0.0}}
        else:
            outcome = {"value": trial.accuracy or 0}
        study.add_trial(optuna.trial.create_trial(params=params, distributions=_distributions(space), **outcome))
    return study


def _draw(study: optuna.Study, space: SearchSpace) -> Values:
    """Ask the study's sampler for values, and round real numbers to three significant digits within their range."""
    params = study.ask(_distributions(space)).params
    values = {}
    for key, key_range in space.items():
        value = params[key]
        if key_range.scale == "list":
            values[key] = key_range.values[value]
            continue
        if isinstance(value, float):
            value = float(f"{value:.3g}")
        low, high = key_range.values
        values[key] = min(max(value, low), high)
    return values


def _overlooked_entries(space: SearchSpace, seen: list[Values]) -> Values:
    """Return an untried entry of each list that has one although there have been as many trials as it has entries."""
    overlooked = {}
    for key, entries in _listed_values(space).items():
        if len(entries) > len(seen):
            continue
        untried = [entry for entry in entries if all(values[key] != entry for values in seen)]
        if untried:
            overlooked[key] = untried[-1]
    return overlooked


def _draw_unseen(study: optuna.Study, space: SearchSpace, seen: list[Values]) -> Values:
    """Draw from the study's sampler. A repeat teaches nothing, so after one, draw at random to find something new."""
    values = _draw(study, space) | _overlooked_entries(space, seen)
    guided_sampler = study.sampler
    study.sampler = optuna.samplers.RandomSampler(seed=len(seen))
    for _ in range(_MAX_DRAWS - 1):
        if values not in seen:
            break
        values = _draw(study, space) | _overlooked_entries(space, seen)
    study.sampler = guided_sampler
    return values


def _avoid_repeat(space: SearchSpace, values: Values, seen: list[Values]) -> Values:
    """Return the values, with an untried combination of the lists' entries if they are a repeat and one is left."""
    if values not in seen:
        return values
    lists = _listed_values(space)
    for entries in product(*lists.values()):
        variation = values | dict(zip(lists, entries, strict=True))
        if variation not in seen:
            return variation
    return values


def _keep_in_range(space: SearchSpace, stated: Values) -> Values:
    members = {key: space[key].parse_value(value) for key, value in stated.items() if key in space}
    return {key: value for key, value in members.items() if value is not None}


def propose(space: SearchSpace, trials: list[TuningTrial], count: int, stated: Values | None = None) -> list[Values]:
    """Return the values for the next `count` trials.

    The first round is random, and later ones follow Optuna's tree-structured Parzen estimator (TPE).

    Args:
        space: The range of each tuned key.
        trials: The trials so far.
        count: The number of trials to propose.
        stated: The values that the condition itself gives. The very first trial uses those that are in range.
    """
    study = _replay_trials(space, trials)
    seen = [trial.values for trial in trials]
    for _ in range(count):
        values = _draw_unseen(study, space, seen)
        if stated and not seen:
            values |= _keep_in_range(space, stated)
        seen.append(_avoid_repeat(space, values, seen))
    return seen[len(trials) :]


def propose_beyond_range(space: SearchSpace, best: Values) -> list[Values]:
    """Return variations of the best values, each with one key moved past the nearer end of its range.

    The keys whose best values are nearest to an end come first.
    """
    # A position is 0 at the low end of a range and 1 at the high end.
    positions = {key: key_range.to_fraction(best[key]) for key, key_range in space.items() if key_range.scale != "list"}
    keys = sorted(positions, key=lambda key: -abs(positions[key] - 0.5))
    variations = []
    for distance in _WIDENING_DISTANCES:
        for key in keys:
            position = 1 + distance if positions[key] > 0.5 else -distance
            variation = best | {key: space[key].from_fraction(position)}
            if variation not in variations:
                variations.append(variation)
    return variations


def choose_pruned(earlier_scores: list[float], new_scores: list[float]) -> list[bool]:
    """Return whether each new trial is pruned, given the scores of the trials after learning from fewer images.

    Optuna's successive halving decides. It is told the earlier scores, and then the new ones from the best down.
    """
    pruner = optuna.pruners.SuccessiveHalvingPruner(min_resource=1, reduction_factor=_REDUCTION_FACTOR)
    study = _create_study(pruner=pruner)

    def report(score: float) -> bool:
        trial = study.ask()
        trial.report(score, step=1)
        return trial.should_prune()

    for score in earlier_scores:
        report(score)
    pruned = [False] * len(new_scores)
    for index in sorted(range(len(new_scores)), key=lambda index: -new_scores[index]):
        pruned[index] = report(new_scores[index])
    return pruned
