"""The pages of results/ itself: an overview, a page for each group with the commands, and a table of every trial."""

import shlex

import pandas as pd

from hpca_mode.config.study_file import bundled_studies
from hpca_mode.data.sources import NAMED_DATASETS
from hpca_mode.report.notices import list_warnings
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables.accuracy import build_summary_table
from hpca_mode.report.tables.evaluations import build_evaluation_table
from hpca_mode.report.tables.table import TextRows
from hpca_mode.report.tables.text_formats import render_csv, render_markdown
from hpca_mode.report.tables.training import build_tuning_table
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.tables import trial_rows
from tools import paper_rows, table_three
from tools.protocol import format_departures
from tools.records import Records
from tools.tables import list_changes

#: The folders of results/ that hold run folders.
GROUPS = {
    "paper": "The paper's rows, their controls, and the runs behind its figures.",
    "beyond": "Conditions that the paper does not have.",
    "league": "Reduced runs that set methods side by side: the league, measures, pre-training and published learners.",
    "calibration": "Measurements of the tool itself: its default runs, verdicts, whitening, precision and speed.",
}
#: A folder's line names its conditions if it has no more than this.
_MAX_NAMED = 3
#: A longer table is left to `hpca report`.
_MAX_EVALUATIONS = 60

_OVERVIEW = """\
# All records

These are the records behind the figures in the docs. `make results` writes this page from them, and a test fails if the
two disagree. Accuracy is in percent, as mean ± SD over the seeds, and intervals are 95% t intervals.
[all.csv](all.csv) has every trial, and `hpca report results` draws the plots.

## The paper's rows

{count}
[docs/paper.md](../docs/paper.md#when-a-row-counts-as-reproduced) says when a row counts as reproduced, and why
some runs are reduced.

{rows}
## The paired rows of table 3

These are differences in points on CIFAR-10, paired by seed. Two runs make a pair if they differ in the settings in
which the paper's two conditions differ, and in no other. The changes are those of A's run, and a changed pair does
not test the paper's figure.

{pairs}
## The folders

Each link leads to a folder's accuracies, command, seeds and hardware. The folder `studies/` has the
study files of the searches that chose our own settings, and [one page](test-scores-seen.md) lists
the choices made after a test score was seen.
"""
_GROUP = """\
# Records: {group}

{meaning} `make results` writes this page.

Giving a folder's command again skips the trials that it holds, and keeps the settings in its `run.json`.
To repeat a run, give another `--out`, and `--set` for any change to the paper's protocol that its table lists.
"""


def _commands(folder: RunFolder) -> list[str]:
    """Return the commands that made a folder, one for each number of seeds."""
    run_spec = folder.read_spec()
    is_bundled = run_spec.study in bundled_studies()
    study = run_spec.study if is_bundled else f"results/studies/{run_spec.study}.yaml"
    data = run_spec.data.name if run_spec.data.name in NAMED_DATASETS else f"{run_spec.data.name}.npz"
    words = ["hpca", "run", study, f"--scale={run_spec.base_scale}", f"--data={data}", f"--backend={run_spec.backend}"]
    if run_spec.precision != "float32":
        words.append(f"--precision={run_spec.precision}")
    if is_bundled:  # The changes of any other study are in its file.
        words += [f"--set={change}" for change in list_changes(folder)]
    by_seeds: dict[int, list[str]] = {}
    for name, condition in run_spec.conditions.items():
        by_seeds.setdefault(max(condition.seeds) + 1, []).append(f"--only={name}")
    out = f"--out=results/{folder.path.parent.name}/{folder.path.name}"
    return [shlex.join([*words, *only, f"--seeds={seeds}", out]) for seeds, only in by_seeds.items()]


def _note_missing_seeds(folder: RunFolder) -> list[str]:
    """Return a note if the folder lacks the first seeds, as one that adds seeds to another does."""
    first = min(min(condition.seeds) for condition in folder.read_spec().conditions.values())
    return [f"Its trials begin at seed {first}, and the commands would also run the earlier seeds."] if first else []


