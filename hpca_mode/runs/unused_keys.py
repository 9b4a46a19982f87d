"""Reporting the keys that a user set and that have no effect."""

from itertools import combinations

from hpca_mode.config.resolve import ResolvedSettings
from hpca_mode.config.study import Study
from hpca_mode.errors import HpcaError


def _is_inherited(study: Study, name: str, origin: str) -> bool:
    """Return whether a key with this origin was written for one of the condition's references, and not for itself."""
    entries = [study.entries.get(ancestor) for ancestor in study.lineage(name)[1:]]
    return any(entry.changes.origin == origin for entry in entries if entry)


def unused_key_warnings(study: Study, conditions: dict[str, ResolvedSettings]) -> list[str]:
    """Return a warning for each key that the user set for some conditions, and that has no effect on them.

    Raises:
        HpcaError: If two conditions differ only in such a key, since their comparison would be meaningless.
    """
    names_by_key: dict[str, list[str]] = {}
    for name, resolved in conditions.items():
        if resolved.settings.is_control:
            continue
        for key, override in resolved.unused.items():
            if not override.is_bundled and not _is_inherited(study, name, override.origin):
                names_by_key.setdefault(key, []).append(name)

    for key, names in names_by_key.items():
        for first_name, second_name in combinations(names, 2):
            first = conditions[first_name]
            second = conditions[second_name]
            if first.settings == second.settings and first.unused[key].value != second.unused[key].value:
                raise HpcaError(
                    f"study {study.name}: {first_name} and {second_name} differ only in {key}, "
                    "which has no effect on them"
                )
    return [f"warning: {key} has no effect on {', '.join(names)}" for key, names in names_by_key.items()]
