"""`make evidence` lists the paper's rows that have no record, and runs them."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from hpca_mode.cli.options import DeviceOption, LauncherOption, SlurmOption
from hpca_mode.data.readers import named
from hpca_mode.data.sources import load_dataset
from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.report.paper import load_paper_accuracies
from hpca_mode.runs.backends import choose_local_device
from hpca_mode.runs.cost import format_duration
from hpca_mode.runs.launchers import slurm
from hpca_mode.runs.request import Request, locate_source
from hpca_mode.support import console
from hpca_mode.support.console import print_table
from tools.missing import DATA_SIZES, MissingTrial, find_recorded_seeds, list_missing_trials
from tools.protocol import resolve_protocol
from tools.records import Records
from tools.trial_queue import run_until

#: If one seed takes longer than this, ten seeds are out of a laptop's reach.
_MAX_LAPTOP_SECONDS = 4 * 3600

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _learns_from_unlabelled(trial: MissingTrial) -> bool:
    return resolve_protocol(trial.dataset, trial.condition).learning_images == "unlabelled"


def _describe_needs(trial: MissingTrial) -> str:
    needs = []
    if trial.seconds > _MAX_LAPTOP_SECONDS:
        needs.append("a GPU or a cluster")
    if _learns_from_unlabelled(trial):
        needs.append("the unlabelled images")
    return "; ".join(needs)


def _parse_data_paths(assignments: list[str]) -> dict[str, str]:
    paths = {}
    for assignment in assignments:
        name, _, path = assignment.partition("=")
        if name not in DATA_SIZES or not path:
            raise HpcaError(f"--data takes NAME=PATH: {describe_unknown_name('data set', name, DATA_SIZES)}")
        paths[name] = locate_source(path)
        if load_dataset(paths[name]).name != name:
            raise HpcaError(f"{path} is not the whole of {name}, so its runs would not be the paper's rows")
    return paths


def _guess_device_type(request: Request) -> str:
    """Return where the trials will run. A login node has no GPU to look at, so the Slurm options count too."""
    asks_slurm_for_gpu = any(option.startswith(("gpus", "gres")) for option in request.slurm)
    if asks_slurm_for_gpu or request.device.startswith("cuda"):
        return "cuda"
    return choose_local_device(request).type


def _print_queue(queue: list[MissingTrial], seeds: int) -> None:
    rows: dict[tuple[str, str], dict[str, str]] = {}
    for trial in queue:
        row = {
            "Data": trial.dataset,
            "Condition": trial.condition,
            "Seeds": f"{trial.earlier_seeds} of {seeds}",
            "One seed": format_duration(trial.seconds),
            "Needs": _describe_needs(trial),
        }
        rows.setdefault((trial.dataset, trial.condition), row)
    print_table(list(rows.values()))
    total = format_duration(sum(trial.seconds for trial in queue))
    print(f"\n{len(queue)} trials are missing, about {total} in all.", flush=True)


def _drop_unavailable_stl10(queue: list[MissingTrial]) -> list[MissingTrial]:
    if not named.has_stl10():
        console.note("STL-10 is not in the cache, so its rows are left out; `hpca data stl10` downloads it.")
        return [trial for trial in queue if trial.dataset != "stl10"]
    if not named.has_stl10(unlabelled=True):
        console.note("STL-10's unlabelled images are not in the cache, so the rows that learn from them are left out.")
        return [trial for trial in queue if not _learns_from_unlabelled(trial)]
    return queue


def _run_missing(base: Request, jobs: int, hours: float, data: list[str], seeds: int, results: Path) -> int:
    deadline = time.monotonic() + 3600 * hours
    paths = _parse_data_paths(data)
    if base.launcher == "slurm":
        slurm.parse_options(base.slurm)  # This reports invalid options before anything runs.

    rows = [(dataset, name) for dataset, figures in load_paper_accuracies().items() for name in figures]
    queue = list_missing_trials(rows, find_recorded_seeds(Records(results)), seeds, _guess_device_type(base))
    _print_queue(queue, seeds)
    queue = _drop_unavailable_stl10(queue)
    if not hours:
        return 0
    failures = run_until(base, jobs, queue, paths, results, deadline)
    console.note(f"The records are in {results}. `make results` updates the pages from them.")
    return 1 if failures else 0


@app.command()
def evidence(
    hours: Annotated[float, Option(min=0, max=10_000, help="Start nothing that would end later; 0 only lists.")] = 0,
    data: Annotated[
        list[str] | None, Option(metavar="NAME=PATH", help="Where mnist, cifar10 or stl10 is; repeatable.")
    ] = None,
    seeds: Annotated[int, Option(min=1, max=1000, metavar="N", help="The seeds that a row should have.")] = 10,
    results: Annotated[Path, Option(metavar="DIR", help="The records.")] = Path("results"),
    device: DeviceOption = "auto",
    jobs: Annotated[int, Option(min=1, max=256, metavar="N", help="Trials at once, here or in Slurm's queue.")] = 1,
    launcher: LauncherOption = "local",
    slurm: SlurmOption = None,
) -> None:
    """Run the rows of the paper that the records lack, cheapest first."""
    base = Request("", "paper", backend="builtin", device=device, launcher=launcher, slurm=slurm or [])
    raise typer.Exit(_run_missing(base, jobs, hours, data or [], seeds, results))


if __name__ == "__main__":
    prepare_process()  # The trials' processes inherit it.
    try:
        app(prog_name="python -m tools.evidence")
    except (HpcaError, OSError) as error:
        sys.exit(f"error: {error}")
