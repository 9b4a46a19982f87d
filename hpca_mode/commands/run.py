"""`hpca run`"""

import json
import shlex

from hpca_mode import console
from hpca_mode.commands.output import print_table
from hpca_mode.data import sources
from hpca_mode.runs.plan import Plan, Request, make_plan
from hpca_mode.settings import flatten
from hpca_mode.study.resolve import applies


def _say_if_reduced(request: Request) -> None:
    if request.scale == "quick":
        data = ["--data", request.data] if request.data else []
        command = shlex.join(["hpca", "run", request.study, "--scale", "paper", *data])
        console.note(f"The quick scale is a reduced run, not the paper's protocol. That is: {command}")


def _describe(plan: Plan) -> None:
    """Downloads nothing and writes nothing."""
    from hpca_mode.backends.choice import choose_backend

    request, precision = plan.request, plan.request.precision
    if precision == "auto":  # Only this needs torch.
        from hpca_mode.runs.execute import choose_arithmetic

        precision = choose_arithmetic(request)[1]
    backend = choose_backend(request.backend, list(plan.conditions.values()), precision, prepare=False)
    data = plan.source if plan.source in sources.NAMED else sources.load(plan.source, plan.side).name
    plan = plan.as_begun(plan.folder(data, backend, precision))
    conditions = plan.conditions
    distinct = len(set(conditions.values())) * len(plan.seeds)
    print(
        f"{plan.study.name} on {data}, {plan.scale} scale, {backend} backend: "
        f"{len(conditions)} conditions × {len(plan.seeds)} seeds, {distinct} distinct trials\n"
    )
    first_name, first = next(iter(conditions.items()))
    rows = []
    for name, settings in conditions.items():
        twin = next(other for other in conditions if conditions[other] == settings)
        changed = {key: values[0] for key, values in settings.differences(first).items()}
        if settings.rule == "none":
            changed = {"rule": "none"} | {
                key: values[0] for key, values in settings.differences(first.control()).items()
            }
        text = ", ".join(f"{key}={json.dumps(value).strip(chr(34))}" for key, value in changed.items())
        rows.append(
            {
                "Condition": name,
                f"Difference from {first_name}": f"the same as {twin}" if twin != name else text,
            }
        )
    print_table(rows)
    print(f"\nSettings of {first_name}:")
    for key, value in flatten(first.model_dump(mode="json")).items():
        if applies(key, first.benchmark):
            print(f"  {key}: {json.dumps(value)}")


def run(request: Request, dry_run: bool) -> int:
    with console.bars():
        plan = make_plan(request)
    if dry_run:
        _describe(plan)
        _say_if_reduced(request)
        return 0
    from hpca_mode.commands.results import report
    from hpca_mode.runs.execute import execute

    try:
        with console.bars():
            folder, missing = execute(plan)
    except KeyboardInterrupt:
        console.note("Stopped. The same command goes on from here.")
        return 130
    report([folder.path], None)
    _say_if_reduced(request)
    if missing:
        console.note(f"error: {missing} trials failed or did not finish; the same command tries them again")
    return int(missing > 0)
