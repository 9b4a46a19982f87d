"""`make evidence`: list the paper's rows that the records lack, and run them."""

import sys
import time
from pathlib import Path
from typing import Annotated

import typer
from typer import Option

from hpca_mode.cli.app import Device, Launcher, Slurm
from hpca_mode.data import sources
from hpca_mode.data.readers import named
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.report.analysis import paper_figures
from hpca_mode.runs.backends import device_for
from hpca_mode.runs.cost import in_words
from hpca_mode.runs.launchers import slurm
from hpca_mode.runs.request import Request, located
from hpca_mode.support import console
from hpca_mode.support.console import print_table
from tools.missing import SIZES, Missing, missing, recorded_seeds
from tools.protocol import protocol
from tools.records import Records
from tools.trials import run_until

#: Seconds a seed, past which ten seeds are out of a laptop's reach.
_TOO_LONG = 4 * 3600

app = typer.Typer(add_completion=False, pretty_exceptions_enable=False, rich_markup_mode=None)


def _learns_from_unlabelled(row: Missing) -> bool:
    return protocol(row.dataset, row.condition).learning_images == "unlabelled"


def _needs(row: Missing) -> str:
    needs = []
    if row.seconds > _TOO_LONG:
        needs.append("a GPU or a cluster")
    if _learns_from_unlabelled(row):
        needs.append("the unlabelled images")
    return "; ".join(needs)


def _paths(assignments: list[str]) -> dict[str, str]:
    paths = {}
    for name, _, path in (assignment.partition("=") for assignment in assignments):
        if name not in SIZES or not path:
            raise HpcaError(f"--data takes NAME=PATH: {unknown('data set', name, SIZES)}")
        if sources.load(located(path)).name != name:
            raise HpcaError(f"{path} is not the whole of {name}, so its runs would not be the paper's rows")
        paths[name] = located(path)
    return paths


def gather(base: Request, jobs: int, hours: float, data: list[str], seeds: int, results: Path) -> int:
    deadline = time.monotonic() + 3600 * hours
    paths = _paths(data)
    if base.launcher == "slurm":
        slurm.parameters(base.slurm)
    # A login node has no GPU to look at, so the Slurm options say whether the tasks will.
    on_gpu = base.device.startswith("cuda") or any(word.startswith(("gpus", "gres")) for word in base.slurm)
    rows = [(dataset, name) for dataset, figures in paper_figures().items() for name in figures]
    queue = missing(rows, recorded_seeds(Records(results)), seeds, "cuda" if on_gpu else device_for(base).type)
    firsts = {(row.dataset, row.condition): row for row in reversed(queue)}
    print_table(
        [
            {
                "Data": row.dataset,
                "Condition": row.condition,
                "Seeds": f"{row.has} of {seeds}",
                "One seed": in_words(row.seconds),
                "Needs": _needs(row),
            }
            for row in sorted(firsts.values())
        ]
    )
    print(f"\n{len(queue)} trials are missing, about {in_words(sum(row.seconds for row in queue))} in all.", flush=True)
    if not named.has_stl10():
        console.note("STL-10 is not at hand, so its rows are left out; `hpca data stl10` downloads it.")
        queue = [row for row in queue if row.dataset != "stl10"]
    elif not named.has_stl10(unlabelled=True):
        console.note("STL-10's unlabelled images are not at hand, so the rows that learn from them are left out.")
        queue = [row for row in queue if not _learns_from_unlabelled(row)]
    if not hours:
        return 0
    failed = run_until(base, jobs, queue, paths, results, deadline)
    console.note(f"The records are in {results}. `make results` brings the pages up to date with them.")
    return int(failed > 0)


@app.command()
def evidence(
    hours: Annotated[float, Option(min=0, max=10_000, help="Start nothing that would end later; 0 only lists.")] = 0,
    data: Annotated[
        list[str] | None, Option(metavar="NAME=PATH", help="Where mnist, cifar10 or stl10 is; repeatable.")
    ] = None,
    seeds: Annotated[int, Option(min=1, max=1000, metavar="N", help="The seeds that a row should have.")] = 10,
    results: Annotated[Path, Option(metavar="DIR", help="The records.")] = Path("results"),
    device: Device = "auto",
    jobs: Annotated[int, Option(min=1, max=256, metavar="N", help="Trials at once, here or in Slurm's queue.")] = 1,
    launcher: Launcher = "local",
    slurm: Slurm = None,
) -> None:
    """Run the rows of the paper that the records lack, cheapest first."""
    base = Request("", "paper", backend="builtin", device=device, launcher=launcher, slurm=slurm or [])
    raise typer.Exit(gather(base, jobs, hours, data or [], seeds, results))


if __name__ == "__main__":
    prepare_process()  # The trials' processes inherit it.
    try:
        app(prog_name="python -m tools.evidence")
    except (HpcaError, OSError) as error:
        sys.exit(f"error: {error}")
