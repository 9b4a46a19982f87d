"""`hpca report`, `compare` and `status`"""

import shutil
import sys
import textwrap
from dataclasses import asdict
from pathlib import Path

from hpca_mode.config.evaluations import BY_DEFAULT
from hpca_mode.report import formatting, measure_tables, tables, verdicts
from hpca_mode.report.analysis import Section, analyse, find_folders
from hpca_mode.support.console import print_json, print_table

#: Columns that the tables need to show their intervals.
_WIDE = 120


def print_sentences(sections: list[Section]) -> None:
    """Print each section's heading, and then a paragraph for each rule: its verdict, and what to try next."""
    for section in sections:
        print(f"\nStudy {', '.join(section.studies)} on {formatting.heading(section)}")
        for verdict in verdicts.verdicts(section):
            paragraph = f"{verdict.sentence} {verdict.advice}".strip()
            if sys.stdout.isatty():
                width = min(_WIDE, shutil.get_terminal_size().columns)
                paragraph = textwrap.fill(paragraph, width, subsequent_indent="  ", break_on_hyphens=False)
            print(f"\n{paragraph}")
    sys.stdout.flush()  # A note on standard error must not overtake them.


def _print_tables(section: Section) -> None:
    narrow = sys.stdout.isatty() and shutil.get_terminal_size().columns < _WIDE

    def show(rows: tables.Rows, *without: str, intervals: bool = not narrow) -> None:
        if rows:
            print()
        print_table(
            [
                {k: cell if intervals else cell.split(" [")[0] for k, cell in row.items() if k not in without}
                for row in rows
            ]
        )

    show(tables.summary_text(section), "95% interval", *(["Balanced, by ridge (%)"] if narrow else []))
    intervals = "95% intervals over the seeds are in the report" if narrow else "their 95% intervals cover the seeds"
    print(f"\nMean ± SD. The differences are in the column Accuracy, paired by seed; {intervals}.")
    if majority := formatting.majority(section):
        print(majority)
    for rows in (tables.kernel_text(section), tables.tuning_text(section), tables.evaluation_text(section)):
        show(rows)
    show([row for row in measure_tables.measure_text(section) if row["Evaluation"] != BY_DEFAULT], "Its control's")
    show(measure_tables.order_text(section))
    judged = tables.verdict_text(section)
    left_out = ["Corrected p", "Balanced, by ridge (%)"] if narrow else []
    show(judged, "Accuracy (%)", "Note", *left_out, intervals=True)
    notes = [f"{row['Condition']}: {row['Note']}." for row in judged if row.get("Note")]
    if basis := formatting.basis(verdicts.verdicts(section)):
        notes.insert(0, basis)
    for line in (
        "",
        *notes,
        *formatting.warnings(section),
        *(f"FAILED {failure}" for failure in formatting.failures(section)),
    ):
        print(line)


def report(paths: list[Path], out: Path | None, as_json: bool) -> list[Section]:
    """Write the report's files, print the sentences and the tables or else the JSON, and return the sections."""
    from hpca_mode.report.write import write_report

    sections = analyse(find_folders(paths))
    if as_json:
        print_json(verdicts.as_json(sections))
    page = write_report(sections, out or (paths[0] if len(paths) == 1 else paths[0].resolve().parent) / "report")
    if not as_json:
        print_sentences(sections)
        for section in sections:
            if len(sections) > 1:
                print(f"\n{formatting.heading(section)}")
            _print_tables(section)
        print(f"\nReport: {page}", flush=True)
    return sections


def compare(path: Path, a: str, b: str, as_json: bool) -> None:
    from hpca_mode.report.compare import compare

    result = compare(path, a, b)
    if as_json:
        return print_json(asdict(result))
    print(
        f"{a} − {b}: {result.diff:+.4g} over {result.n} paired seeds, "
        f"95% interval {formatting.interval(result.ci, '+.4g')}"
    )
    figures = {
        "t": result.t,
        "df": result.df,
        "p": result.p,
        "Cohen's dz": result.effect,
        "Wilcoxon p": result.wilcoxon_p,
    }
    print(", ".join(f"{name} = {formatting.number(value, '.4g')}" for name, value in figures.items()))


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
