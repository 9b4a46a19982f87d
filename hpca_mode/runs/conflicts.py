"""Whether a plan may join what a run folder holds."""

from hpca_mode.config.display import as_text, differences
from hpca_mode.runs.records import RunSpec


def edited(old: RunSpec, new: RunSpec) -> list[str]:
    """The conditions whose code is no longer what the folder ran."""
    shared = new.conditions.keys() & old.conditions.keys()
    codes = {name: (new.conditions[name].code, *new.conditions[name].earlier_code) for name in shared}
    return sorted(name for name in shared if old.conditions[name].code not in codes[name])


def with_current_digests(old: RunSpec, new: RunSpec) -> RunSpec:
    """A rule's earlier digest is renewed in all of its conditions at once, or they would lose their controls."""
    renewed = old.model_copy(deep=True)
    for before in renewed.conditions.values():
        for now in new.conditions.values():
            if before.code in now.earlier_code and before.settings.own_code == now.settings.own_code:
                before.code = now.code
    return renewed


def conflict(old: RunSpec, new: RunSpec, replaceable: set[str]) -> str | None:
    """What the folder holds that the plan would mix with. The `replaceable` conditions have no result to lose."""
    if old.data.digest != new.data.digest:
        return f"other data ({old.data.name} as it was then)"
    for name in sorted(new.conditions.keys() & old.conditions.keys() - replaceable):
        before, now = old.conditions[name], new.conditions[name]
        if changed := differences(before.settings, now.settings):
            key = max(changed, key=lambda key: key in old.changes | new.changes)  # The user's, before any of ours.
            return f"{name} with {key}={as_text(changed[key][0])}, not {as_text(changed[key][1])}"
        if name in edited(old, new):
            return f"{name} from before its code (your own, a module that it imports, or vendor/) was edited"
        if before.images not in ("", now.images):
            return f"{name} on other data ({old.data.name} as it was then)"
    for key in ("study", "base_scale", "scale", "backend", "precision"):
        if getattr(old, key) != getattr(new, key):
            return f"a run with {key.removeprefix('base_')} {getattr(old, key)}, not {getattr(new, key)}"
    lower = {name.lower(): name for name in old.conditions}
    for name in new.conditions:
        if lower.get(name.lower(), name) != name:
            return f"a condition {lower[name.lower()]}, whose files {name} would share"
    meanings = {point.evaluation: point for point in old.evaluate}
    for point in new.evaluate:
        for key in ("measure", "readout", "data", "digest", "neighbours", "grid", "images", "to"):
            if getattr(point, key) != getattr(meanings.get(point.evaluation, point), key):
                return f"the evaluation {point.evaluation} with another {key.replace('digest', 'version of its data')}"
    return None
