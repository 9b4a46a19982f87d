"""The reading and checking of study files."""

import re
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Annotated, Any

from pydantic import BaseModel, ConfigDict, Field, TypeAdapter, ValidationError

from hpca_mode.config.base import OneOrMore, setting
from hpca_mode.config.changes import NO_CHANGES, ChangeSet, parse_changes
from hpca_mode.config.evaluations import MAX_MEASUREMENTS, PROTOCOL, Evaluation
from hpca_mode.config.keys import CONDITION_KEYS
from hpca_mode.config.study import LISTABLE_CONTROLS, USEFUL_GAIN, ConditionEntry, QuickScale, Study
from hpca_mode.config.sweeps import check_sweep_size, list_cells, name_cell, to_typed_value
from hpca_mode.config.tuning import TuningSettings, parse_search_space
from hpca_mode.config.validation import explain_validation_error
from hpca_mode.config.yaml_reader import read_yaml
from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.migrations.studies import upgrade_study
from hpca_mode.support.files import ROOT

FORMAT = 2
MAX_SEEDS = 1000
#: Names go into paths, tables and spreadsheets unescaped, so they are limited to safe characters.
_NAME_PATTERN = r"[A-Za-z0-9][A-Za-z0-9._-]{0,79}"
#: The keys that a condition may have beside its settings, with their descriptions.
ENTRY_KEYS = {
    "reference": "The condition whose settings this one starts from.",
    "quick": "Further settings that apply at the quick scale only.",
    "defaults": "Changes to the benchmark's preset, which every other source of settings overrides.",
    "title": "The condition's name in plots and LaTeX tables.",
    "baseline": "With `true`, the condition is only a row to compare with, and gets no controls and no verdict.",
    "skip": "The names of evaluations that this condition and its controls leave out.",
}


class StudyFile(BaseModel):
    """The top-level keys of a study file. The functions below check what is inside its sections."""

    model_config = ConfigDict(extra="forbid", allow_inf_nan=False)

    format: int = setting(FORMAT, "The version of the study format that the file is written in.")
    description: str = setting("", "Free text about the study.")
    extends: str | None = setting(
        None,
        "A bundled study whose conditions and comparisons are included; a condition of the same name replaces one.",
    )
    data: str | None = setting(None, "The data set, in place of the scale's, unless `--data` is given.")
    seeds: Annotated[int, Field(gt=0, le=MAX_SEEDS)] | None = setting(
        None, "The number of seeds, in place of the scale's, unless `--seeds` is given."
    )
    useful_gain: Annotated[float, Field(gt=0, le=100)] | None = setting(
        None, f"The gain, in percentage points, that the verdict `no-gain` must rule out; by default {USEFUL_GAIN:g}."
    )
    recorded: Annotated[str, Field(pattern=f"^{_NAME_PATTERN}$")] | None = setting(
        None, "The folder in results/ whose recorded conditions need not run again."
    )
    quick: list[str] = setting(
        [], "The conditions that the quick scale runs; by default the extended study's and all that the file adds."
    )
    settings: dict[str, Any] = setting({}, "Settings that apply to every condition.")
    at_quick: dict[str, dict[str, Any]] = setting(
        {}, "For a data set's name, or for `any`, the `seeds` and the settings that the quick scale takes on it."
    )
    conditions: dict[str, dict[str, Any] | None] = setting(
        {}, "Each condition's settings by its name; an empty `NAME-none`, `NAME-matched` or `NAME-blind` is a control."
    )
    compare: dict[str, list[tuple[str, str]]] = setting(
        {}, "Named families of pairs of conditions to compare, with Holm's correction within each family."
    )
    sweep: dict[str, dict[str, Any]] = setting(
        {}, "For each condition, some keys with a list of values for each, every combination of which also runs."
    )
    evaluate: dict[str, Any] = setting(
        {}, "Further measurements of every trial, by name; `false` leaves out one of the extended study's."
    )
    tune: dict[str, Any] = setting({}, "The settings to tune on validation data, and how to tune them.")


@cache
def bundled_studies() -> dict[str, Path]:
    """Return the files of the studies that ship with hpca-mode, by name."""
    return {path.stem: path for path in sorted((ROOT / "runners").glob("*.yaml"))}


