"""Building the `RunSpec`, the content of run.json, from a plan."""

from collections.abc import Sequence

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError
from hpca_mode.learners.summary import ModelSummary
from hpca_mode.runs.backends import choose_local_device, fingerprint_upstream_edits
from hpca_mode.runs.environment import describe_environment
from hpca_mode.runs.plan import Plan
from hpca_mode.runs.records import Condition, DataInfo, RunSpec, TuningResult
from hpca_mode.runs.resume import fingerprint_user_settings
from hpca_mode.training.runtime import Runtime


def summarize_network(plan: Plan, settings: Settings) -> ModelSummary:
    """Return the sizes of a condition's network on the plan's data, or raise HpcaError if the images do not fit it."""
    data = plan.data.select(settings.data)
    return Runtime(registry=plan.registry).summarize(settings, data.train.shape, len(data.classes))


def build_eval_specs(plan: Plan) -> tuple[EvalSpec, ...]:
    """Return the measurements that the study asks of every trial, as the records will name them.

    An evaluation's own data is loaded here, since it is recorded under its name and digest and never under its path.
    """
    eval_specs = []
    for name, evaluation in plan.study.evaluate.items():
        unresolved_specs = evaluation.eval_specs(name)
        update = plan.data.identify_other(name, plan.image_size) if evaluation.data else {}
        if unresolved_specs[0].code:
            update["code"] = plan.code_history.match_measure(name, evaluation.measure)
        eval_specs += [eval_spec.model_copy(update=update) for eval_spec in unresolved_specs]
    return tuple(eval_specs)


def _fingerprint_code(plan: Plan, name: str, settings: Settings) -> str:
    if settings.user_code_names:
        return plan.code_history.match_condition(settings, related=(name, plan.study.reference(name)))
    if settings.has_fixed_features:
        shape = plan.data.select(settings.data).train.shape
        return Runtime(registry=plan.registry).fingerprint_given_weights(settings, shape)
    if plan.backend != "vendor":
        return ""
    if settings.benchmark not in plan.upstream_fingerprints:
        plan.upstream_fingerprints[settings.benchmark] = fingerprint_upstream_edits(settings.benchmark)
    return plan.upstream_fingerprints[settings.benchmark]


def build_condition(plan: Plan, name: str, settings: Settings, seeds: list[int]) -> Condition:
    """Return the record of a condition with these settings, with the fingerprints of its code and its images."""
    data = plan.data.select(settings.data)
    code = _fingerprint_code(plan, name, settings)
    summary = summarize_network(plan, settings)
    runtime = Runtime(registry=plan.registry)
    return Condition(
        settings=settings,
        seeds=seeds,
        dataset=data.name,
        code=code,
        starting_weights=runtime.fingerprint_starting_weights(settings, data.train.shape, len(data.classes)),
        images=data.digest,
        majority_rate=data.majority_rate,
        duplicates=data.num_duplicates,
        depth=summary.depth,
        matrices=len(summary.matrix_sizes),
    )


def _find_equivalent(plan: Plan, name: str) -> str:
    """If the named condition is not run, return a condition with the same settings that is. Otherwise return `name`."""
    if name in plan.names or name not in plan.study.names() or plan.study.tuned_as(name):
        return name
    if plan.folder.exists and name in plan.folder.read_spec().conditions:
        return name
    try:
        settings = plan.study.resolve(name, plan.context).settings
    except HpcaError:  # The flags do not fit this condition.
        return name
    for other_name, other_settings in plan.conditions.items():
        if other_settings == settings:
            return other_name
    return name


def _settings_after_tuning(plan: Plan, name: str, chosen: dict[str, dict[str, object]]) -> Settings:
    tuned_as = plan.study.tuned_as(name)
    if tuned_as not in chosen:
        return plan.conditions[name]
    if name in plan.resumed and plan.folder.read_spec().chosen.get(tuned_as) == chosen[tuned_as]:
        return plan.resumed[name]
    return plan.study.resolve(name, plan.context, chosen[tuned_as]).settings


def _build_conditions(plan: Plan, names: list[str], chosen: dict[str, dict[str, object]]) -> dict[str, Condition]:
    study = plan.study
    conditions: dict[str, Condition] = {}
    for name in names:
        reference = study.reference(name)
        is_added_plain_control = study.control_kind(name) == "plain" and not plan.request.only
        if is_added_plain_control and reference in conditions and not conditions[reference].settings.whitens:
            continue  # Tuning chose no whitening, so the verdict does not need this control.
        condition = build_condition(plan, name, _settings_after_tuning(plan, name, chosen), plan.seeds)
        condition.reference = _find_equivalent(plan, reference) if reference else None
        condition.title = study.title(name)
        condition.tuned_as = study.tuned_as(name)
        condition.asked = fingerprint_user_settings(study, name, plan.context, chosen)
        condition.baseline = study.is_baseline(name, condition.settings)
        condition.references = plan.registry.list_references(condition.settings)
        owner = study.owner(name)
        condition.skip = list(owner.skip)
        if owner.swept:
            condition.sweep = owner.reference
            condition.values = owner.swept if study.is_cell(name) else {}
        conditions[name] = condition
    return conditions


def _describe_data(plan: Plan) -> DataInfo:
    data = plan.data.load(plan.image_size)
    return DataInfo(
        name=data.name,
        digest=data.digest,
        protocol=data.protocol,
        classes=list(data.classes),
        shape=data.train.shape,
        side=plan.image_size,
        reading=plan.request.load_options,
        pixel_range=str(data.scale),
    )


def build_run_spec(
    plan: Plan, names: list[str], eval_specs: Sequence[EvalSpec], tuning: dict[str, TuningResult] | None = None
) -> RunSpec:
    """Return the spec of a run.

    Args:
        plan: The plan of the run.
        names: The conditions of the plan to include.
        eval_specs: The result of `build_eval_specs`.
        tuning: The result for each tuned condition, whose best values go into the settings.
    """
    tuning = tuning or {}
    chosen = {name: result.best.values for name, result in tuning.items()}
    conditions = _build_conditions(plan, names, chosen)
    # Match the code of the study's other conditions too, so that `--same-code` with `--only` covers the whole folder.
    plan.code_history.match_all([*plan.resumed.values(), *plan.variants])

    compare = {}
    for family, pairs in plan.study.compare.items():
        compare[family] = [(_find_equivalent(plan, first), _find_equivalent(plan, second)) for first, second in pairs]
    beside = None
    if plan.recorded_folder and plan.recorded_folder != plan.folder:
        beside = plan.recorded_folder.path.name
    return RunSpec(
        study=plan.study.name,
        scale=plan.scale,
        base_scale=plan.request.scale,
        changes=plan.changes,
        data=_describe_data(plan),
        backend=plan.backend,
        precision=plan.precision,
        conditions=conditions,
        compare=compare,
        useful_gain=plan.study.useful_gain,
        evaluate=list(eval_specs),
        tuning=tuning,
        chosen=chosen,
        beside=beside,
        environment=describe_environment(choose_local_device(plan.request)),
        same_code=plan.code_history.accepted,
    )
