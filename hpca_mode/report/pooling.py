"""Choose the trials that may be pooled when a condition was run by more than one release.

Run format 5 changed the controls of learners, and the labels and the ridge penalty of supervised conditions. For those
conditions, trials from before and after the change measure different things. All other conditions are unaffected.
"""

from collections.abc import Iterable
from typing import Literal, NamedTuple

from hpca_mode.config.settings import Settings
from hpca_mode.runs.records import Record, RidgeRecord

#: A trial is `earlier` if it was run before that change, and `current` if it was run after it.
Version = Literal["earlier", "current"]
_CONTROL_KINDS = "matched", "blind", "plain", "none", "shuffled"
_FIRST_CURRENT_FORMAT = 5


class ConditionTrials(NamedTuple):
    """A condition's settings, and its trials from all folders."""

    settings: Settings
    records: list[Record]


def newest_version(settings: Settings, records: Iterable[Record]) -> Version | None:
    """Return the newest version among the finished trials.

    The result is None if no trial has finished, or if the change did not affect this condition.
    """
    formats = [record.format for record in records if record.status == "done"]
    is_affected = settings.learner or settings.supervised
    if not formats or not is_affected:
        return None
    return "current" if max(formats) >= _FIRST_CURRENT_FORMAT else "earlier"


def is_control_of(control: Settings, rule: Settings) -> bool:
    """Return whether `control` holds the settings of any control of `rule`."""
    if rule.is_control or not control.is_control:
        return False
    return any(control == rule.as_control(kind) for kind in _CONTROL_KINDS)


def choose_versions(conditions: dict[str, ConditionTrials]) -> dict[str, Version | None]:
    """Return, for each condition's name, the version of its trials that a report uses.

    A rule uses its current trials if it has any. A control follows its rule, since it is useful only when paired.
    """
    newest = {name: newest_version(trials.settings, trials.records) for name, trials in conditions.items()}
    affected = {name: trials.settings for name, trials in conditions.items() if newest[name]}
    versions = dict(newest)
    for name, settings in affected.items():
        rule_versions = {newest[rule_name] for rule_name, rule in affected.items() if is_control_of(settings, rule)}
        if len(rule_versions) == 1:
            versions[name] = rule_versions.pop()
    return versions


def pool_trials(trials: ConditionTrials, version: Version | None) -> tuple[dict[int, Record], list[Record]]:
    """Return one trial per seed, and the finished trials that are left out because they have another version.

    If several folders hold a seed, the first finished trial counts.
    """
    kept: dict[int, Record] = {}
    left_out: dict[int, Record] = {}
    for record in trials.records:
        if newest_version(trials.settings, [record]) not in (None, version):
            left_out.setdefault(record.seed, record)
        elif record.seed not in kept or kept[record.seed].status != "done":
            kept[record.seed] = record
    return kept, list(left_out.values())


def ridges_are_comparable(a: RidgeRecord, b: RidgeRecord) -> bool:
    """Return whether two ridge readouts read the same layer, and left the same number of classes out of the fit."""
    return a.layer == b.layer and a.unscored_classes == b.unscored_classes


def pool_ridges(records: list[Record]) -> dict[int, RidgeRecord]:
    """Return the ridge readouts, by seed, that are comparable with the one of the newest run format."""
    newest_first = sorted(records, key=lambda record: -record.format)
    newest = next((record.ridge for record in newest_first if record.ridge), None)
    if newest is None:
        return {}
    ridges = {record.seed: record.ridge for record in records if record.ridge}
    return {seed: ridge for seed, ridge in ridges.items() if ridges_are_comparable(ridge, newest)}