def _accuracies(section: ReportSection) -> TextRows:
    rows = build_summary_table(section).to_text()
    changes = [format_departures(result) for result in section.results.values()]
    if not any(changes):
        return rows
    return [row | {"Changes to the protocol": change} for row, change in zip(rows, changes, strict=True)]


def _folder_section(records: Records, folder: RunFolder) -> str:
    parts = [f"## {folder.path.name}\n"]
    for section in records.sections(folder):
        facts = [f"{section.title}. Hardware: {'; '.join(section.hardware)}.", *list_warnings(section)]
        parts.append(" ".join(facts + _note_missing_seeds(folder)) + "\n")
        shown = [_accuracies(section), build_tuning_table(section).to_text()]
        evaluations = build_evaluation_table(section).to_text()
        if len(evaluations) <= _MAX_EVALUATIONS:
            shown.append(evaluations)
        parts += [render_markdown(rows) for rows in shown if rows]
    parts.append("\n".join(["```sh", *_commands(folder), "```\n"]))
    return "\n".join(parts)


def _list_folders(records: Records, group: str) -> list[RunFolder]:
    return [folder for folder in records.folders if folder.path.parent.name == group]


def group_page(records: Records, group: str) -> str:
    """Return the page of a group, with each of its folders' results and commands."""
    opening = _GROUP.format(group=group, meaning=GROUPS[group])
    return "\n".join([opening, *(_folder_section(records, folder) for folder in _list_folders(records, group))])


def _describe_folder(records: Records, folder: RunFolder) -> str:
    run_spec = folder.read_spec()
    results = [result for section in records.sections(folder) for result in section.results.values()]
    rules = [f"`{result.name}`" for result in results if not result.settings.is_control]
    what = ", ".join(rules) if 0 < len(rules) <= _MAX_NAMED else f"{len(run_spec.conditions)} conditions"
    datasets = sorted({result.condition.dataset for result in results})
    facts = [f"{what} on {' and '.join(datasets)}"]
    if run_spec.scale == "quick":
        facts.append("reduced")
    elif run_spec.scale == "custom" or any(map(format_departures, results)):
        facts.append("with changed settings")
    if run_spec.backend == "vendor":
        facts.append("on the patched upstream")
    if run_spec.precision != "float32":
        facts.append(f"in {run_spec.precision}")
    name = folder.path.name
    return f"- [{name}]({folder.path.parent.name}/README.md#{name}): {', '.join(facts)}\n"


def overview(records: Records) -> str:
    """Return results/README.md."""
    parts = [
        _OVERVIEW.format(
            count=paper_rows.count(records),
            rows=render_markdown(paper_rows.every_row(records)),
            pairs=render_markdown(table_three.rows(records)),
        )
    ]
    for group, meaning in GROUPS.items():
        lines = [_describe_folder(records, folder) for folder in _list_folders(records, group)]
        for path in sorted((records.path / group).glob("*.json")):
            lines.append(f"- [{path.name}]({group}/{path.name}): a benchmark's output, with its hardware\n")
        parts += [f"**[{group}/]({group}/README.md).** {meaning}\n", "".join(lines)]
    return "\n".join(parts)


def every_trial(records: Records) -> str:
    """Return results/all.csv, which has a row for every trial."""
    rows = []
    for folder in records.folders:
        trials = folder.read_records()
        header, *lines = trial_rows(folder.read_spec(), trials)
        changes = ", ".join(sorted(list_changes(folder)))
        for trial, line in zip(trials, lines, strict=True):
            facts = {"folder": folder.path.name, "changes": changes, "hardware": trial.environment["hardware"]}
            rows.append(facts | dict(zip(header, line, strict=True)))
    return render_csv(pd.DataFrame(rows)).replace(" 1 threads", " 1 thread")  # As formats 1 and 2 wrote it.