def load_study(source: str | dict[str, Any]) -> Study:
    """Load a study from the name of a bundled one, the path of a file, or a mapping with a file's content.

    Raises:
        HpcaError: If there is no such study, or it is invalid. The values of settings are only validated later, by
            `Study.resolve`.
    """
    if isinstance(source, dict):
        path = Path("study")
        return replace(_build_study(path, _validate_file(path, source)), text=b"")
    path = bundled_studies().get(source, Path(source).expanduser())
    if not path.is_file():
        looks_like_a_path = path.suffix or len(path.parts) > 1
        if looks_like_a_path:
            raise HpcaError(f"the study file {source} does not exist")
        raise HpcaError(describe_unknown_name("study", source, bundled_studies()))
    file = _read_bundled(path) if _is_bundled(path) else _validate_file(path, read_yaml(path))
    return replace(_build_study(path, file), text=path.read_bytes())


def _is_bundled(path: Path) -> bool:
    return path in bundled_studies().values()


@cache
def _read_bundled(path: Path) -> StudyFile:
    return _validate_file(path, read_yaml(path))


def _validate_file(path: Path, content: Any) -> StudyFile:
    if not isinstance(content, dict):
        raise HpcaError(f"{path} is not a study: it should be a mapping with `conditions`")
    if {"environment", "backend", "conditions"} <= content.keys():
        raise HpcaError(
            f"{path} is the record of a run, and not a study. To resume that run, give its command again. To repeat "
            f"it, use `hpca rerun {path.parent} --out NEW`"
        )
    readable_formats = [str(number) for number in range(1, FORMAT + 1)]
    if str(content.get("format") or FORMAT) not in readable_formats:
        raise HpcaError(f"{path} has format {content['format']}, and this hpca-mode reads up to {FORMAT}; upgrade it")

    content = upgrade_study(content)
    # A valid key with no value after it counts as absent.
    content = {key: value for key, value in content.items() if value is not None or key not in StudyFile.model_fields}
    try:
        return StudyFile.model_validate(content)
    except ValidationError as error:
        details = error.errors()[0]
        if details["type"] == "extra_forbidden":
            raise HpcaError(
                f"{path}: {describe_unknown_name('key', details['loc'][0], StudyFile.model_fields)}"
            ) from error
        key = ".".join(str(part) for part in details["loc"])
        raise HpcaError(f"{path}: {key}: {details['msg']}") from error


def _build_study(path: Path, file: StudyFile) -> Study:
    """Start from the extended study, or from an empty one, and add what the file says."""
    if file.extends is None:
        study = Study(name="", folder=path.parent, bundled_name=path.stem if _is_bundled(path) else None)
    elif file.extends in bundled_studies():
        study = load_study(file.extends)
    else:
        raise HpcaError(f"{path}: {describe_unknown_name('study', file.extends, bundled_studies())}")
    study.name = re.sub(r"[^\w.-]+", "-", path.stem).strip("-.") or "study"
    study.folder = path.resolve().parent

    _add_conditions(study, path, file)
    _add_evaluations(study, path, file)
    _add_tuning(study, path, file)
    _add_quick_scale(study, path, file)
    _add_sweeps(study, path, file)
    study.compare = study.compare | file.compare
    study.seeds = file.seeds or study.seeds
    study.data = file.data or study.data
    study.useful_gain = file.useful_gain or study.useful_gain
    study.recorded = file.recorded or study.recorded
    if _is_bundled(path):
        study.bundled_settings = parse_changes(file.settings, f"study {path.stem}")._replace(bundled=True)
    else:
        study.settings = parse_changes(file.settings, f"{path}, settings")

    _check_references(study, path)
    _check_comparisons(study, path, file)
    return study


def _check_name(path: Path, noun: str, name: str) -> None:
    if not re.fullmatch(_NAME_PATTERN, name):
        raise HpcaError(f"{path}: the {noun} name {name!r} must be up to 80 letters, digits, '.', '_' and '-'")


