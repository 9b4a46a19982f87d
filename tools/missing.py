"""Finds the trials of the paper's rows that have no record, in the order in which to run them."""

from collections.abc import Iterable
from dataclasses import replace
from pathlib import Path
from typing import NamedTuple

from hpca_mode.runs.cost import DataSizes, estimate_trial_seconds
from hpca_mode.training.runtime import Runtime
from tools.protocol import find_paper_study, is_papers_row, resolve_protocol
from tools.records import Records

DATA_SIZES = {
    "cifar10": DataSizes((3, 32, 32), labelled=50_000, unlabelled=0, scored=10_000, classes=10),
    "mnist": DataSizes((1, 28, 28), labelled=60_000, unlabelled=0, scored=10_000, classes=10),
    "stl10": DataSizes((3, 96, 96), labelled=5000, unlabelled=100_000, scored=8000, classes=10),
}


class MissingTrial(NamedTuple):
    """A trial to run. Sorting puts every row's first seed before any second seed, and then the cheapest first."""

    #: The number of seeds that its row will have when this trial starts.
    earlier_seeds: int
    seconds: float
    dataset: str
    study: str
    condition: str
    seed: int

    def folder(self, results: Path) -> Path:
        """Return the run folder for its record."""
        return results / "paper" / f"paper-{self.dataset}-{self.study}"


def find_recorded_seeds(records: Records) -> dict[tuple[str, str], set[int]]:
    """Return the seeds that are recorded with the paper's protocol, for each data set and condition."""
    seeds: dict[tuple[str, str], set[int]] = {}
    for result in records.full_size:
        if is_papers_row(result):
            seeds.setdefault((result.condition.dataset, result.name), set()).update(result.accuracies)
    return seeds


def list_missing_trials(
    rows: Iterable[tuple[str, str]], recorded: dict[tuple[str, str], set[int]], seeds: int, device: str
) -> list[MissingTrial]:
    """Return the trials that would give each row, a pair of a data set and a condition, its first `seeds` seeds."""
    trials = []
    for dataset, condition in rows:
        settings = resolve_protocol(dataset, condition)
        sizes = DATA_SIZES[dataset]
        side = settings.data.image_size or sizes.shape[1]
        sizes = replace(sizes, shape=(sizes.shape[0], side, side))
        seconds = estimate_trial_seconds(settings, sizes, Runtime(device=device))

        study = find_paper_study(condition).name
        finished_seeds = recorded.get((dataset, condition), set())
        missing_seeds = [seed for seed in range(seeds) if seed not in finished_seeds]
        for earlier_seeds, seed in enumerate(missing_seeds, start=len(finished_seeds)):
            trials.append(MissingTrial(earlier_seeds, seconds, dataset, study, condition, seed))
    return sorted(trials)
