"""Turning a request into a plan: the settings of every condition, the data, the backend and the run folder."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, Literal

from hpca_mode.config.base import Shape
from hpca_mode.config.changes import ChangeSet
from hpca_mode.config.resolve import ResolvedSettings
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import ResolveContext, Study
from hpca_mode.config.study_file import bundled_studies, load_study
from hpca_mode.config.sweeps import check_sweep_size
from hpca_mode.data import sources
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.errors import HpcaError
from hpca_mode.migrations.resuming import stores_image_size
from hpca_mode.runs.code_history import CodeHistory
from hpca_mode.runs.conditions import ConditionChoice, choose_conditions, list_tuned, list_variants
from hpca_mode.runs.folder import RunFolder, find_recorded_folder
from hpca_mode.runs.request import Request, locate_source
from hpca_mode.runs.resume import find_saved_settings
from hpca_mode.runs.run_data import RunData
from hpca_mode.runs.scale import is_custom
from hpca_mode.support import console
from hpca_mode.support.files import fingerprint

if TYPE_CHECKING:
    from hpca_mode.plugins.registry import Registry

DEFAULT_SEEDS = {"quick": 3, "paper": 10}
DEFAULT_DATA = {"quick": sources.EMBEDDED_NAME, "paper": "cifar10"}


@dataclass(frozen=True)
class Plan:
    """A request with every choice made. It is what `--dry-run` prints and what `execute` carries out."""

    request: Request
    study: Study
    #: The flags and the facts about the data with which the study's conditions are resolved.
    context: ResolveContext
    registry: "Registry"
    data: RunData
    #: The name of the data in records and in the default folder's name.
    data_name: str
    #: Whether the data is known to keep its classes when it is mirrored.
    data_is_flippable: bool
    #: The size at which image files are read for the run's digest.
    image_size: int | None
    #: The conditions to run, with this release's defaults. A tuned one has the first value of each range.
    resolved: dict[str, ResolvedSettings]
    #: The conditions that cannot run, each with the reason.
    left_out: dict[str, str]
    #: The settings to check before the run starts, including the extremes that tuning may try.
    variants: list[Settings]
    scale: Literal["quick", "paper", "custom"]
    #: The changes to the settings that made the scale `custom`.
    changes: dict[str, Any]
    backend: str
    precision: str
    #: The shipped results of the bundled study that this one extends.
    recorded_folder: RunFolder | None
    #: The run folder's path, as the user gave it or by default.
    path: Path = Path()
    #: The settings that are taken from the run folder, for the conditions that it holds and for their new controls.
    resumed: dict[str, Settings] = field(default_factory=dict)
    #: The fingerprint of the edits to each upstream, kept once it is known, since finding it runs git.
    upstream_fingerprints: dict[str, str] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        """The names of the conditions to run."""
        return list(self.resolved)

    @property
    def conditions(self) -> dict[str, Settings]:
        """The settings of the conditions to run, before tuning."""
        return {name: self.resumed.get(name, resolved.settings) for name, resolved in self.resolved.items()}

    @property
    def seeds(self) -> list[int]:
        """The seeds with which every condition runs."""
        return _list_seeds(self.request, self.study)

    @property
    def tuned(self) -> list[str]:
        """The names of the conditions that are tuned first."""
        return list_tuned(self.study, self.names)

    @cached_property
    def folder(self) -> RunFolder:
        """The run folder, under its absolute path."""
        return RunFolder(self.path.resolve())

    @cached_property
    def code_history(self) -> CodeHistory:
        """The fingerprints of the user's code in the run folder."""
        return CodeHistory(self.folder, self.registry, self.request.same_code)


def _list_seeds(request: Request, study: Study) -> list[int]:
    count = request.seeds or study.seeds or DEFAULT_SEEDS[request.scale]
    return list(request.exact_seeds or range(count))


def _check_sweeps(request: Request, study: Study, flags: ChangeSet) -> None:
    """Raise HpcaError if the sweeps have too many trials, or if a flag would give all their cells the same value."""
    names = request.only or (study.quick_conditions if request.scale == "quick" else study.entries)
    cells = [study.owner(name) for name in names if study.is_cell(name)]
    check_sweep_size(len(cells), len(_list_seeds(request, study)), origin=f"study {study.name}, sweep")
    for cell in cells:
        for key in cell.changes.values.keys() & flags.values.keys():
            raise HpcaError(f"--set {key}: the study sweeps this key for {cell.reference}; change it there instead")