def _add_conditions(study: Study, path: Path, file: StudyFile) -> None:
    for name, values in file.conditions.items():
        _check_name(path, "condition", name)
        # The same name replaces a condition of the extended study. One that differs in case would share its files.
        lower_case_names = [existing.lower() for existing in study.entries]
        if name not in study.entries and name.lower() in lower_case_names:
            raise HpcaError(f"{path}: there is already a condition called {name!r}")

        parent, _, suffix = name.rpartition("-")
        if suffix == "none" and values:
            raise HpcaError(f"{path}: {name!r} names a control, which takes no settings; choose another name")
        # A name that ends in -matched or -blind is an ordinary condition if it has settings or no parent.
        has_parent = parent in study.entries or parent in file.conditions
        is_control = suffix == "none" or (suffix in LISTABLE_CONTROLS and has_parent and not values)
        study.entries[name] = None if is_control else _parse_entry(path, name, values or {})
    if not study.entries:
        raise HpcaError(f"{path} has no conditions")


def _parse_entry(path: Path, name: str, values: dict[str, Any]) -> ConditionEntry:
    origin = f"{path}, condition {name}"
    bundled = _is_bundled(path)
    reference = values.get("reference")
    title = values.get("title")
    if not isinstance(reference, str | None) or not isinstance(title, str | None):
        raise HpcaError(f"{origin}: `reference` takes a condition's name, and `title` some text")

    def parse_section(key: str) -> ChangeSet:
        section = values.get(key) or {}
        if not isinstance(section, dict):
            raise HpcaError(f"{origin}: `{key}` takes a mapping of settings")
        return parse_changes(section, origin)._replace(bundled=bundled)

    settings = {key: value for key, value in values.items() if key not in ENTRY_KEYS}
    changes = parse_changes(settings, origin, other_keys=tuple(ENTRY_KEYS))._replace(bundled=bundled)
    defaults = parse_section("defaults")
    for key in defaults.values:
        if key not in CONDITION_KEYS or key == "benchmark":
            raise HpcaError(f"{origin}: `defaults` takes no {key}; write it beside the condition's other settings")
    try:
        baseline = TypeAdapter(bool).validate_python(values.get("baseline") or False)
        skip = TypeAdapter(OneOrMore[str]).validate_python(values["skip"]) if values.get("skip") else ()
    except ValidationError as error:
        raise HpcaError(f"{origin}: `baseline` takes true or false, and `skip` the names of evaluations") from error
    return ConditionEntry(
        reference=reference,
        changes=changes,
        quick=parse_section("quick"),
        title=title,
        defaults=defaults if defaults.values else None,
        baseline=baseline,
        skip=skip,
    )


def _add_evaluations(study: Study, path: Path, file: StudyFile) -> None:
    # The YAML reader gives every scalar as text, and a study that is a Python mapping has the value itself.
    left_out = [name for name, values in file.evaluate.items() if str(values).lower() == "false"]
    for name, values in file.evaluate.items():
        _check_name(path, "evaluation", name)
        if name == PROTOCOL:
            raise HpcaError(f"{path}: {name!r} stands for a condition's own readout; give the evaluation another name")
        if name in left_out:
            continue
        if not isinstance(values, dict | None):
            raise HpcaError(f"{path}, evaluation {name}: give its settings as a mapping, or `false` to leave it out")
        try:
            study.evaluate[name] = Evaluation.model_validate(values or {})
        except ValidationError as error:
            raise HpcaError(f"{path}, evaluation {name}: {explain_validation_error(error, Evaluation)}") from error
    for condition, entry in study.entries.items():
        for name in entry.skip if entry else ():
            if name not in study.evaluate:
                unknown = describe_unknown_name("evaluation", name, study.evaluate)
                raise HpcaError(f"{path}, condition {condition}, skip: {unknown}")
    # These go only now, because an included condition may still name one of them under `skip`.
    for name in left_out:
        if study.evaluate.pop(name, None) is None:
            raise HpcaError(f"{path}, evaluate: {describe_unknown_name('evaluation', name, study.evaluate)}")
    count = sum(evaluation.size for evaluation in study.evaluate.values())
    if count > MAX_MEASUREMENTS:
        raise HpcaError(f"{path} asks for {count} measurements of each trial, and the limit is {MAX_MEASUREMENTS}")


