"""Finds the run folders in results/ by their names, and the best run of each condition."""

import json
from dataclasses import replace
from functools import cached_property
from pathlib import Path
from typing import Any

from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.loading import load_sections
from hpca_mode.report.section import ReportSection
from hpca_mode.runs.folder import RunFolder
from tools.protocol import FULL_PRECISIONS, is_papers_row, is_precise_enough, list_departures


def get_precision(result: ConditionResult) -> str:
    """Return the precision in which a result was computed."""
    return result.folder.read_spec().precision


def describe_rounding(result: ConditionResult) -> str:
    """Return the words that follow a figure that was computed in bfloat16, and nothing for any other."""
    precision = get_precision(result)
    return "" if precision in FULL_PRECISIONS else f" in {precision}"


def get_title(result: ConditionResult) -> str:
    """Return the condition's title if its study gives one, and otherwise its name."""
    return result.condition.title or result.name


def _is_same_experiment(a: ConditionResult, b: ConditionResult) -> bool:
    return (
        a.name == b.name
        and a.condition.dataset == b.condition.dataset
        and a.backend == b.backend
        and get_precision(a) == get_precision(b)
        and a.version == b.version
        and a.condition.is_same_trial(b.condition)
    )


class Records:
    """The run folders below `path`, each of which lies in the folder of a group."""

    def __init__(self, path: Path) -> None:
        self.path = path
        self.folders = [RunFolder(file.parent) for file in sorted(path.glob("*/*/run.json"))]
        self._sections: dict[RunFolder, list[ReportSection]] = {}

    def folder(self, name: str) -> RunFolder:
        """Return the run folder of this name, in whichever group holds it."""
        matches = [folder for folder in self.folders if folder.path.name == name]
        if len(matches) != 1:
            raise LookupError(f"{self.path} should hold one run folder named {name}, and holds {len(matches)}")
        return matches[0]

    def sections(self, folder: RunFolder) -> list[ReportSection]:
        """Return the sections of a report on this folder alone."""
        if folder not in self._sections:
            self._sections[folder] = load_sections([folder])
        return self._sections[folder]

    def section(self, folder: str) -> ReportSection:
        """Return the first section of the folder of this name."""
        return self.sections(self.folder(folder))[0]

    def result(self, folder: str, condition: str) -> ConditionResult:
        """Return a condition's trials in the folder of this name."""
        return self.section(folder).results[condition]

    def benchmark(self, name: str) -> dict[str, Any]:
        """Return the stored JSON output of a benchmark."""
        return dict(json.loads((self.path / "calibration" / f"{name}.json").read_bytes()))

    @cached_property
    def full_size(self) -> list[ConditionResult]:
        """The runs of full-size networks that were scored on a test split, in any precision.

        Folders that hold the same experiment pool their seeds. A seed that two of them hold comes from the larger run.
        """
        results = []
        for folder in self.folders:
            for section in self.sections(folder):
                if section.key.split == "test" and section.key.base_scale == "paper":
                    results += [result for result in section.results.values() if result.finished_trials]

        pooled: list[ConditionResult] = []
        for result in sorted(results, key=lambda result: -len(result.finished_trials)):
            larger = next((other for other in pooled if _is_same_experiment(other, result)), None)
            if larger is None:
                pooled.append(replace(result, records={trial.seed: trial for trial in result.finished_trials}))
            else:
                for trial in result.finished_trials:
                    larger.records.setdefault(trial.seed, trial)
        return pooled

    def runs_on(self, dataset: str, *, any_precision: bool = False) -> list[ConditionResult]:
        """Return the full-size runs on a whole data set. Those that fail `is_precise_enough` need `any_precision`."""
        runs = [result for result in self.full_size if result.condition.dataset == dataset]
        return [result for result in runs if any_precision or is_precise_enough(result)]

    def find_best(self, dataset: str, name: str) -> ConditionResult | None:
        """Return the run that gives a condition its figure: the least changed, and then the one with most seeds."""

        def rank(result: ConditionResult) -> tuple[bool, bool, int, int]:
            is_unchanged = result.folder.read_spec().scale == "paper"
            return is_papers_row(result), is_unchanged, -len(list_departures(result)), len(result.finished_trials)

        runs = [result for result in self.runs_on(dataset) if result.name == name]
        return max(runs, key=rank, default=None)

    def get_best(self, dataset: str, name: str) -> ConditionResult:
        """Return the same run, or raise LookupError if there is none."""
        result = self.find_best(dataset, name)
        if result is None:
            raise LookupError(f"{self.path} holds no full-size run of {name} on {dataset}")
        return result