def _choose_data(request: Request, study: Study) -> RunData:
    if request.data:
        source = locate_source(request.data)
    elif study.data:
        source = locate_source(study.data, study.folder)
    else:
        source = DEFAULT_DATA[request.scale]
    other_sources = {}
    rdm_sources = {}
    for name, evaluation in study.evaluate.items():
        if evaluation.data:
            other_sources[name] = locate_source(evaluation.data, study.folder)
        if evaluation.rdm:
            rdm_sources[name] = locate_source(evaluation.rdm, study.folder)
    return RunData(source, request.load_options, other_sources, rdm_sources)


def _find_shipped_results(request: Request, study: Study) -> RunFolder | None:
    is_bundled = isinstance(request.study, str) and request.study in bundled_studies()
    if is_bundled or not study.recorded:
        return None
    return find_recorded_folder(f"{study.recorded}-{request.scale}") or find_recorded_folder(study.recorded)


def _find_strings(value: Any) -> Iterator[str]:
    """Yield every string at any depth of lists, tuples and the values of dictionaries."""
    if isinstance(value, dict):
        value = list(value.values())
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple):
        for item in value:
            yield from _find_strings(item)


@dataclass(frozen=True)
class _DataTraits:
    """What planning needs to know about the data."""

    name: str
    #: The section of the presets that applies.
    protocol: str
    is_flippable: bool
    #: The size at which image files were read, and the C×H×W of the images, if the data had to be loaded.
    image_size: int | None = None
    shape: Shape | None = None


def _look_up_traits(name: str) -> _DataTraits:
    """Return the traits of a built-in data set without loading it, so that a dry run downloads nothing."""
    return _DataTraits(name, sources.NAMED_DATASETS[name].protocol, is_flippable=name in sources.FLIPPABLE_NAMES)


def _load_traits(data: RunData, choice: ConditionChoice) -> _DataTraits:
    """Load the user's data, at the conditions' image size if they agree on one, and return its traits."""
    image_sizes = {resolved.settings.data.image_size for resolved in choice.resolved.values()}
    image_size = image_sizes.pop() if len(image_sizes) == 1 else None
    dataset = data.load(image_size)
    # A folder can have any name, but a reserved name is given only to a verified copy of that data set.
    is_flippable = dataset.name in sources.RESERVED_NAMES and dataset.name in sources.FLIPPABLE_NAMES
    return _DataTraits(dataset.name, dataset.protocol, is_flippable, image_size, dataset.train.shape)


def _default_path(plan: Plan) -> Path:
    """Return a path that differs between any two runs that would conflict, unless they differ by edits to files."""
    request = plan.request
    parts = [plan.study.name, plan.data_name, request.scale, plan.backend]
    if plan.precision != "float32":
        parts.append(plan.precision)
    if plan.scale == "custom":
        parts.append(fingerprint(plan.changes)[:6])
    if request.load_options != LoadOptions():
        parts.append(fingerprint(request.load_options.model_dump())[:6])
    if request.allow_flips and not plan.data_is_flippable:
        parts.append("flips")
    return Path("runs") / "-".join(parts)


def _leave_out_new_conditions(plan: Plan, new_names: list[str]) -> Plan:
    """Remove conditions that would have other defaults than the folder's. Raise HpcaError if they were asked for."""
    reason = "it would differ from the folder's conditions in those settings; give --out a new folder"
    if new_names and (plan.request.only or len(new_names) == len(plan.resolved)):
        raise HpcaError(f"{min(new_names)} cannot join {plan.path}: {reason}")
    resolved = {name: condition for name, condition in plan.resolved.items() if name not in new_names}
    return replace(plan, resolved=resolved, left_out=plan.left_out | dict.fromkeys(sorted(new_names), reason))


def _resume(plan: Plan) -> Plan:
    """Return the plan with the settings, the scale and the image size that are saved in its folder."""
    stored = plan.folder.read_spec()
    study = plan.study
    saved = find_saved_settings(stored, study, plan.context, plan.request.allow_flips)

    # A new control of a stored condition takes that condition's saved settings.
    resumed = dict(saved.conditions)
    new_names = []
    for name in plan.resolved.keys() - stored.conditions.keys():
        parent = study.reference(name) if study.control_kind(name) else None
        if parent in resumed:
            resumed[name] = study.apply_control(name, resumed[parent])
        elif parent not in stored.conditions:
            new_names.append(name)

    if saved.changed_defaults:
        console.note(
            f"{plan.path} resumes with its saved settings, which differ from this release's defaults: "
            f"{', '.join(saved.changed_defaults)}. To use the new defaults, give --out a new folder."
        )
        plan = _leave_out_new_conditions(plan, new_names)
    if plan.resolved.keys() <= resumed.keys():
        plan = replace(plan, scale=stored.scale, changes=stored.changes)
    if stores_image_size(stored.format):
        plan = replace(plan, image_size=stored.data.side)
    return replace(plan, resumed=resumed)


