"""The output of `hpca status`. It imports neither torch nor the report, so that it answers at once."""

from pathlib import Path

from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.status import STATES, read_status
from hpca_mode.support.console import print_json, print_table


def status(path: Path, as_json: bool) -> None:
    """Print which trials of a run folder are done, running, failed and waiting."""
    run_status = read_status(RunFolder(path))
    if as_json:
        print_json(run_status)
        return

    trials = run_status["trials"]
    rows = []
    for name in dict.fromkeys(trial["condition"] for trial in trials):
        row = {"Condition": name}
        for state in STATES:
            seeds = [trial["seed"] for trial in trials if trial["condition"] == name and trial["state"] == state]
            row[f"Seeds {state}"] = " ".join(map(str, seeds))
        rows.append(row)
    print_table(rows)

    print("\n" + ", ".join(f"{run_status[state]} {state}" for state in STATES))
    for trial in trials:
        if trial["error"]:
            print(f"  {trial['condition']}, seed {trial['seed']}: {trial['error']}")
