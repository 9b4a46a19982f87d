"""The paired comparisons of the paper's table 3, with ours beside them."""

from itertools import product
from pathlib import Path
from typing import NamedTuple

import yaml

from hpca_mode.config.flat_settings import diff_settings
from hpca_mode.report.comparisons import compare_conditions
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.statistics import Comparison
from tools.cells import format_difference
from tools.protocol import format_departures, list_departures, resolve_protocol
from tools.records import Records, describe_rounding


class _Pair(NamedTuple):
    """The runs of A and B, with their paired difference A − B."""

    first: ConditionResult
    second: ConditionResult
    comparison: Comparison

    def format(self) -> str:
        """Return the difference, and say which of the two runs were computed in bfloat16."""
        difference = format_difference(self.comparison)
        first_rounding = describe_rounding(self.first)
        second_rounding = describe_rounding(self.second)
        if first_rounding == second_rounding:
            return difference + first_rounding
        if first_rounding:
            return f"{difference}, only A{first_rounding}"
        return f"{difference}, only B{second_rounding}"


def _find_best_pair(runs: list[ConditionResult], a: str, b: str) -> _Pair | None:
    """Return the best pair of runs of these two conditions, or None if no two runs make a pair.

    Two runs make a pair if they differ only in settings in which the paper's two conditions differ. The best pair is
    the nearest to the paper's protocol, and then the one with the most seeds.
    """
    allowed_keys = diff_settings(resolve_protocol("cifar10", a), resolve_protocol("cifar10", b)).keys()
    pairs = []
    for first, second in product(runs, runs):
        if first.name != a or second.name != b or first.settings == second.settings:
            continue
        comparison = compare_conditions(first, second)
        if comparison and diff_settings(first.settings, second.settings).keys() <= allowed_keys:
            pairs.append(_Pair(first, second, comparison))
    return min(pairs, key=lambda pair: (len(list_departures(pair.first)), -pair.comparison.n), default=None)


def rows(records: Records) -> list[dict[str, str]]:
    """Return a row for each paired comparison of the paper."""
    runs = records.runs_on("cifar10")
    published = yaml.safe_load(Path(__file__).with_suffix(".yaml").read_bytes())
    table = []
    for a, b, mean, (low, high) in published:
        row = {"A − B": f"{a} − {b}", "Paper": format_difference(Comparison("paired", 10, mean, (low, high)))}
        pair = _find_best_pair(runs, a, b)
        if pair is None:
            row |= {"Ours": "no pair of runs", "n": "", "Changes to the protocol": ""}
        else:
            row["Ours"] = pair.format()
            row["n"] = str(pair.comparison.n)
            row["Changes to the protocol"] = format_departures(pair.first) or "none"
        table.append(row)
    return table