def _check_comparison(plan: Plan, evaluation: str, target: str) -> None:
    """Raise HpcaError unless every condition's features can be compared with those of the condition `target`."""
    if target in plan.conditions:
        target_settings = plan.conditions[target]
    elif plan.folder.exists and target in plan.folder.read_spec().conditions:
        target_settings = plan.folder.read_spec().conditions[target].settings
    else:
        raise HpcaError(f"the evaluation {evaluation} compares with {target}, which has not run; add --only {target}")
    for name, settings in plan.conditions.items():
        if settings.data.image_size != target_settings.data.image_size:
            raise HpcaError(
                f"the evaluation {evaluation} cannot compare {name} with {target}: their images differ in size"
            )


def _check_evaluations(plan: Plan) -> None:
    for name, evaluation in plan.study.evaluate.items():
        if evaluation.to:
            _check_comparison(plan, name, evaluation.to)
        if evaluation.eval_specs(name)[0].code:
            plan.code_history.match_measure(name, evaluation.measure)  # It raises an error for an edited measure.


def make_plan(request: Request, prepare: bool = True) -> Plan:
    """Work out what a request will run, and raise HpcaError if it cannot run.

    Args:
        request: What the user asked for.
        prepare: Whether to apply the patch files to an upstream that needs them. A dry run passes False.
    """
    study = load_study(request.study)
    flags = request.parse_changes()
    for name in request.only:
        study.check_condition_name(name)
    data = _choose_data(request, study)
    is_quick = request.scale == "quick"
    if is_quick:
        study = study.at_quick_scale(data.source)
    _check_sweeps(request, study, flags)
    recorded_folder = _find_shipped_results(request, study)

    # These import torch, which takes seconds. A mistyped study, condition or key has been reported before now.
    from hpca_mode.plugins.measures import with_fingerprint
    from hpca_mode.plugins.registry import Registry
    from hpca_mode.runs.backends import choose_backend, resolve_precision

    # A file that the study names is looked for beside the study, and one that a flag names in the working folder.
    registry = Registry(study.folder, dict.fromkeys(_find_strings(flags.values), Path.cwd()), request.objects)
    evaluations = {name: with_fingerprint(name, evaluation, registry) for name, evaluation in study.evaluate.items()}
    study = replace(study, evaluate=evaluations)

    context = ResolveContext(registry=registry, quick=is_quick, flags=flags, allow_flips=request.allow_flips)
    if data.source in sources.NAMED_DATASETS:
        traits = _look_up_traits(data.source)
    else:
        # The settings depend on the data, but they also give the size at which to read it. So the conditions are first
        # resolved for an unknown data set, which has the side benefit of finding mistakes before a long load.
        traits = _load_traits(data, choose_conditions(study, context, request.only, recorded_folder))
    context = context._replace(
        protocol=traits.protocol,
        dataset=traits.name,
        allow_flips=traits.is_flippable or request.allow_flips,
        image_side=min(traits.shape[1:]) if traits.shape else None,
    )
    choice = choose_conditions(study, context, request.only, recorded_folder, traits.shape)
    if not choice.resolved:
        reason = next(iter(choice.left_out.values()), "all its conditions are recorded; add one, or use --only")
        raise HpcaError(f"study {study.name} has nothing to run: {reason}")
    variants = list_variants(study, context, choice.resolved)

    precision = resolve_precision(request)
    has_changes = is_custom(study, context)
    plan = Plan(
        request=request,
        study=study,
        context=context,
        registry=registry,
        data=data,
        data_name=traits.name,
        data_is_flippable=traits.is_flippable,
        image_size=traits.image_size,
        resolved=choice.resolved,
        left_out=choice.left_out,
        variants=variants,
        scale="custom" if has_changes else request.scale,
        changes=(study.settings.values | flags.values) if has_changes else {},
        backend=choose_backend(request.backend, variants, precision, prepare),
        precision=precision,
        recorded_folder=recorded_folder,
    )
    plan = replace(plan, path=request.out or _default_path(plan))
    if plan.folder.exists:
        plan = _resume(plan)
    _check_evaluations(plan)
    return plan
