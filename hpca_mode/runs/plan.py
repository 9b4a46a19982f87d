"""A request → a plan: resolve its conditions, look at its data, and take over what its folder has begun."""

from collections.abc import Iterator
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, Literal, NamedTuple

from hpca_mode.config.base import Shape
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import Context, Study
from hpca_mode.config.study_file import bundled, load_study
from hpca_mode.config.tree import Resolved
from hpca_mode.data import sources
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.errors import HpcaError
from hpca_mode.plugins.measures import with_code
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.folder import RunFolder, recorded_folder
from hpca_mode.runs.request import Request, located
from hpca_mode.runs.resume import as_begun
from hpca_mode.runs.scale import is_custom
from hpca_mode.support import console
from hpca_mode.support.files import fingerprint

DEFAULT_SEEDS = {"quick": 3, "paper": 10}
DEFAULT_DATA = {"quick": sources.EMBEDDED, "paper": "cifar10"}


class Source(NamedTuple):
    #: A data set's name or a full path; and the name that records give it.
    place: str
    name: str
    #: Whether it is known to keep its classes in a mirror.
    flippable: bool
    #: The size at which its images are read for the run's digest.
    side: int | None = None


@dataclass(frozen=True)
class Plan:
    request: Request
    study: Study
    context: Context
    source: Source
    #: The conditions to run, with today's defaults. A tuned one has the first value of each range.
    resolved: dict[str, Resolved]
    #: Those that would run too, each with the reason why it cannot.
    left_out: dict[str, str]
    #: The conditions, and each tuned one at every listed value and each range's ends, one key at a time.
    variants: list[Settings]
    scale: Literal["quick", "paper", "custom"]
    #: What made it `custom`.
    changes: dict[str, Any]
    backend: str
    precision: str
    path: Path
    #: The recorded rows of the bundled study that this one extends.
    beside: RunFolder | None
    #: The settings of the conditions that the folder has begun, and of their controls.
    begun: dict[str, Settings] = field(default_factory=dict)

    @property
    def names(self) -> list[str]:
        return list(self.resolved)

    @property
    def conditions(self) -> dict[str, Settings]:
        return {name: self.begun.get(name, resolved.settings) for name, resolved in self.resolved.items()}

    @property
    def library(self) -> Registry:
        return self.context.library or Registry()

    @property
    def seeds(self) -> list[int]:
        count = self.request.seeds or self.study.seeds or DEFAULT_SEEDS[self.request.scale]
        return list(self.request.exact_seeds or range(count))

    @property
    def tuned(self) -> list[str]:
        return list(dict.fromkeys(filter(None, map(self.study.tuned_as, self.names))))


def _texts(value: Any) -> Iterator[str]:
    if isinstance(value, str):
        yield value
    elif isinstance(value, list | tuple | dict):
        yield from (text for inner in (value.values() if isinstance(value, dict) else value) for text in _texts(inner))


def _controls_of(study: Study, name: str, settings: Settings) -> list[str]:
    """Return the kinds of control that the rule's verdict needs. Only tuning can tell whether a tuned rule whitens."""
    kinds = ["matched"]
    if settings.has_own_rule:
        kinds.append("blind")
    tuned_keys = study.space(study.tuned_as(name) or "") or {}
    if settings.whitens or any(key == "preprocessing" or "whiten" in key for key in tuned_keys):
        kinds.append("plain")
    return kinds


