"""Choose the trials that may be pooled, where a condition was run by more than one release.

Run format 5 changed the controls of learners, and the labels and the ridge penalty of supervised conditions. Their
trials from before and after that change measure different things. The trials of all other conditions do not.
"""

from collections.abc import Iterable
from typing import Literal

from hpca_mode.config.settings import Settings
from hpca_mode.runs.records import Record, Ridge

#: Which side of that change a trial is on.
Version = Literal["earlier", "current"]
CONTROL_KINDS = "matched", "blind", "plain", "none", "shuffled"
_FIRST_CURRENT_FORMAT = 5


def version_of(settings: Settings, records: Iterable[Record]) -> Version | None:
    """Return the newest version among the finished trials.

    The result is None if no trial has finished, or if the change did not affect this condition.
    """
    formats = [record.format for record in records if record.status == "done"]
    if not formats or not (settings.learner or settings.supervised):
        return None
    return "current" if max(formats) >= _FIRST_CURRENT_FORMAT else "earlier"


def is_control_of(control: Settings, rule: Settings) -> bool:
    """Return whether `control` holds the settings of any control of `rule`."""
    if rule.is_control or not control.is_control:
        return False
    return any(control == rule.as_control(kind) for kind in CONTROL_KINDS)


def versions_to_keep(conditions: dict[str, tuple[Settings, list[Record]]]) -> dict[str, Version | None]:
    """Return the version of each condition's trials that a report uses, given its settings and all of its trials.

    A rule uses its current trials if it has any. A control follows its rule, since it is of use only when paired.
    """
    newest = {name: version_of(settings, records) for name, (settings, records) in conditions.items()}
    affected = {name: conditions[name][0] for name, version in newest.items() if version}
    versions = dict(newest)
    for name, settings in affected.items():
        of_its_rules = {newest[other] for other, rule in affected.items() if is_control_of(settings, rule)}
        if len(of_its_rules) == 1:
            versions[name] = of_its_rules.pop()
    return versions


def pool(settings: Settings, records: list[Record], version: Version | None) -> tuple[dict[int, Record], list[Record]]:
    """Return one trial per seed, and the finished trials that are left out because they have another version.

    Where several folders hold a seed, the first finished trial counts.
    """
    kept: dict[int, Record] = {}
    left_out: dict[int, Record] = {}
    for record in records:
        if version_of(settings, [record]) not in (None, version):
            left_out.setdefault(record.seed, record)
        elif record.seed not in kept or kept[record.seed].status != "done":
            kept[record.seed] = record
    return kept, list(left_out.values())


def fitted_alike(a: Ridge, b: Ridge) -> bool:
    """Return whether two ridge readouts read the same layer, and left the same number of classes out."""
    return a.layer == b.layer and a.unscored_classes == b.unscored_classes


def pooled_ridges(records: list[Record]) -> dict[int, Ridge]:
    """Return each seed's ridge readout, of those that were fitted as in the trial of the newest format."""
    newest_first = sorted(records, key=lambda record: -record.format)
    newest = next((record.ridge for record in newest_first if record.ridge), None)
    if newest is None:
        return {}
    return {record.seed: record.ridge for record in records if record.ridge and fitted_alike(record.ridge, newest)}
