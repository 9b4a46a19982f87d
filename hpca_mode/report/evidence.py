"""`make results`: results/README.md and the README's headline table, from the run folders in results/."""

import re
import shlex
from pathlib import Path

from hpca_mode.report import tables, wording
from hpca_mode.report.analysis import Result, Section, analyse, find_folders, paper_figures
from hpca_mode.runs.folder import RunFolder
from hpca_mode.support.files import ROOT, write_atomically

_HEADLINE = re.compile(r"(?<=<!-- results -->\n).*(?=<!-- /results -->)", re.DOTALL)
_HEADLINE_DATA = "cifar10", "cifar10-5k", "mnist"
_HEADLINE_ROWS = {
    "softhebb-none": "random filters",
    "softhebb-hpca": "the paper's HPCA",
    "softhebb": "SoftHebb's own rule",
    "hpca-sparse": "sparse HPCA on whitened patches",
    "hpca-wide": "the same, wider, with flips",
}
_INTRODUCTION = """\
# Results

`make results` writes this page from the run folders beside it; a test fails if the two disagree. Accuracy is in
percent, as mean ± SD over seeds 0 to n−1, with 95% t intervals. `hpca report results` draws the plots. Giving a
folder's command again skips the trials that it holds.
"""


def _papers_rows(dataset: str, sections: list[Section]) -> dict[str, tuple[Result, str]]:
    """Each condition's run at the protocol or, failing that, one on all of the data with its changes."""
    found: dict[str, tuple[Result, str]] = {}
    for section in sorted(sections, key=lambda section: not section.is_papers_protocol):
        kind = section.kind
        if (kind.dataset, kind.split, kind.base_scale, kind.precision) == (dataset, "test", "paper", "float32"):
            for name, result in section.results.items():
                if result.done and not result.past_the_paper:
                    found.setdefault(name, (result, "none" if section.is_papers_protocol else kind.changes or "edited"))
    return found


def _beside_the_paper(dataset: str, sections: list[Section]) -> str:
    figures, found, rows = paper_figures()[dataset], _papers_rows(dataset, sections), []
    for name in figures | found:
        result, changes = found.get(name, (None, ""))
        summary, done = (result.summary, result.done) if result else (None, [])
        rows.append(
            {
                "Condition": name,
                "Paper": wording.paper_figure(name, figures.get(name)),
                "Ours": wording.mean_and_sd(summary) if summary else "not run",
                "n": str(summary.n) if summary else "",
                "95% interval": wording.interval(summary.ci) if summary else "",
                "Changes to the protocol": changes,
                "Hardware": "; ".join(sorted({record.environment["hardware"] for record in done})),
            }
        )
    return f"### {dataset}\n\n{tables.as_markdown(rows)}"


def _commands(folder: RunFolder) -> list[str]:
    """One for each number of seeds. A data set that has no public name stands for the file that it came from."""
    manifest, by_count = folder.manifest(), dict[int, list[str]]()
    for name, condition in manifest.conditions.items():
        by_count.setdefault(len(condition.seeds), []).append(name)
    data = manifest.data.name + ".npz" * (manifest.data.name not in (*paper_figures(), "mnist-5k"))
    shared = ["hpca", "run", manifest.study, "--scale", manifest.base_scale, "--data", data]
    shared += ["--backend", manifest.backend, *["--precision", manifest.precision] * (manifest.precision != "float32")]
    shared += [word for key, value in manifest.changes.items() for word in ("--set", f"{key}={value}".replace("'", ""))]
    return [
        shlex.join(
            [*shared, *(f"--only={name}" for name in names), f"--seeds={count}", f"--out=results/{folder.path.name}"]
        )
        for count, names in by_count.items()
    ]


def _section(section: Section) -> str:
    folders = dict.fromkeys(result.folder for result in section.results.values())
    commands = "".join(f"    {command}\n" for folder in folders for command in _commands(folder))
    facts = f"{wording.caveat(section)} Hardware: {'; '.join(section.hardware)}."
    return f"### {section.title}\n\n{facts}\n\n{tables.as_markdown(tables.summary_text(section))}\n{commands}"


def _headline(sections: list[Section]) -> str:
    columns: dict[str, dict[str, str]] = {dataset: {} for dataset in _HEADLINE_DATA}
    for section in sections:
        kind = section.kind
        if kind.dataset in columns and (kind.split, kind.scale, kind.precision) == ("test", "paper", "float32"):
            for name, result in section.results.items():
                if summary := result.summary:
                    columns[kind.dataset][name] = f"{wording.mean_and_sd(summary)} (n = {summary.n})"
    return tables.as_markdown(
        [
            {"Condition": name, "What it is": meaning}
            | {dataset: cells.get(name, "not run") for dataset, cells in columns.items()}
            for name, meaning in _HEADLINE_ROWS.items()
        ]
    )


def pages(root: Path = ROOT) -> dict[Path, str]:
    """What the two files should hold."""
    sections = analyse(find_folders([root / "results"]))
    parts = [
        _INTRODUCTION,
        "## Beside the paper\n",
        *(_beside_the_paper(name, sections) for name in paper_figures()),
    ]
    parts += ["## Every run\n", *map(_section, sections)]
    readme = _HEADLINE.sub(lambda _: _headline(sections), (root / "README.md").read_text("utf-8"))
    return {root / "results" / "README.md": "\n".join(parts), root / "README.md": readme}


if __name__ == "__main__":
    for path, text in pages().items():
        write_atomically(path, text)
