"""A run folder goes on from the settings in its own run.json, though a later release may have other defaults."""

from typing import NamedTuple

from hpca_mode.config.display import as_text, differences
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import Context, Study
from hpca_mode.errors import HpcaError
from hpca_mode.runs.records import RunSpec
from hpca_mode.support.files import fingerprint


class Begun(NamedTuple):
    #: The folder's conditions that the user has not edited, as they were begun.
    settings: dict[str, Settings]
    #: Those of their values that would be others today, in words.
    revised: list[str]


def asked_for(study: Study, name: str, context: Context, chosen: dict[str, dict[str, object]]) -> str:
    """A digest of all that the user says about a condition. While it holds, any other change is one of ours."""
    amendments = study.amendments(name, context, chosen.get(study.tuned_as(name) or ""))
    written = [sorted(amendment.values.items()) for amendment in amendments if not amendment.bundled]
    return fingerprint(study.lineage(name), repr(written), context.flips)


def as_begun(manifest: RunSpec, study: Study, context: Context, flips_asked: bool) -> Begun:
    settings, revised = {}, dict[str, str]()
    for name, stored in manifest.conditions.items():
        if name not in study.names():
            continue
        try:
            today = study.resolve(name, context, manifest.chosen.get(study.tuned_as(name) or ""))
        except HpcaError:  # These flags do not fit it, which matters only if it is to run.
            continue
        changed = differences(stored.settings, today.settings)
        if stored.asked:
            edited = stored.asked != asked_for(study, name, context, manifest.chosen)
        else:  # Formats 1 to 3 know only of the flags and the study's `settings`.
            flips = {"augmentation", "network.mirror"} if flips_asked else set()
            edited = bool(changed.keys() & {*today.written, *manifest.changes, *flips})
        own_before, own_now = ([one for one in each.choices if one.own] for each in (stored.settings, today.settings))
        if stored.settings == today.settings or not (edited or own_before != own_now):
            settings[name] = stored.settings
            revised |= {key: f"{key}={as_text(then)} (today {as_text(now)})" for key, (then, now) in changed.items()}
    return Begun(settings, list(revised.values()))
