"""`hpca_mode.run` and `hpca_mode.rerun`, and the part of the first that the `hpca run` command shares.

torch, pandas and the report are imported inside the functions, so that a mistake in a request is reported at once.
"""

import os
from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Annotated, Any, Literal

from pydantic import Field, TypeAdapter, ValidationError

from hpca_mode.config.changes import to_plain_values
from hpca_mode.config.study_file import MAX_SEEDS
from hpca_mode.data.load_options import parse_load_options
from hpca_mode.errors import HpcaError
from hpca_mode.runs import tables
from hpca_mode.runs.describe import print_plan
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import SCALES, Request
from hpca_mode.support import console

if TYPE_CHECKING:
    import pandas as pd

#: The values of a flag that can be repeated: one string, several, or a mapping in place of KEY=VALUE strings.
RepeatedFlag = Mapping[str, Any] | Sequence[str] | str

#: The valid values of the keywords that the command line checks while it parses its flags.
_KEYWORD_TYPES: dict[str, Any] = {
    "scale": Literal["quick", "full", "paper"],
    "backend": Literal["auto", "vendor", "builtin"],
    "launcher": Literal["local", "slurm"],
    "log": Literal["tensorboard"] | None,
    "seeds": Annotated[int, Field(ge=1, le=MAX_SEEDS)] | None,
    "image_size": Annotated[int, Field(ge=1, le=4096)] | None,
    "jobs": Annotated[int, Field(ge=1, le=256)],
    "feature_memory": Annotated[float, Field(ge=0)] | None,
}


def _validate(keyword: str, value: Any) -> Any:
    """Return the value as a plain Python one, or raise HpcaError if the keyword does not take it."""
    try:
        return TypeAdapter(_KEYWORD_TYPES[keyword]).validate_python(to_plain_values(value))
    except ValidationError as error:
        reason = error.errors()[0]["msg"].removeprefix("Input ")
        raise HpcaError(f"{keyword} is {value!r}, and {reason}") from error


def _to_strings(flag: RepeatedFlag) -> list[str]:
    if isinstance(flag, Mapping):
        return [f"{key}={value}" for key, value in flag.items()]
    return [flag] if isinstance(flag, str) else list(flag)


def _to_source(data: Any, image_size: int | None, channels: str | None, groups: Any) -> str | None:
    """Return the name or path of the data. Arrays and Datasets are first saved in the cache, for workers to read."""
    from hpca_mode.data.readers.python_objects import save_as_npz

    if data is None:
        return None
    if isinstance(data, str | os.PathLike):
        return os.fspath(data)
    return save_as_npz(data, image_size, channels, groups)


def _collect_results(folder: RunFolder, incomplete_trials: int) -> "pd.DataFrame":
    """Write the folder's report, and return its table of measurements."""
    from hpca_mode.report.loading import find_run_folders, load_sections
    from hpca_mode.report.verdicts import verdicts_to_json
    from hpca_mode.report.write import write_report

    sections = load_sections(find_run_folders([folder.path]))
    write_report(sections, folder.path / "report")
    records = folder.read_records()
    table = tables.measurement_table(folder.read_spec(), records)
    if table.empty:
        reason = records[0].error if records else "none of them finished"
        raise HpcaError(f"no trial has a result: {reason}")
    if incomplete_trials:
        console.note(f"warning: {incomplete_trials} trials failed or did not finish; repeat the call to retry them")
    table.attrs = {"folder": str(folder.path), "verdicts": verdicts_to_json(sections)["verdicts"]}
    return table


def run_request(request: Request, dry_run: bool) -> tuple[RunFolder | None, int]:
    """Plan and run a request, and return its folder with the number of trials that failed or did not finish.

    A dry run prints its plan instead, and returns no folder.
    """
    with console.bars():
        plan = make_plan(request, prepare=not dry_run)
        if not dry_run:
            from hpca_mode.runs.execute import execute

            return execute(plan)
    print_plan(plan)
    return None, 0


