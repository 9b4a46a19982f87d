"""Running every trial of a run folder again, in a new folder, from the settings and the code that it stores."""

import shutil
from collections.abc import Sequence
from pathlib import Path
from typing import Any, NamedTuple

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.data import sources
from hpca_mode.data.text import format_list
from hpca_mode.errors import HpcaError
from hpca_mode.plugins.registry import OBJECT_PREFIX, Registry
from hpca_mode.runs.backends import choose_backend, choose_local_device, fingerprint_upstream_edits
from hpca_mode.runs.environment import describe_environment
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.launchers.dispatch import dispatch
from hpca_mode.runs.provenance import Provenance, save_command
from hpca_mode.runs.records import FORMAT, RunSpec
from hpca_mode.runs.request import Request, locate_source
from hpca_mode.runs.run_data import RunData
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support.devices import choose_precision
from hpca_mode.training.runtime import Runtime


class RerunResult(NamedTuple):
    """What `rerun_folder` returns."""

    folder: RunFolder
    #: The number of trials that failed or did not finish.
    incomplete_trials: int


def rerun_folder(original: RunFolder, request: Request, trust_code: bool, code: Sequence[Any] = ()) -> RerunResult:
    """Run the trials of `original` into `request.out`, which resumes if it holds an unfinished rerun.

    Args:
        original: The folder to repeat. It is only read.
        request: Its `out`, `data`, `device`, `jobs`, `launcher`, `slurm` and `feature_memory` are used.
        trust_code: Whether the user's code that the folder names may be run.
        code: Classes and functions to use in place of stored ones of the same names.

    Raises:
        HpcaError: If the data or the code is missing, if the data differs, or if there is code that is not trusted.
    """
    assert request.out is not None
    stored = original.read_spec()
    folder = RunFolder(request.out.resolve())
    is_rerun = (folder.provenance_dir / "rerun").is_dir()
    if folder == original or (folder.exists and not is_rerun):
        raise HpcaError(f"{request.out} holds a run already, whose trials would not run again; give --out a new folder")

    provenance = Provenance.read(original)
    registry = _load_code(original, stored, provenance, trust_code, code)
    data = _locate_data(original, stored, provenance, request.data)
    if request.launcher == "local":
        choose_precision(stored.precision, choose_local_device(request))
    choose_backend(stored.backend, [condition.settings for condition in stored.conditions.values()], stored.precision)
    run_spec = _build_run_spec(stored, data, registry)
    run_spec.environment = describe_environment(choose_local_device(request))

    def save_provenance() -> None:
        with folder.lock():
            (folder.provenance_dir / "rerun").mkdir(parents=True, exist_ok=True)
            if original.provenance_dir.is_dir() and not is_rerun:
                shutil.copytree(original.provenance_dir, folder.provenance_dir, ignore=_list_links, dirs_exist_ok=True)
            save_command(folder, ["hpca", "rerun", original.path.name], other_files={})
            provenance.write(folder, data)

    context = WorkerContext(
        folder=folder,
        data=data,
        registry=registry,
        device=request.device,
        feature_memory=request.feature_memory,
        eval_specs=tuple(run_spec.evaluate),
    )
    heading = f"{stored.study} on {stored.data.name}, again"
    return RerunResult(folder, dispatch(request, context, run_spec, heading, on_start=save_provenance))


def _list_links(folder: str, names: list[str]) -> list[str]:
    """Return the symbolic links. In someone else's folder, they could lead to any file of this machine."""
    return [name for name in names if Path(folder, name).is_symlink()]


