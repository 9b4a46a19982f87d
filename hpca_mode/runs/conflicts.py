"""Deciding whether a new run may add to a run folder, and merging the two specs if it may.

In this module, `stored` is the spec in the folder's run.json and `new` is the spec of the run that is about to start.
"""

from hpca_mode.config.flat_settings import diff_settings, format_value
from hpca_mode.runs.records import Condition, RunSpec

NEW_FOLDER_REMEDY = "Give --out a new folder, or delete that one."
SAME_CODE_REMEDY = "If the edit does not affect the results, add --same-code (in Python, same_code=True)."
_RUN_FIELDS = ("study", "base_scale", "scale", "backend", "precision")
#: The fields that say what an evaluation's name stands for. Its other fields only list more measurements.
_EVALUATION_FIELDS = ("measure", "readout", "data", "digest", "neighbours", "epochs", "grid", "images", "to")


def find_edited_conditions(stored: RunSpec, new: RunSpec) -> list[str]:
    """Return the conditions whose code or initial weights are no longer those that the folder ran."""
    edited = []
    for name in sorted(stored.conditions.keys() & new.conditions.keys()):
        before = stored.conditions[name]
        now = new.conditions[name]
        if before.code != now.code or not before.starts_from(now.starting_weights):
            edited.append(name)
    return edited


def _refusal(contents: str, remedy: str = NEW_FOLDER_REMEDY) -> str:
    return f"{contents}; nothing was changed. {remedy}"


def _find_condition_conflict(stored: RunSpec, new: RunSpec, name: str) -> str | None:
    stored_condition = stored.conditions[name]
    new_condition = new.conditions[name]
    changed = diff_settings(stored_condition.settings, new_condition.settings)
    if changed:
        # Name a key that the user set, in preference to one that only follows from it.
        key = max(changed, key=lambda key: key in stored.changes or key in new.changes)
        stored_value, new_value = changed[key]
        return _refusal(f"{name} with {key}={format_value(stored_value)}, not {format_value(new_value)}")
    if stored_condition.code != new_condition.code:
        if new_condition.settings.has_fixed_features:
            return _refusal(f"{name} with other pretrained weights")
        if not new_condition.settings.user_code_names:
            return _refusal(f"{name} from before the upstream code in vendor/ was edited")
        return _refusal(
            f"{name} from before your code, or a module that it imports, was edited",
            remedy=f"{SAME_CODE_REMEDY} Otherwise give --out a new folder, or delete that one.",
        )
    if not stored_condition.starts_from(new_condition.starting_weights):
        return _refusal(f"{name} from other starting weights than its `build` gives now, such as other pretrained ones")
    if stored_condition.images and stored_condition.images != new_condition.images:
        return _refusal(f"{name} on other data ({stored.data.name} as it was then)")
    return None


def _find_run_conflict(stored: RunSpec, new: RunSpec) -> str | None:
    for field in _RUN_FIELDS:
        stored_value = getattr(stored, field)
        new_value = getattr(new, field)
        if stored_value != new_value:
            return _refusal(f"a run with {field.removeprefix('base_')} {stored_value}, not {new_value}")
    return None


def _find_name_conflict(stored: RunSpec, new: RunSpec) -> str | None:
    """Look for names that differ only in case, which some file systems cannot tell apart."""
    stored_names = {name.lower(): name for name in stored.conditions}
    for name in new.conditions:
        stored_name = stored_names.get(name.lower(), name)
        if stored_name != name:
            return _refusal(f"a condition {stored_name}, whose files {name} would share")
    return None


def _find_evaluation_conflict(stored: RunSpec, new: RunSpec) -> str | None:
    stored_specs = {eval_spec.evaluation: eval_spec for eval_spec in stored.evaluate}
    for eval_spec in new.evaluate:
        stored_spec = stored_specs.get(eval_spec.evaluation, eval_spec)
        for field in _EVALUATION_FIELDS:
            if getattr(eval_spec, field) != getattr(stored_spec, field):
                what = "version of its data" if field == "digest" else field
                return _refusal(f"the evaluation {eval_spec.evaluation} with another {what}")
    return None


def find_conflict(stored: RunSpec, new: RunSpec, replaceable: set[str]) -> str | None:
    """Describe the first difference that would mix incomparable results in one folder, or return None.

    The description continues the sentence "The folder holds …", and ends with a remedy. The `replaceable` conditions
    have no result to lose, so they may differ.
    """
    if stored.data.digest != new.data.digest:
        return _refusal(f"other data ({stored.data.name} as it was then)")
    shared = stored.conditions.keys() & new.conditions.keys()
    for name in sorted(shared - replaceable):
        conflict = _find_condition_conflict(stored, new, name)
        if conflict:
            return conflict
    return _find_run_conflict(stored, new) or _find_name_conflict(stored, new) or _find_evaluation_conflict(stored, new)


def _merge_starting_weights(stored: Condition, new: Condition) -> dict[str, str]:
    """Keep the fingerprints from other machines, unless the new condition replaces one that had no result."""
    is_replaced = not stored.is_same_trial(new)
    return new.starting_weights if is_replaced else stored.starting_weights | new.starting_weights


def merge_specs(stored: RunSpec, new: RunSpec) -> RunSpec:
    """Return a spec with the conditions, seeds, evaluations and tuning of both. Neither argument is changed."""
    merged = new.model_copy(deep=True)
    for name in stored.conditions.keys() & new.conditions.keys():
        merged.conditions[name].seeds = sorted({*stored.conditions[name].seeds, *new.conditions[name].seeds})
        merged.conditions[name].starting_weights = _merge_starting_weights(
            stored.conditions[name], new.conditions[name]
        )
    # A new spec that has all the conditions keeps the study's order, although tuning stores the untuned ones first.
    if not stored.conditions.keys() <= new.conditions.keys():
        merged.conditions = stored.conditions | merged.conditions
    merged.compare = stored.compare | merged.compare
    merged.tuning = stored.tuning | merged.tuning
    merged.chosen = stored.chosen | merged.chosen
    merged.evaluate = list(dict.fromkeys(stored.evaluate + new.evaluate))
    merged.environment = stored.environment
    for code, accepted in stored.same_code.items():
        merged.same_code[code] = list(dict.fromkeys(accepted + new.same_code.get(code, [])))
    return merged
