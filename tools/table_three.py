"""The paired comparisons of the paper's table 3, with ours beside them."""

from itertools import product
from pathlib import Path

import yaml

from hpca_mode.config.display import differences
from hpca_mode.report import formatting
from hpca_mode.report.analysis import Result, difference
from hpca_mode.report.statistics import Comparison
from tools.protocol import departed, departures, protocol
from tools.records import Records


def _ours(runs: list[Result], a: str, b: str) -> tuple[Comparison, Result] | None:
    """From two runs that differ in no other keys than the paper's conditions do, whichever folders hold them.

    The pair that is nearest to the paper's protocol comes first, and then the one with the most seeds.
    """
    keys = differences(protocol("cifar10", a), protocol("cifar10", b)).keys()
    found = [
        (change, first)
        for first, second in product(runs, runs)
        if (first.name, second.name) == (a, b)
        and first.settings != second.settings
        and differences(first.settings, second.settings).keys() <= keys
        and (change := difference(first, second))
    ]
    return min(found, key=lambda pair: (len(departed(pair[1])), -pair[0].n), default=None)


def rows(records: Records) -> list[dict[str, str]]:
    runs = records.on("cifar10")
    table = []
    for a, b, diff, (low, high) in yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes()):
        row = {"A − B": f"{a} − {b}", "Paper": formatting.gain(Comparison("paired", 10, diff, (low, high)))}
        row |= {"Ours": "no pair of runs", "n": "", "Changes to the protocol": ""}
        if found := _ours(runs, a, b):
            change, first = found
            row |= {"Ours": formatting.gain(change), "n": str(change.n)}
            row |= {"Changes to the protocol": departures(first) or "none"}
        table.append(row)
    return table