def _load_code(
    original: RunFolder, stored: RunSpec, provenance: Provenance, trust_code: bool, code: Sequence[Any]
) -> Registry:
    registry = Registry()
    for value in code:
        registry.register(value)
    names = [name for name in stored.user_code_names if name not in registry.objects]
    for name in names:
        if name in provenance.code:
            continue
        if name.startswith(OBJECT_PREFIX):
            raise HpcaError(
                f"{name.removeprefix(OBJECT_PREFIX)} was defined in a script or a notebook, so {original.path} does "
                "not hold it; define it again, and pass it to hpca_mode.rerun in `code`"
            )
        raise HpcaError(
            f"{original.path} does not hold the code of {name}; its study's command stores it, if run again"
        )
    if names and not trust_code:
        raise HpcaError(
            f"this would run {format_list(names)}. Read the files in {original.provenance_dir / 'code'}, and if you "
            "trust them, add --trust-code (in Python, trust_code=True)"
        )
    for name in names:
        stored_code = provenance.code[name]
        registry.use_stored_copy(name, stored_code.name, original.provenance_dir / "code" / stored_code.folder)
    return registry


def _locate_data(original: RunFolder, stored: RunSpec, provenance: Provenance, given: str | None) -> RunData:
    def locate(location: str | None, description: str, remedy: str) -> str:
        if location in sources.NAMED_DATASETS:
            return location
        for path in (original.path / location, Path(Path(location).name)) if location else ():
            if path.exists():
                return str(path.resolve())
        raise HpcaError(f"{description} is not where it was; {remedy}")

    def locate_for_evaluation(locations: dict[str, str], evaluation: str, name: str) -> str:
        location = locations.get(evaluation, name)
        remedy = f"put {Path(location).name} in the working folder"
        return locate(location, f"{name}, which the evaluation {evaluation} reads,", remedy)

    name = stored.data.name
    source = locate_source(given) if given else locate(provenance.data or name, f"the data {name}", "give it as --data")
    other_sources = {}
    rdm_sources = {}
    for spec in stored.evaluate:
        if spec.data:
            other_sources[spec.evaluation] = locate_for_evaluation(provenance.other_data, spec.evaluation, spec.data)
        if spec.rdm:
            rdm_sources[spec.evaluation] = locate_for_evaluation(provenance.rdms, spec.evaluation, spec.rdm)
    return RunData(source, stored.data.reading, other_sources, rdm_sources)


def _build_run_spec(stored: RunSpec, data: RunData, registry: Registry) -> RunSpec:
    """Return the stored spec with the fingerprints of the code as it is now. Raise HpcaError if any data differs."""
    run_spec = stored.model_copy(deep=True, update={"format": FORMAT, "same_code": {}})
    run_spec.data.digest = data.load(stored.data.side).digest
    for name, condition in run_spec.conditions.items():
        images = data.select(condition.settings.data)
        # The earliest folders have only the digest of the whole data set.
        is_same = images.digest == condition.images if condition.images else run_spec.data.digest == stored.data.digest
        if not is_same:
            raise HpcaError(f"{data.source} does not hold the images that {name} ran on, in the same order")
        condition.images = images.digest
        condition.code = _fingerprint_code(condition.settings, images.train.shape, stored.backend, registry)
    # A measure that was edited before it gave any result is listed once for each version.
    run_spec.evaluate = list(dict.fromkeys(_check_evaluation(spec, stored, data, registry) for spec in stored.evaluate))
    return run_spec


def _fingerprint_code(settings: Settings, shape: tuple[int, int, int], backend: str, registry: Registry) -> str:
    if settings.user_code_names:
        return registry.fingerprint(settings.user_code_names)
    if backend == "vendor":
        return fingerprint_upstream_edits(settings.benchmark)
    return Runtime(registry=registry).fingerprint_given_weights(settings, shape)


def _check_evaluation(spec: EvalSpec, stored: RunSpec, data: RunData, registry: Registry) -> EvalSpec:
    if spec.data and data.identify_other(spec.evaluation, stored.data.side)["digest"] != spec.digest:
        raise HpcaError(f"the data of the evaluation {spec.evaluation} is not what it was")
    return spec.model_copy(update={"code": registry.fingerprint([spec.measure])}) if spec.code else spec