def _resolve(
    request: Request, study: Study, context: Context, beside: RunFolder | None, shape: Shape | None = None
) -> tuple[dict[str, Resolved], dict[str, str]]:
    """With the conditions that are left out. Without `--only`, each rule is followed by the controls of its verdict."""
    if request.only:
        return {name: study.resolve(name, context) for name in request.only}, {}
    resolved, left_out, recorded = {}, {}, beside.manifest().conditions if beside else {}
    for name in study.quick if context.quick else study.entries:
        if name in recorded and (study.inherits(name) or study.control_of(name)):
            continue
        try:
            settings = (found := study.resolve(name, context)).settings
            side = settings.data.image_size
            if study.has_own_layers(name) and (images := (1, side, side) if side else shape):
                settings.check_shape(images)
        except HpcaError as error:
            # A list or a size of image that suits the benchmark's network need not suit one of ours beside it.
            if not (study.inherits(name) and study.has_own_layers(name)):
                raise
            left_out[name] = str(error)
            continue
        resolved[name] = found
        if not settings.is_control:
            for kind in _controls_of(study, name, settings):
                if study.control_of(control := f"{name}-{kind}"):
                    resolved[control] = found._replace(settings=settings.as_control(kind))
    return _with_shuffled_controls(study, resolved), left_out


def _with_shuffled_controls(study: Study, resolved: dict[str, Resolved]) -> dict[str, Resolved]:
    """A rule that learns class by class gets one, unless another condition differs from it in its order alone."""
    controls, present = {}, {(one.settings, study.tuned_as(name)) for name, one in resolved.items()}
    for name, found in resolved.items():
        settings, control = found.settings, f"{name}-shuffled"
        is_needed = settings.by_class and (settings.in_shuffled_order(), study.tuned_as(name)) not in present
        if is_needed and not settings.is_control and study.control_of(control):
            controls[control] = found._replace(settings=settings.as_control("shuffled"))
    return resolved | controls


def _variants(study: Study, context: Context, resolved: dict[str, Resolved]) -> list[Settings]:
    variants = [one.settings for one in resolved.values()]
    for name in dict.fromkeys(filter(None, map(study.tuned_as, resolved))):
        space = study.space(name) or {}
        first = {key: span.values[0] for key, span in space.items()}
        tried = [study.resolve(name, context, first | {key: value}) for key in space for value in space[key].values]
        for key in space:
            if key in context.flags.values:
                raise HpcaError(f"--set {key}: the study tunes this key for {name}; change it there instead")
            if all(key in one.unused for one in tried):
                raise HpcaError(f"study {study.name}, tune: {key} has no effect on {name}, so it cannot be tuned")
        variants += [one.settings for one in tried]
    return variants


def _default_folder(plan: Plan) -> Path:
    """A name that holds all that would make two runs conflict, bar edits to files."""
    request, parts = plan.request, [plan.study.name, plan.source.name, plan.request.scale, plan.backend]
    if plan.precision != "float32":
        parts.append(plan.precision)
    if plan.scale == "custom":
        parts.append(fingerprint(plan.changes)[:6])
    if request.reading != LoadOptions():
        parts.append(fingerprint(request.reading.model_dump())[:6])
    if request.allow_flips and not plan.source.flippable:
        parts.append("flips")
    return Path("runs") / "-".join(parts)


def _going_on(plan: Plan) -> Plan:
    """The same plan, with the settings, the scale and the size of images that its folder was begun with."""
    if not (folder := RunFolder(plan.path.resolve())).begun:
        return plan
    manifest, study = folder.manifest(), plan.study
    begun, revised = as_begun(manifest, study, plan.context, plan.request.allow_flips)
    new = []
    for name in plan.resolved.keys() - manifest.conditions.keys():
        parent = study.reference(name) if study.control_of(name) else None
        if parent in begun:
            begun[name] = study.as_named(name, begun[parent])
        elif parent not in manifest.conditions:
            new.append(name)
    if revised:
        console.note(
            f"{plan.path} goes on with the settings of the release that began it: {', '.join(revised)}. "
            "For today's, give --out a new folder."
        )
        reason = "it would differ from the folder's conditions in those settings; give --out a new folder"
        if new and (plan.request.only or len(new) == len(plan.resolved)):
            raise HpcaError(f"{min(new)} cannot join {plan.path}: {reason}")
        resolved = {name: one for name, one in plan.resolved.items() if name not in new}
        plan = replace(plan, resolved=resolved, left_out=plan.left_out | dict.fromkeys(sorted(new), reason))
    if plan.resolved.keys() <= begun.keys():
        plan = replace(plan, scale=manifest.scale, changes=manifest.changes)
    side = manifest.data.side if manifest.format >= 3 else plan.source.side
    return replace(plan, begun=begun, source=plan.source._replace(side=side))