def run(
    study: str | os.PathLike[str] | Mapping[str, Any],
    *,
    data: Any = None,
    scale: str = "quick",
    only: Sequence[str] | str = (),
    seeds: int | None = None,
    set: RepeatedFlag = (),
    image_size: int | None = None,
    pixel_range: str | tuple[float, float] | None = None,
    channels: str | None = None,
    split: RepeatedFlag = (),
    label_column: str | None = None,
    image_column: str | None = None,
    group_column: str | None = None,
    groups: Any = None,
    labels: str | None = None,
    allow_flips: bool = False,
    backend: str = "auto",
    device: Any = "auto",
    precision: str = "float32",
    out: str | os.PathLike[str] | None = None,
    keep_models: bool = False,
    log: str | None = None,
    same_code: bool = False,
    jobs: int = 1,
    launcher: str = "local",
    slurm: RepeatedFlag = (),
    feature_memory: float | None = None,
    dry_run: bool = False,
) -> "pd.DataFrame":
    """Run a study as `hpca run` does, and return a table with a row for each measurement.

    The results and a report are written to a run folder. Calling `run` again with the same folder resumes it: finished
    trials are skipped, and more seeds, conditions and evaluations can be added. Progress is shown in a terminal and in
    a notebook.

    The keywords are the flags of the command. One that can be repeated there takes a list here, or a mapping in place
    of `KEY=VALUE` strings.

    Args:
        study: The name of a bundled study (`softhebb`, `modular`, `local`, `beyond`, `sharing`, `league`, `measures`,
            `pretraining` or `published`), the path of a study file, or a mapping with the content of one. In a
            mapping, classes and functions can stand for rules, learners, views and measures. They may be defined in a
            notebook. They are sent to workers and to Slurm's nodes, which must be able to import any module that they
            come from.
        data: The name of a data set, such as `"cifar10"`, or the path of a folder, archive, table or .npz. It can also
            be `(images, labels)`, a torch `Dataset` of such pairs, a mapping of `train`, `test` and `val` to either of
            those, or a mapping with the keys of an .npz. These are copied into the cache, under `arrays/`. By default
            it is the study's data, or else `mnist-5k` at the quick scale and `cifar10` at the full one.
        scale: `"quick"` for a reduced run, or `"full"` (also called `"paper"`) for the study as written.
        only: The conditions to run. By default the study's conditions run, each rule with the controls that its verdict
            needs.
        seeds: Run the seeds 0 to `seeds` − 1, at most 1,000. By default it is the study's number, or else 3 at the
            quick scale and 10 at the full one.
        set: Changes to the settings of every condition, such as `{"readout.epochs": 20}`. The values may be classes
            and functions, as in `study`.
        image_size: Resize the images to this height and width.
        pixel_range: The pixel values that stand for black and white, as `(low, high)` or `"LOW:HIGH"`. By default they
            are inferred from the data.
        channels: `"first"` if arrays are N×C×H×W, or `"last"` if they are N×H×W×C. By default it is inferred.
        split: The role of a folder or table, by its name: `train`, `test`, `validation`, `unlabelled`, `skip` or
            `class`.
        label_column: The column that holds the labels, or a level of folders such as `"folder2"`.
        image_column: The column that names the images.
        group_column: The column of groups, such as patients, whose images must stay in one split. `"none"` ignores
            any groups.
        groups: With arrays or a `Dataset`, the group of each training image, or a mapping of splits to such arrays. A
            held-out split then never divides a group. With a path, use `group_column` instead.
        labels: `"merged"` if `Cat` and `cat` are one class and `NA` is no label, or `"as-written"` if each is a class.
        allow_flips: Let conditions mirror the images. Use it if that never changes an image's class.
        backend: `"vendor"` for the patched upstream repositories, or `"builtin"` for this package's networks. `"auto"`
            uses `vendor` if it is checked out and can run the study.
        device: A `torch.device` or its name. `"auto"` uses a CUDA GPU if there is one, and otherwise the CPU.
        precision: The precision of large matrix products: `"float32"`, `"tf32"` or `"bfloat16"`. `"auto"` uses
            bfloat16 on a GPU that supports it, and otherwise float32.
        out: The run folder. By default it is under `runs/`, and is named after the study, data, scale and backend.
        keep_models: Save each trial's model in the folder's `models/`, for `load_model`. Finished trials that have no
            model run again.
        log: With `"tensorboard"`, each trial writes its losses and measures to the folder's `tensorboard/` as they
            come. It needs the `tensorboard` extra.
        same_code: Say that the edits to your rules, learners, views and measures do not affect the results. The folder
            then keeps its trials, checkpoints, tuning and models, and accepts the edited code from then on. Otherwise a
            folder takes no more trials after an edit to such code, or to a global value that it reads. That includes a
            global list that the code itself appends to, so keep such a log in an attribute.
        jobs: The number of trials to run at once on this machine. With more than one, a script needs Python's usual
            `if __name__ == "__main__":` guard.
        launcher: `"local"` to run the trials on this machine, or `"slurm"` to submit them to a cluster.
        slurm: Options for Slurm, under submitit's names, such as `{"partition": "gpu"}`.
        feature_memory: Keep up to this many GiB of features in memory. Larger ones go to a temporary file.
            By default it is 6 on a CPU, and on a GPU all the memory that the trial leaves free.
        dry_run: Print the plan and the settings, run nothing, and return an empty table.

    Returns:
        A `pandas.DataFrame` with a row for each measurement in the folder, including those of earlier calls. A trial
        that failed has no rows. `attrs["folder"]` is the path of the run folder, and `attrs["verdicts"]` is the list
        of verdicts that `hpca report --json` prints. The columns are:

        - `condition`, `seed`: The trial.
        - `evaluation`, `readout`: `protocol` for the condition's own readout, or the name and the readout of one of
          the study's evaluations.
        - `layer`, `labels_per_class`, `at`: What was read. By default it is the last layer, with all labels (an empty
          cell), at the end of learning (1).
        - `dataset`, `split`: The images that were scored.
        - `accuracy`, `penalty`: The result in percent, and the penalty that a ridge readout chose.
        - `measure`, `value`: `accuracy` and that result again, or one value of another measure. Such a row has no
          `accuracy` or `readout`. An undefined value is empty.
        - `corruption`, `attack`, `strength`: What was done to the scored images.
        - `to`: The condition that the features were compared with.
        - `supervised`: Whether the features learned from labels.
        - `saw_more_labels`: Whether they learned from more labels than `labels_per_class` states.
        - `format`: The stored format of the trial's record.
        - `rate`: The relative learning rate that the readout `finetune` chose.
        - Each key of a sweep, such as `hebbian.rate`: Its value in the sweep's cells. It is empty in other rows.

    Raises:
        HpcaError: If the study, the data or a keyword is invalid, if the run would not fit in memory or on disk, or if
            the folder holds results that this run would be mixed with. It is also raised if every trial fails, with the
            first one's error.

    Example:
        >>> import hpca_mode
        >>> from sklearn.datasets import load_digits
        >>> digits = load_digits()
        >>> table = hpca_mode.run(
        ...     "softhebb",
        ...     data=(digits.images[:200] / 16, digits.target[:200]),
        ...     only="softhebb-hpca",
        ...     seeds=2,
        ...     set={"network.channels": [8, 16], "readout.epochs": 5},
        ...     backend="builtin",
        ...     out="runs/digits",
        ... )
        >>> table[["condition", "seed", "evaluation"]]
               condition  seed evaluation
        0  softhebb-hpca     0   protocol
        1  softhebb-hpca     1   protocol
        >>> bool(table.accuracy.between(0, 100).all())
        True
    """
    import pandas as pd

    from hpca_mode.plugins.registry import Registry

    scale = _validate("scale", scale)
    backend = _validate("backend", backend)
    launcher = _validate("launcher", launcher)
    log = _validate("log", log)
    seeds = _validate("seeds", seeds)
    image_size = _validate("image_size", image_size)
    jobs = _validate("jobs", jobs)
    feature_memory = _validate("feature_memory", feature_memory)

    if isinstance(groups, str) and group_column is None:
        group_column = groups
        groups = None
    data_is_in_memory = data is not None and not isinstance(data, str | os.PathLike)
    if groups is not None and (group_column or not data_is_in_memory):
        raise HpcaError("`groups` is for arrays and Datasets; with a path, name a column with `group_column` instead")
    options = parse_load_options(
        pixel_range, channels, _to_strings(split), label_column, image_column, group_column, labels
    )

    # The registry replaces each class and function by a name, as a study file would have it.
    registry = Registry()
    named_study = registry.register_all(to_plain_values(study)) if isinstance(study, Mapping) else os.fspath(study)
    changes = registry.register_all(to_plain_values(set)) if isinstance(set, Mapping) else _to_strings(set)
    request = Request(
        study=named_study,
        scale=SCALES[scale],
        data=_to_source(data, image_size, channels, groups),
        only=_to_strings(only),
        seeds=seeds,
        changes=changes,
        image_size=image_size,
        load_options=options,
        allow_flips=allow_flips,
        backend=backend,
        device=str(device),
        precision=precision,
        out=None if out is None else Path(out),
        keep_models=keep_models,
        log=log,
        same_code=same_code,
        jobs=jobs,
        launcher=launcher,
        slurm=_to_strings(slurm),
        feature_memory=feature_memory,
        objects=registry.objects,
    )
    folder, incomplete_trials = run_request(request, dry_run)
    if folder is None:
        return pd.DataFrame(columns=list(tables.MEASUREMENT_COLUMNS))
    return _collect_results(folder, incomplete_trials)


