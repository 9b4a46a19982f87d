"""The paired comparisons of the paper's table 3, with ours beside them."""

from itertools import product
from pathlib import Path

import yaml

from hpca_mode.report import wording
from hpca_mode.report.analysis import Result, Section, difference
from hpca_mode.report.statistics import Comparison
from hpca_mode.spec.display import differences
from hpca_mode.spec.study_file import load_study

_Run = tuple[Result, Section]


def _ours(runs: list[_Run], a: str, b: str) -> tuple[Comparison, Section] | None:
    """From two runs that differ in just the keys in which the paper's conditions do, whichever folders hold them.

    A pair at the paper's protocol comes first, and then the one with the most seeds.
    """
    study = load_study("local")
    keys = differences(*(study.resolve(name, "cifar10", False) for name in (a, b))).keys()
    found = [
        (change, section)
        for (first, section), (second, _) in product(runs, runs)
        if (first.name, second.name) == (a, b)
        and differences(first.settings, second.settings).keys() == keys
        and (change := difference(first, second))
    ]
    return max(found, key=lambda pair: (pair[1].is_papers_protocol, pair[0].n), default=None)


def rows(runs: list[_Run]) -> list[dict[str, str]]:
    """`runs` are those on all of CIFAR-10."""
    table = []
    for a, b, diff, (low, high) in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()):
        row = {"A − B": f"{a} − {b}", "Paper": wording.gain(Comparison("paired", 10, diff, (low, high)))}
        row |= {"Ours": "no pair of runs", "n": "", "Changes to the protocol": ""}
        if found := _ours(runs, a, b):
            change, section = found
            row |= {"Ours": wording.gain(change), "n": str(change.n)}
            row |= {"Changes to the protocol": section.kind.changes or "none"}
        table.append(row)
    return table
