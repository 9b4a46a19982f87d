"""Choosing the conditions that a run includes, and resolving each of them to its settings."""

from dataclasses import dataclass

from hpca_mode.config.base import Shape
from hpca_mode.config.resolve import ResolvedSettings
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import ResolveContext, Study
from hpca_mode.errors import HpcaError
from hpca_mode.runs.folder import RunFolder


@dataclass(frozen=True)
class ConditionChoice:
    """The conditions that a run includes, and those that it has to leave out."""

    resolved: dict[str, ResolvedSettings]
    #: The reason why each of the others cannot run.
    left_out: dict[str, str]


def _needed_controls(study: Study, name: str, settings: Settings) -> list[str]:
    """Return the kinds of control that a rule's verdict needs."""
    kinds = ["matched"]
    if settings.has_user_rule:
        kinds.append("blind")
    # Whether a tuned rule whitens is known only after tuning, so it gets the control if it might.
    tuned_keys = study.search_space(study.tuned_as(name) or "") or {}
    if settings.whitens or any(key == "preprocessing" or "whiten" in key for key in tuned_keys):
        kinds.append("plain")
    return kinds


def _as_control(resolved: ResolvedSettings, kind: str) -> ResolvedSettings:
    return resolved._replace(settings=resolved.settings.as_control(kind))


def _sweep_controls(study: Study, conditions: dict[str, ResolvedSettings]) -> dict[str, ResolvedSettings]:
    """Return one untrained control for all the cells of a sweep that have the same one.

    It is named after the swept condition if it is that one's control too, and otherwise after its first cell.
    """
    owners: dict[tuple[str | None, Settings], str] = {}
    needed = []
    for name, resolved in conditions.items():
        settings = resolved.settings
        if settings.is_control or study.is_baseline(name, settings):
            continue
        sweep = study.reference(name) if study.is_cell(name) else name
        owner = owners.setdefault((sweep, settings.without_learning()), name)
        if study.is_cell(name):
            needed.append(owner)
    return {f"{owner}-none": _as_control(conditions[owner], "none") for owner in needed}


def _gets_verdict(study: Study, name: str, settings: Settings) -> bool:
    return not (settings.is_control or study.is_cell(name) or study.is_baseline(name, settings))


def _shuffled_controls(study: Study, conditions: dict[str, ResolvedSettings]) -> dict[str, ResolvedSettings]:
    """Return a control for each rule that learns class by class, unless a condition differs from it only in order."""
    present = {(resolved.settings, study.tuned_as(name)) for name, resolved in conditions.items()}
    controls = {}
    for name, resolved in conditions.items():
        settings = resolved.settings
        if not settings.by_class or not _gets_verdict(study, name, settings):
            continue
        has_counterpart = (settings.in_shuffled_order(), study.tuned_as(name)) in present
        if not has_counterpart and study.control_kind(f"{name}-shuffled"):
            controls[f"{name}-shuffled"] = _as_control(resolved, "shuffled")
    return controls


def _resolve_for_shape(study: Study, name: str, context: ResolveContext, shape: Shape | None) -> ResolvedSettings:
    """Resolve a condition, and raise HpcaError if it lists layers that the images are too small for."""
    resolved = study.resolve(name, context)
    image_size = resolved.settings.data.image_size
    if image_size:
        shape = (1, image_size, image_size)
    if shape and study.has_own_layers(name):
        resolved.settings.check_shape(shape)
    return resolved


def choose_conditions(
    study: Study,
    context: ResolveContext,
    only: list[str],
    recorded_folder: RunFolder | None,
    shape: Shape | None = None,
) -> ConditionChoice:
    """Resolve the conditions that a run includes.

    Args:
        study: The study to run.
        context: The flags and the facts about the data that the settings depend on.
        only: The conditions that `--only` names. If there are none, the run includes the study's conditions at this
            scale, and each rule is followed by the controls that its verdict needs.
        recorded_folder: The shipped results of the bundled study that this one extends. They are not run again.
        shape: The C×H×W of the images, if it is known.
    """
    if only:
        return ConditionChoice({name: study.resolve(name, context) for name in only}, left_out={})

    recorded_names = recorded_folder.read_spec().conditions if recorded_folder else {}
    conditions = {}
    left_out = {}
    for name in study.quick_conditions if context.quick else study.entries:
        if name in recorded_names and (study.is_bundled_condition(name) or study.control_kind(name)):
            continue
        try:
            resolved = _resolve_for_shape(study, name, context, shape)
        except HpcaError as error:
            # A list of values or an image size that suits the benchmark's network need not suit a bundled condition
            # with other layers. That should not stop the rest of the study.
            if not (study.is_bundled_condition(name) and study.has_own_layers(name)):
                raise
            left_out[name] = str(error)
            continue
        conditions[name] = resolved
        if not _gets_verdict(study, name, resolved.settings):
            continue
        for kind in _needed_controls(study, name, resolved.settings):
            if study.control_kind(f"{name}-{kind}"):  # The study may use this name for an ordinary condition.
                conditions[f"{name}-{kind}"] = _as_control(resolved, kind)
    controls = _shuffled_controls(study, conditions) | _sweep_controls(study, conditions)
    return ConditionChoice(conditions | controls, left_out)


def list_tuned(study: Study, names: list[str]) -> list[str]:
    """Return the conditions that must be tuned before the named ones can run."""
    tuned = [study.tuned_as(name) for name in names]
    return list(dict.fromkeys(name for name in tuned if name))


def list_variants(study: Study, context: ResolveContext, conditions: dict[str, ResolvedSettings]) -> list[Settings]:
    """Return the settings that must be checked before a run starts.

    These are the conditions' own, and those of each tuned condition with one key at a time set to each listed value or
    to each end of its range.

    Raises:
        HpcaError: If a tuned key is also given with `--set`, or has no effect.
    """
    variants = [resolved.settings for resolved in conditions.values()]
    for name in list_tuned(study, list(conditions)):
        space = study.search_space(name) or {}
        first_values = {key: key_range.values[0] for key, key_range in space.items()}
        candidates = []
        for key, key_range in space.items():
            candidates += [study.resolve(name, context, first_values | {key: value}) for value in key_range.values]
        for key in space:
            if key in context.flags.values:
                raise HpcaError(f"--set {key}: the study tunes this key for {name}; change it there instead")
            if all(key in candidate.unused for candidate in candidates):
                raise HpcaError(f"study {study.name}, tune: {key} has no effect on {name}, so it cannot be tuned")
        variants += [candidate.settings for candidate in candidates]
    return variants