def _check_evaluations(plan: Plan) -> None:
    """What they compare with must be at hand, and a measure of the user's must be the one that the folder has taken."""
    folder = RunFolder(plan.path.resolve())
    stored = folder.manifest() if folder.begun else None
    known = {name: one.settings for name, one in stored.conditions.items()} if stored else {}
    known |= plan.conditions
    for name, evaluation in plan.study.evaluate.items():
        if to := evaluation.to:
            if to not in known:
                raise HpcaError(f"the evaluation {name} compares with {to}, which has not run; add --only {to}")
            for other, settings in plan.conditions.items():
                if settings.data.image_size != known[to].data.image_size:
                    raise HpcaError(
                        f"the evaluation {name} cannot compare {other} with {to}: their images differ in size"
                    )
        if stored and (code := evaluation.points(name)[0].code):
            taken = (one.point for record in folder.records() for one in record.measurements)
            if any(point.evaluation == name and point.code not in (None, code) for point in taken):
                raise HpcaError(
                    f"{plan.path} holds the evaluation {name} from before its measure was edited; "
                    "give the evaluation another name"
                )


def make_plan(request: Request, prepare: bool = True) -> Plan:
    """Without `prepare`, nothing is downloaded or written, and no upstream is patched."""
    study, flags, quick = load_study(request.study), request.flags(), request.scale == "quick"
    for name in request.only:
        study.check(name)
    place = located(study.data, study.folder) if study.data else DEFAULT_DATA[request.scale]
    place = located(request.data) if request.data else place
    study, beside = study.quick_on(place) if quick else study, None
    if study.recorded and request.study not in list(bundled()):
        beside = recorded_folder(f"{study.recorded}-{request.scale}") or recorded_folder(study.recorded)
    # A rule's file is found from where it was named.
    library = Registry(study.folder, dict.fromkeys(_texts(flags.values), Path.cwd()), request.objects)
    study = replace(study, evaluate={name: with_code(name, one, library) for name, one in study.evaluate.items()})
    source = Source(place, place, place in sources.FLIPPABLE)
    protocol = sources.NAMED[place][1] if place in sources.NAMED else "cifar10"
    context = Context(protocol, quick, flags, source.flippable or request.allow_flips, library)
    resolved, left_out = _resolve(request, study, context, beside)
    if place not in sources.NAMED:  # Only its images tell their size, and whether they are a known data set.
        sides = {one.settings.data.image_size for one in resolved.values()}
        side = sides.pop() if len(sides) == 1 else None
        data = sources.load(place, side, request.reading)
        source = Source(place, data.name, data.name in sources.RESERVED and data.name in sources.FLIPPABLE, side)
        flips = source.flippable or request.allow_flips
        context = context._replace(protocol=data.protocol, flips=flips, side=min(data.train.shape[1:]))
        resolved, left_out = _resolve(request, study, context, beside, data.train.shape)
    if not (variants := _variants(study, context, resolved)):
        reason = next(iter(left_out.values()), "all its conditions are recorded; add one, or use --only")
        raise HpcaError(f"study {study.name} has nothing to run: {reason}")
    from hpca_mode.runs.backends import choose_backend, precision_for  # Here, so that a mistyped name needs no torch.

    precision, custom = precision_for(request), is_custom(study, context)
    plan = Plan(
        request=request,
        study=study,
        context=context,
        source=source,
        resolved=resolved,
        left_out=left_out,
        variants=variants,
        scale="custom" if custom else request.scale,
        changes=study.settings.values | flags.values if custom else {},
        backend=choose_backend(request.backend, variants, precision, prepare),
        precision=precision,
        path=Path(),
        beside=beside,
    )
    plan = _going_on(replace(plan, path=request.out or _default_folder(plan)))
    _check_evaluations(plan)
    return plan
