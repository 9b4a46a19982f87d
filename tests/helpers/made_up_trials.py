"""Trials with chosen accuracies on two classes, for testing the report without running a study."""

from pathlib import Path

import numpy as np

from hpca_mode.config.layers import LearnerChoice
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.loading import load_sections
from hpca_mode.report.section import ReportSection, SectionKey
from hpca_mode.report.verdicts import compute_verdicts
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.records import FORMAT, Condition, DataInfo, Measurement, Record, RidgeRecord, RunSpec, ScoredLabels
from tests.helpers.samples import tiny, written

BUILTIN_RULE = tiny("softhebb")
USER_RULE = tiny("softhebb", rule="tests.helpers.placebos:grow")
BACKPROP = tiny("softhebb", rule="backprop")
WHITENING_RULE = tiny("softhebb", preprocessing="zca")
USER_LEARNER = BUILTIN_RULE.model_copy(
    update={"layers": (), "learner": LearnerChoice(name="mine.py:Net", options={"width": 8})}
)

# The accuracies of three seeds. Each list is significantly above the one before it.
LOW = [50, 50, 52]
HIGH = [60, 61, 62]
HIGHER = [70, 71, 73]

_DIGEST = "0" * 16
_FOLDER_IMAGES = 2000


def with_label_limit(settings, labels_per_class):
    """Return the settings with a readout that gets only this many labels per class."""
    return settings.model_copy(update={"readout": ReadoutSettings(labels_per_class=labels_per_class)})


def make_conditions(name, settings, *control_kinds, **fields):
    """Return the conditions of a rule and of its controls, by name. Keywords are fields of the rule's condition."""
    conditions = {name: _make_condition(settings, **fields)}
    for kind in control_kinds:
        conditions[f"{name}-{kind}"] = _make_condition(settings.as_control(kind), reference=name)
    return conditions


def make_trials(name, accuracies, first_seed=0, **options):
    """Return a finished trial for each accuracy. Keywords are those of `_make_trial`."""
    return [_make_trial(name, seed, accuracy, **options) for seed, accuracy in enumerate(accuracies, first_seed)]


def make_section(*rules, settings=BUILTIN_RULE, n_images=20_000, **options):
    """Return a section with the rules r0, r1 and so on, without writing any file.

    Each argument maps `rule`, and each kind of control that was run, to a list of accuracies.
    """
    key = SectionKey("x", digest="x", split="test", scale="quick", base_scale="quick", changes="", precision="float32")
    section = ReportSection(key, scored_images={_DIGEST: _make_scored_labels(n_images)})
    for number, accuracies_by_kind in enumerate(rules):
        rule_settings = settings.model_copy(update={"noise_sd": 1 + number})  # Each rule then has its own controls.
        for kind, accuracies in accuracies_by_kind.items():
            name = f"r{number}" if kind == "rule" else f"r{number}-{kind}"
            condition = _make_condition(rule_settings if kind == "rule" else rule_settings.as_control(kind))
            records = {record.seed: record for record in make_trials(name, accuracies, n_images=n_images, **options)}
            section.results[name] = ConditionResult(name, condition, backend="", folder=None, study="", records=records)
    return section


def make_verdict(accuracies_by_kind, **options):
    """Return the verdict on the only rule of `make_section`."""
    (verdict,) = compute_verdicts(make_section(accuracies_by_kind, **options))
    return verdict


def write_folder(path, conditions, records, study="made-up", **fields):
    """Write a run folder. Keywords are fields of its run.json."""
    run_spec = RunSpec(
        study=study,
        data=DataInfo(name="x", digest="x", protocol="x", shape=(3, 12, 12), classes=["a", "b"]),
        conditions=conditions,
        scale="quick",
        base_scale="quick",
        backend="builtin",
        precision="float32",
        **fields,
    )
    written(f"{path}/run.json", run_spec.model_dump_json())
    written(f"{path}/scored/{_DIGEST}.json", _make_scored_labels(_FOLDER_IMAGES).model_dump_json())
    folder = RunFolder(Path(path))
    for record in records:
        written(folder.record_path(record.condition, record.seed), record.model_dump_json())
    folder.write_tables()
    return folder


def write_single_rule_folder(settings, *control_kinds, eval_specs=(), run_format=FORMAT, **fields):
    """Write ./out with two seeds of the rule `a` and its controls. Each evaluation scores 70 and 71."""
    conditions = make_conditions("a", settings, *control_kinds)
    records = [record for name in conditions for record in make_trials(name, [60, 61], run_format=run_format)]
    for record in records:
        record.measurements = [Measurement(point=spec, accuracy=70 + record.seed) for spec in eval_specs]
    return write_folder("out", conditions, records, **fields)


def load_section(*folders):
    """Return the only section of these run folders."""
    (section,) = load_sections(list(folders))
    return section


def _make_scored_labels(n_images):
    return ScoredLabels(classes=["a", "b"], labels=(np.arange(n_images) % 2).tolist(), groups=list(range(n_images)))


def _make_condition(settings, **fields):
    return Condition(settings=settings, seeds=list(range(10)), dataset="x", depth=2, matrices=2, **fields)


def _make_trial(name, seed, accuracy, run_format=FORMAT, n_images=_FOLDER_IMAGES, angle=30.0, **ridge_fields):
    """Return a trial that classifies the first images correctly, as many as its accuracy says.

    Before run format 4, it has no ridge readout.
    """
    labels = np.arange(n_images) % 2
    is_correct = np.arange(n_images) < round(n_images * accuracy / 100)
    predictions = np.where(is_correct, labels, 1 - labels).tolist()
    ridge = RidgeRecord(balanced_accuracy=accuracy, penalty=1, scored=_DIGEST, predictions=predictions, **ridge_fields)
    return Record(
        format=run_format,
        condition=name,
        seed=seed,
        status="done",
        backend="",
        precision="",
        accuracy=accuracy,
        ridge=ridge if run_format >= 4 else None,
        weight_change=[1],
        angle=[angle],
        curves={"loss": [accuracy], "accuracy": [accuracy]},
        counts={"scored_images": n_images, "train_images": 500},
        environment={"hardware": "an abacus"},
    )
