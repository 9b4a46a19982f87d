"""The rows of the paper that the records lack, in the order in which to run them."""

from collections.abc import Iterable
from pathlib import Path
from typing import NamedTuple

from hpca_mode.data import sources
from hpca_mode.runs import cost
from hpca_mode.spec.study_file import load_study

#: Data set → the shape of its images, and how many there are: labelled, unlabelled and for the test.
SIZES = {
    "cifar10": ((3, 32, 32), 50_000, 0, 10_000),
    "mnist": ((1, 28, 28), 60_000, 0, 10_000),
    "stl10": ((3, 96, 96), 5000, 100_000, 8000),
}
_STUDIES = "softhebb", "modular", "local"


class Missing(NamedTuple):
    """Sorts by the seeds that its row has by then, and then by cost."""

    has: int
    seconds: float
    dataset: str
    study: str
    condition: str
    seed: int

    def folder(self, results: Path) -> Path:
        return results / f"paper-{self.dataset}-{self.study}"


def missing(
    rows: Iterable[tuple[str, str]], done: dict[tuple[str, str], set[int]], seeds: int, device: str
) -> list[Missing]:
    """`rows` are pairs of a data set and a condition, and `done` has their seeds at the paper's protocol."""
    studies, found = list(map(load_study, _STUDIES)), []
    for dataset, name in rows:
        study, (shape, train, unlabelled, test) = next(one for one in studies if name in one.entries), SIZES[dataset]
        settings, have = study.resolve(name, sources.NAMED[dataset][1], False), done.get((dataset, name), set())
        side = settings.data.image_size or shape[1]
        seconds = cost.trial_seconds(settings, (shape[0], side, side), train, unlabelled, test, 10, device)
        lacking = [seed for seed in range(seeds) if seed not in have]
        found += [Missing(n, seconds, dataset, study.name, name, seed) for n, seed in enumerate(lacking, len(have))]
    return sorted(found)
