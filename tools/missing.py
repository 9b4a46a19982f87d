"""The rows of the paper that the records lack, in the order in which to run them."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from hpca_mode.runs import cost
from hpca_mode.training.runtime import Runtime
from tools.protocol import is_papers_row, protocol, study_of
from tools.records import Records

#: Data set → the shape of its images, and how many there are: labelled, unlabelled and for the test.
SIZES = {
    "cifar10": ((3, 32, 32), 50_000, 0, 10_000),
    "mnist": ((1, 28, 28), 60_000, 0, 10_000),
    "stl10": ((3, 96, 96), 5000, 100_000, 8000),
}


class Missing(NamedTuple):
    """Sorts by the seeds that its row has by then, and then by cost."""

    has: int
    seconds: float
    dataset: str
    study: str
    condition: str
    seed: int

    def folder(self, results: Path) -> Path:
        return results / "paper" / f"paper-{self.dataset}-{self.study}"


def recorded_seeds(records: Records) -> dict[tuple[str, str], set[int]]:
    """A data set and a condition → the seeds that are recorded at the paper's protocol."""
    seeds: dict[tuple[str, str], set[int]] = {}
    for result in records.full_size:
        if is_papers_row(result):
            seeds.setdefault((result.condition.dataset, result.name), set()).update(result.accuracies)
    return seeds


def missing(
    rows: Iterable[tuple[str, str]], done: dict[tuple[str, str], set[int]], seeds: int, device: str
) -> list[Missing]:
    """`rows` are pairs of a data set and a condition, and `done` has their seeds at the paper's protocol."""
    found = []
    for dataset, name in rows:
        shape, train, unlabelled, test = SIZES[dataset]
        settings = protocol(dataset, name)
        study = study_of(name)
        have = done.get((dataset, name), set())
        side = settings.data.image_size or shape[1]
        seconds = cost.trial_seconds(
            settings, (shape[0], side, side), train, unlabelled, test, 10, Runtime(device=device)
        )
        lacking = [seed for seed in range(seeds) if seed not in have]
        found += [Missing(n, seconds, dataset, study.name, name, seed) for n, seed in enumerate(lacking, len(have))]
    return sorted(found)
