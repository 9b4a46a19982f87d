"""Records with chosen accuracies, for testing the report without running a study."""

from pathlib import Path

import numpy as np

from hpca_mode.config.layers import LearnerChoice
from hpca_mode.report.analysis import Kind, Result, Section, analyse
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.records import FORMAT, Condition, DataFacts, Record, Ridge, RunSpec, Scored
from tests.helpers.samples import tiny, written

BASE = tiny("softhebb")
OWN = tiny("softhebb", rule="tests.helpers.placebos:grow")
BACKPROP = tiny("softhebb", rule="backprop")
WHITENED = tiny("softhebb", preprocessing="zca")
LEARNER = BASE.model_copy(update={"layers": (), "learner": LearnerChoice(name="mine.py:Net", options={"width": 8})})
DIGEST = "0" * 16
IMAGES = 2000


def scored(images):
    return Scored(classes=["a", "b"], labels=(np.arange(images) % 2).tolist(), groups=list(range(images)))


def condition_of(settings, **more):
    return Condition(settings=settings, seeds=list(range(10)), dataset="x", depth=2, matrices=2, **more)


def record_of(name, seed, accuracy, version=FORMAT, images=IMAGES, angle=30.0, **ridge):
    """Return a trial on two classes that is right on the first images, as many as its accuracy says.

    Before format 4 it keeps no predictions. Further keywords are fields of its ridge readout.
    """
    labels = np.arange(images) % 2
    predictions = np.where(np.arange(images) < round(images * accuracy / 100), labels, 1 - labels).tolist()
    readout = Ridge(balanced_accuracy=accuracy, penalty=1, scored=DIGEST, predictions=predictions, **ridge)
    return Record(
        format=version,
        condition=name,
        seed=seed,
        status="done",
        backend="",
        precision="",
        accuracy=accuracy,
        ridge=readout if version > 3 else None,
        weight_change=[1],
        angle=[angle],
        curves={"loss": [accuracy], "accuracy": [accuracy]},
        counts={"scored_images": images, "train_images": 500},
        environment={"hardware": "an abacus"},
    )


def trials(name, accuracies, first_seed=0, **more):
    return [record_of(name, seed, accuracy, **more) for seed, accuracy in enumerate(accuracies, first_seed)]


def section_of(*rules, settings=BASE, images=20_000, **more):
    """Return a section of the rules r0, r1 and so on. Each maps `rule`, or a kind of control, to its accuracies."""
    section = Section(Kind("x", "x", "test", "quick", "quick", "", "float32"))
    section.scored[DIGEST] = scored(images)
    for number, accuracies in enumerate(rules):
        own = settings.model_copy(update={"noise_sd": 1 + number})
        for kind, values in accuracies.items():
            name = f"r{number}" if kind == "rule" else f"r{number}-{kind}"
            condition = condition_of(own if kind == "rule" else own.as_control(kind))
            records = {record.seed: record for record in trials(name, values, images=images, **more)}
            section.results[name] = Result(name, condition, "", None, "", records)
    return section


def with_controls(name, settings, *kinds, **more):
    """Return the conditions of a rule and of these kinds of control, by name."""
    controls = {f"{name}-{kind}": condition_of(settings.as_control(kind), reference=name) for kind in kinds}
    return {name: condition_of(settings, **more)} | controls


def folder_of(path, conditions, records, study="made-up", **more):
    """Write a run folder."""
    data = DataFacts(name="x", digest="x", protocol="x", shape=(3, 12, 12), classes=["a", "b"])
    fixed = {"scale": "quick", "base_scale": "quick", "backend": "builtin", "precision": "float32"}
    manifest = RunSpec(study=study, data=data, conditions=conditions, **fixed, **more)
    written(f"{path}/run.json", manifest.model_dump_json())
    written(f"{path}/scored/{DIGEST}.json", scored(IMAGES).model_dump_json())
    folder = RunFolder(Path(path))
    for record in records:
        written(folder.record_path(record.condition, record.seed), record.model_dump_json())
    folder.write_tables()
    return folder


def section_in(*folders):
    (section,) = analyse(list(folders))
    return section
