"""Whether a run follows its study as written. Only then may a report show it beside published figures."""

from dataclasses import replace

from hpca_mode.config.changes import NO_CHANGES
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import ResolveContext, Study
from hpca_mode.config.study_file import bundled_studies, load_study
from hpca_mode.errors import HpcaError

#: These studies name their conditions after rules. Any study may use such a name for something else.
_STUDIES_WITH_GENERIC_NAMES = ("league", "measures", "pretraining")


def describe_scale(scale: str) -> str:
    """Return the word that messages use for a stored scale."""
    return "full" if scale == "paper" else scale


def _try_resolve(study: Study, name: str, context: ResolveContext) -> Settings | None:
    try:
        return study.resolve(name, context).settings
    except HpcaError:
        return None


def is_custom(study: Study, context: ResolveContext) -> bool:
    """Return whether a flag or the study's `settings` change a condition, or a bundled name means something else."""
    has_changes = bool(study.settings.values or context.flags.values)
    unchanged_study = replace(study, settings=NO_CHANGES)
    unchanged_context = context._replace(flags=NO_CHANGES)
    other_studies = []
    if study.bundled_name not in _STUDIES_WITH_GENERIC_NAMES:
        other_studies = [load_study(name) for name in bundled_studies() if name not in _STUDIES_WITH_GENERIC_NAMES]

    for name, entry in study.entries.items():
        if entry is None:  # A control follows its condition.
            continue
        studies_with_name = [other for other in other_studies if other.entries.get(name)]
        if studies_with_name and not study.is_bundled_condition(name):
            original = studies_with_name[0]
        elif has_changes:
            original = unchanged_study
        else:
            continue
        if _try_resolve(study, name, context) != _try_resolve(original, name, unchanged_context):
            return True
    return False
