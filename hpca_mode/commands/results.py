"""`hpca report`, `compare` and `status`"""

import shutil
import sys
from dataclasses import asdict
from pathlib import Path

from hpca_mode.commands.output import print_json, print_table
from hpca_mode.report import tables, wording

#: Columns that the closing table needs to show its intervals.
_WIDE = 120


def report(paths: list[Path], out: Path | None) -> None:
    from hpca_mode.report.analysis import analyse, find_folders
    from hpca_mode.report.write import write_report

    sections = analyse(find_folders(paths))
    page = write_report(sections, out or (paths[0] if len(paths) == 1 else paths[0].resolve().parent) / "report")
    for section in sections:
        print(f"\n{section.title}. {wording.caveat(section)}\n")
        rows = [{key: row[key] for key in row if key != "95% interval"} for row in tables.summary_text(section)]
        narrow = sys.stdout.isatty() and shutil.get_terminal_size().columns < _WIDE
        print_table([{key: row[key].split(" [")[0] for key in row} for row in rows] if narrow else rows)
        print(f"\nMean ± SD; differences are paired by seed, with 95% intervals{' in the report' * narrow}.")
        for verdict in wording.verdicts(section):
            print(f"  {verdict.name} {verdict.headline}.")
        for failure in wording.failures(section):
            print(f"  FAILED {failure}")
    print(f"\nReport: {page}")


def compare(path: Path, a: str, b: str, as_json: bool) -> None:
    from hpca_mode.report.compare import compare

    result = compare(path, a, b)
    if as_json:
        return print_json(asdict(result))
    print(
        f"{a} − {b}: {result.diff:+.4g} over {result.n} paired seeds, "
        f"95% interval {wording.interval(result.ci, '+.4g')}"
    )
    figures = {
        "t": result.t,
        "df": result.df,
        "p": result.p,
        "Cohen's dz": result.effect,
        "Wilcoxon p": result.wilcoxon_p,
    }
    print(", ".join(f"{name} = {wording.number(value, '.4g')}" for name, value in figures.items()))


def status(path: Path, as_json: bool) -> None:
    from hpca_mode.runs.folder import RunFolder
    from hpca_mode.runs.status import STATES, status

    found = status(RunFolder(path))
    if as_json:
        return print_json(found)
    seeds: dict[str, dict[str, list[str]]] = {}
    for trial in found["trials"]:
        seeds.setdefault(trial["condition"], {state: [] for state in STATES})[trial["state"]].append(str(trial["seed"]))
    print_table(
        [
            {"Condition": name} | {f"Seeds {state}": " ".join(by[state]) for state in STATES}
            for name, by in seeds.items()
        ]
    )
    print("\n" + ", ".join(f"{found[state]} {state}" for state in STATES))
    for trial in found["trials"]:
        if trial["error"]:
            print(f"  {trial['condition']}, seed {trial['seed']}: {trial['error']}")
