"""Describing a plan in words: the notes at the start of a run, and the whole plan for `--dry-run`."""

import json

from hpca_mode.config.evaluations import ACCURACY
from hpca_mode.config.flat_settings import diff_settings, flatten_settings, format_value
from hpca_mode.data import sources
from hpca_mode.data.dataset import Dataset
from hpca_mode.runs.plan import Plan
from hpca_mode.runs.scale import describe_scale
from hpca_mode.runs.unused_keys import unused_key_warnings
from hpca_mode.support import console

_MAX_LISTED_CLASSES = 12
#: The settings with which a user can ask for mirrored images.
_FLIP_KEYS = {"augmentation", "network.mirror", "hebbian.views"}


def describe_dataset(data: Dataset) -> list[str]:
    """Return a line that says what was read, followed by a line for each note on how it was read."""
    class_names = ", ".join(data.classes[:_MAX_LISTED_CLASSES])
    if len(data.classes) > _MAX_LISTED_CLASSES:
        class_names += ", …"
    splits = {"training": data.train, "validation": data.validation, "test": data.test}
    counts = ", ".join(f"{len(split):,} {role}" for role, split in splits.items() if split)
    shape = "×".join(map(str, data.train.shape))
    summary = f"{counts} images of {shape}, pixels from {data.scale}, in {len(data.classes)} classes: {class_names}"
    return [f"{data.name}: {summary}", *(f"{data.name}: {note}." for note in data.notes)]


def _describe_flips(plan: Plan) -> str:
    """Return a sentence that says whether images are mirrored, and why."""
    if plan.context.allow_flips and plan.data_is_flippable:
        return "Flips and mirror averaging are allowed, as this data set's classes are known to survive them."
    if plan.context.allow_flips:
        return "Flips and mirror averaging are allowed, by --allow-flips."
    flipping = [name for name, settings in plan.conditions.items() if settings.mirrors]
    if not flipping:
        return "Flips and mirror averaging are off, since a mirror may change a class; --allow-flips allows them."

    if any(plan.resolved[name].user_keys & _FLIP_KEYS for name in flipping):
        reason = "as you asked"
    elif all(plan.resolved[name].settings.mirrors for name in flipping):
        reason = "as the paper's protocol for this data set has them"
    else:
        reason = "as in the settings saved in this folder"
    # A control need not be named beside its condition.
    names = [
        name for name in flipping if not (plan.study.control_kind(name) and plan.study.reference(name) in flipping)
    ]
    return f"Flips or mirror averaging are on in {', '.join(names)}, {reason}."


def plan_notes(plan: Plan) -> list[str]:
    """Return a line about flips, followed by warnings of conditions that are left out and keys that have no effect.

    Raises:
        HpcaError: If two conditions differ only in a key that has no effect.
    """
    # The values that stand in for tuned keys are not the user's, so they are left out here.
    untuned = dict(plan.resolved)
    for name in plan.names:
        if plan.study.tuned_as(name):
            untuned[name] = plan.study.resolve(name, plan.context, chosen={})
    left_out = [f"warning: {name} is left out: {reason}" for name, reason in plan.left_out.items()]
    return [_describe_flips(plan), *left_out, *unused_key_warnings(plan.study, untuned)]


def run_heading(plan: Plan, data_name: str, device_name: str) -> str:
    """Return the line that introduces the run's trials. It says so if any readout gets only some of the labels."""
    scale = describe_scale(plan.scale)
    runtime = f"{plan.backend} backend, {device_name}, {plan.precision}"
    heading = f"{plan.study.name} on {data_name}, {scale} scale, {runtime}"
    counts = {settings.readout.labels_per_class for settings in plan.conditions.values()}
    if counts == {None}:
        return heading
    words = [str(count) for count in sorted(count for count in counts if count)]
    if None in counts:
        words.append("all")
    return f"{heading}, {' or '.join(words)} labels per class"


def _describe_difference(plan: Plan, name: str) -> str:
    """Say how the named condition differs from the plan's first one."""
    conditions = plan.conditions
    settings = conditions[name]
    first_equal = next(other for other in conditions if conditions[other] == settings)
    if first_equal != name:
        return f"the same as {first_equal}"
    if settings.control:
        return f"the {settings.control} control of {plan.study.reference(name)}"

    baseline = conditions[plan.names[0]]
    words = []
    if not settings.has_rule:
        if baseline.has_rule:
            words.append("rule=none")
        baseline = baseline.without_learning()
    for key, (value, _) in diff_settings(settings, baseline).items():
        words.append(f"{key}={format_value(value)}")
    return ", ".join(words)


def print_plan(plan: Plan) -> None:
    """Print what a dry run shows: the conditions, the first one's settings, the tuning, evaluations and warnings."""
    study = plan.study
    conditions = plan.conditions
    first = plan.names[0]
    distinct_trials = len(set(conditions.values())) * len(plan.seeds)
    print(
        f"{study.name} on {plan.data_name}, {describe_scale(plan.scale)} scale, {plan.backend} backend: "
        f"{len(conditions)} conditions × {len(plan.seeds)} seeds, {distinct_trials} distinct trials\n"
    )
    rows = [{"Condition": name, f"Difference from {first}": _describe_difference(plan, name)} for name in conditions]
    console.print_table(rows)

    print(f"\nSettings of {first}:")
    for key, value in flatten_settings(conditions[first]).items():
        if key != "control":
            print(f"  {key}: {json.dumps(value)}")
    for name in plan.tuned:
        print(f"{name} is first tuned over {', '.join(study.search_space(name) or {})}, in {study.trials} trials.")
    for name, evaluation in study.evaluate.items():
        method = evaluation.readout if evaluation.measure == ACCURACY else evaluation.measure
        noun = "measurement" if evaluation.size == 1 else "measurements"
        print(f"The evaluation {name} takes {evaluation.size} {noun} of each trial, by {method}.")

    # A built-in data set might have to be downloaded, but any other has been loaded for the plan.
    if plan.data.source not in sources.NAMED_DATASETS:
        for line in describe_dataset(plan.data.load(plan.image_size)):
            console.note(line)
    for line in plan_notes(plan):
        console.note(line)
