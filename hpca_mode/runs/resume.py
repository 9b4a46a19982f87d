"""Which settings a resumed run uses.

When you resume a run, it uses the settings saved in its folder, even if this release has other defaults. A difference
that the user made is not overridden in this way: the folder then refuses the run (see conflicts.py).
"""

from dataclasses import dataclass
from typing import Any

from hpca_mode.config.flat_settings import diff_settings, format_value
from hpca_mode.config.resolve import ResolvedSettings
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import ResolveContext, Study
from hpca_mode.errors import HpcaError
from hpca_mode.migrations.resuming import guess_user_edited
from hpca_mode.runs.records import RunSpec
from hpca_mode.support.files import fingerprint


@dataclass(frozen=True)
class SavedSettings:
    """The settings that a resumed run takes from its folder."""

    #: The saved settings of each condition that the user has not edited.
    conditions: dict[str, Settings]
    #: A description of each saved value that differs from the current default.
    changed_defaults: list[str]


def fingerprint_user_settings(
    study: Study, name: str, context: ResolveContext, chosen: dict[str, dict[str, Any]]
) -> str:
    """Return a fingerprint of all that the user wrote for a condition, which is stored as `Condition.asked`.

    As long as it stays the same, any change to the condition's settings comes from a new default. `chosen` has the best
    values of each tuned condition.
    """
    change_sets = study.change_sets(name, context, chosen.get(study.tuned_as(name) or ""))
    user_values = [sorted(change_set.values.items()) for change_set in change_sets if not change_set.bundled]
    return fingerprint(study.lineage(name), repr(user_values), context.allow_flips)


def _user_rules_or_learner(settings: Settings) -> list[Any]:
    """Return the user's rules or learner with their options, whose defaults are in the user's code."""
    return [choice for choice in settings.rules_or_learner if choice.is_user_code]


def _user_edited(
    stored: RunSpec, name: str, current: ResolvedSettings, study: Study, context: ResolveContext, allow_flips: bool
) -> bool:
    condition = stored.conditions[name]
    if condition.settings == current.settings:
        return False
    if _user_rules_or_learner(condition.settings) != _user_rules_or_learner(current.settings):
        return True
    if condition.asked:
        return condition.asked != fingerprint_user_settings(study, name, context, stored.chosen)
    changed_keys = set(diff_settings(condition.settings, current.settings))
    return guess_user_edited(changed_keys, {*current.user_keys, *stored.changes}, allow_flips)


def find_saved_settings(stored: RunSpec, study: Study, context: ResolveContext, allow_flips: bool) -> SavedSettings:
    """Return the settings in `stored` that still apply, with the defaults that have changed since they were saved."""
    conditions = {}
    changed_defaults = {}
    for name, condition in stored.conditions.items():
        if name not in study.names():
            continue
        try:
            current = study.resolve(name, context, stored.chosen.get(study.tuned_as(name) or ""))
        except HpcaError:  # The flags do not fit this condition, which matters only if it is to run.
            continue
        if _user_edited(stored, name, current, study, context, allow_flips):
            continue
        conditions[name] = condition.settings
        for key, (saved_value, current_value) in diff_settings(condition.settings, current.settings).items():
            changed_defaults[key] = f"{key}={format_value(saved_value)} (today {format_value(current_value)})"
    return SavedSettings(conditions, list(changed_defaults.values()))