def rerun(
    folder: str | os.PathLike[str],
    out: str | os.PathLike[str],
    *,
    data: Any = None,
    trust_code: bool = False,
    code: Sequence[Any] = (),
    device: Any = "auto",
    jobs: int | None = 1,
    launcher: str = "local",
    slurm: RepeatedFlag = (),
    feature_memory: float | None = None,
) -> "pd.DataFrame":
    """Run every trial of a run folder again, as `hpca rerun` does, and return how the figures differ.

    The trials take the settings and seeds that the folder stores, including the values that tuning chose. Calling it
    again with the same `out` resumes it.

    Args:
        folder: The run folder to repeat. It is not changed.
        out: The new run folder.
        data: The data, in any form that `run` takes, if it is no longer where it was. It must hold the same images.
        trust_code: Run the rules, learners, views and measures that the folder stores under `provenance/code`.
        code: The classes and functions that the original run took from a script or a notebook, and so could not store.
        device: As for `run`.
        jobs: As for `run`. With None, small trials get one core each, as they do under `hpca run`.
        launcher: As for `run`.
        slurm: As for `run`.
        feature_memory: As for `run`.

    Returns:
        A `pandas.DataFrame` with a row for each `figure` of each `condition`. `old` and `new` are its means over the
        `seeds` that have it in both folders, and `largest_difference` is the largest in any one of them.
        `missing_seeds` counts those that have it only in the original. `attrs["summary"]` is a list of sentences on the
        figures, the verdicts and the versions, and `attrs["incomplete_trials"]` counts the trials that did not finish.

    Raises:
        HpcaError: If the data or the code is missing, if the data differs, or if stored code is not trusted.

    Example:
        >>> import numpy as np
        >>> import hpca_mode
        >>> images = np.random.default_rng(0).integers(256, size=(30, 8, 8), dtype=np.uint8)
        >>> study = {"conditions": {"small": {"network.channels": [4], "readout.epochs": 1}}}
        >>> table = hpca_mode.run(study, data=(images, np.arange(30) % 3), seeds=1, backend="builtin", out="first")
        >>> hpca_mode.rerun("first", "second").attrs["summary"]
        ["All 4 figures equal the original's in every seed that both have."]
    """
    from hpca_mode.report.loading import load_sections
    from hpca_mode.report.rerun import compare_figures, describe_rerun
    from hpca_mode.report.write import write_report
    from hpca_mode.runs.rerun import rerun_folder

    original = RunFolder(Path(folder).expanduser().resolve())
    stored = original.read_spec()
    request = Request(
        study=stored.study,
        data=_to_source(data, stored.data.side, stored.data.reading.channels, groups=None),
        device=str(device),
        out=Path(out).expanduser(),
        jobs=None if jobs is None else _validate("jobs", jobs),
        launcher=_validate("launcher", launcher),
        slurm=_to_strings(slurm),
        feature_memory=_validate("feature_memory", feature_memory),
    )
    with console.bars():
        new_folder, incomplete_trials = rerun_folder(original, request, trust_code, code)
    write_report(load_sections([new_folder]), new_folder.path / "report")
    table = compare_figures(original, new_folder)
    table.attrs = {"summary": describe_rerun(original, new_folder, table), "incomplete_trials": incomplete_trials}
    return table