def _add_tuning(study: Study, path: Path, file: StudyFile) -> None:
    try:
        tuning = TuningSettings.model_validate(file.tune)
    except ValidationError as error:
        raise HpcaError(f"{path}, tune: {explain_validation_error(error, TuningSettings)}") from error
    if tuning.trials is not None:
        study.trials = tuning.trials
    if tuning.prune is not None:
        study.prune = tuning.prune
    if tuning.widen is not None:
        study.widen = tuning.widen
    if tuning.others:
        study.default_search_space = parse_search_space(tuning.others, f"{path}, tune, others")

    tunable_names = [name for name, entry in study.entries.items() if entry]
    for name, ranges in tuning.conditions.items():
        if name not in tunable_names:
            raise HpcaError(f"{path}, tune: {describe_unknown_name('condition', name, tunable_names)}")
        study.search_spaces[name] = parse_search_space(ranges, f"{path}, tune, condition {name}")


def _add_quick_scale(study: Study, path: Path, file: StudyFile) -> None:
    study.quick_conditions = file.quick or [*study.quick_conditions, *file.conditions]
    if file.seeds:  # The file's own number of seeds wins over the extended study's at the quick scale too.
        study.at_quick = {data: quick._replace(seeds=None) for data, quick in study.at_quick.items()}
    for data, values in file.at_quick.items():
        origin = f"{path}, at_quick, {data}"
        seeds = str(values.get("seeds", ""))
        if seeds and not (seeds.isdecimal() and 0 < int(seeds) <= MAX_SEEDS):
            raise HpcaError(f"{origin}: seeds is {seeds!r}, and should be from 1 to {MAX_SEEDS}")
        settings = {key: value for key, value in values.items() if key != "seeds"}
        changes = parse_changes(settings, origin, other_keys=("seeds",))._replace(bundled=_is_bundled(path))
        study.at_quick[data] = QuickScale(int(seeds) if seeds else None, changes)


def _add_sweeps(study: Study, path: Path, file: StudyFile) -> None:
    """Add a condition for each cell of each sweep."""
    parents = {name: entry for name, entry in study.entries.items() if entry}
    lower_case_names = {name.lower() for name in study.entries}
    for parent_name, grid in file.sweep.items():
        if parent_name not in parents:
            raise HpcaError(f"{path}, sweep: {describe_unknown_name('condition', parent_name, parents)}")
        parent = parents[parent_name]
        origin = f"{path}, sweep of {parent_name}"
        for values in list_cells(grid, origin):
            name = name_cell(parent_name, values)
            if name.lower() in lower_case_names:
                raise HpcaError(f"{origin}: there is already a condition called {name!r}")
            lower_case_names.add(name.lower())
            study.entries[name] = ConditionEntry(
                reference=parent_name,
                changes=parse_changes(values, origin),
                quick=NO_CHANGES,
                baseline=parent.baseline,
                skip=parent.skip,
                swept={key: to_typed_value(value) for key, value in values.items()},
            )
            if not file.quick or parent_name in file.quick:
                study.quick_conditions = [*study.quick_conditions, name]
        check_sweep_size(sum(map(study.is_cell, study.entries)), seeds=1, origin=f"{path}, sweep")


def _check_condition_names(path: Path, names: list[str], valid_names: list[str]) -> None:
    for name in names:
        if name not in valid_names:
            raise HpcaError(f"{path}: {describe_unknown_name('condition', name, valid_names)}")


def _check_references(study: Study, path: Path) -> None:
    references = [study.reference(name) for name in study.entries]
    references += [evaluation.to for evaluation in study.evaluate.values()]
    names = study.quick_conditions + [name for name in references if name]
    _check_condition_names(path, names, study.names())


def _check_comparisons(study: Study, path: Path, file: StudyFile) -> None:
    names = [name for pairs in file.compare.values() for pair in pairs for name in pair]
    if not names:
        return
    # A comparison may name a condition of any bundled study. `hpca report` makes it when it is given both folders.
    valid_names = study.names()
    for bundled_path in bundled_studies().values():
        valid_names.extend(_read_bundled(bundled_path).conditions)
    _check_condition_names(path, names, valid_names)
