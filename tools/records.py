"""The run folders in results/, found by their bare names in whichever group holds them."""

import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hpca_mode.report.analysis import Result, Section, analyse
from hpca_mode.runs.folder import RunFolder
from tools.protocol import PRECISIONS, departed, is_papers_row


def precision_of(result: Result) -> str:
    return result.folder.manifest().precision


def _same_run(a: Result, b: Result) -> bool:
    """Whether their trials are seeds of one experiment."""

    def identity(result: Result) -> tuple[str, str, str, str]:
        return result.name, result.condition.dataset, result.backend, precision_of(result)

    return identity(a) == identity(b) and a.version == b.version and a.condition.same_trial(b.condition)


class Records:
    def __init__(self, path: Path) -> None:
        self.path = path
        self.folders = [RunFolder(file.parent) for file in sorted(path.glob("*/*/run.json"))]
        self._sections: dict[RunFolder, list[Section]] = {}

    def folder(self, name: str) -> RunFolder:
        found = [folder for folder in self.folders if folder.path.name == name]
        if len(found) != 1:
            raise LookupError(f"{self.path} should hold one run folder named {name}, and holds {len(found)}")
        return found[0]

    def sections(self, folder: RunFolder) -> list[Section]:
        """The results of one folder alone."""
        if folder not in self._sections:
            self._sections[folder] = analyse([folder])
        return self._sections[folder]

    def section(self, folder: str) -> Section:
        return self.sections(self.folder(folder))[0]

    def result(self, folder: str, condition: str) -> Result:
        return self.section(folder).results[condition]

    def benchmark(self, name: str) -> dict[str, Any]:
        """What `hpca bench --json` printed."""
        return dict(json.loads((self.path / "calibration" / f"{name}.json").read_bytes()))

    @cached_property
    def full_size(self) -> list[Result]:
        """The runs of the `paper` scale's networks that were scored on a test split, in any precision.

        Folders that hold the same run pool their seeds. A seed that two of them hold is taken from the larger run.
        """
        found = [
            result
            for folder in self.folders
            for section in self.sections(folder)
            for result in section.results.values()
            if result.done and section.kind.split == "test" and section.kind.base_scale == "paper"
        ]
        pooled: list[Result] = []
        for result in sorted(found, key=lambda one: -len(one.done)):
            larger = next((one for one in pooled if _same_run(one, result)), None)
            if larger is None:
                pooled.append(replace(result, records={trial.seed: trial for trial in result.done}))
            else:
                for trial in result.done:
                    larger.records.setdefault(trial.seed, trial)
        return pooled

    def on(self, dataset: str, *, any_precision: bool = False) -> list[Result]:
        """The full-size runs on all of a data set. Those in bfloat16 are for a table that says so."""
        runs = [result for result in self.full_size if result.condition.dataset == dataset]
        return [result for result in runs if any_precision or precision_of(result) in PRECISIONS]

    def best(self, dataset: str, name: str) -> Result | None:
        """The run that gives a condition its one figure: the one that is changed least, and then has most seeds."""

        def merit(result: Result) -> tuple[bool, bool, int, int]:
            as_written = result.folder.manifest().scale == "paper"
            return is_papers_row(result), as_written, -len(departed(result)), len(result.done)

        return max((result for result in self.on(dataset) if result.name == name), key=merit, default=None)

    def figure_of(self, dataset: str, name: str) -> Result:
        """The best run, for a page that cannot do without it."""
        result = self.best(dataset, name)
        if result is None:
            raise LookupError(f"{self.path} holds no full-size run of {name} on {dataset}")
        return result
