"""How often the verdict says `learns`, of rules that cannot learn and of one that does."""

from dataclasses import replace
from itertools import combinations
from pathlib import Path
from typing import Any

from hpca_mode.report.analysis import Section, analyse
from hpca_mode.report.verdicts import verdicts
from hpca_mode.runs.execute import execute
from hpca_mode.runs.plan import Request, make_plan

STUDY = Path(__file__).with_name("calibration.yaml")
#: Seeds of each repeated study.
SIZES = 3, 5


def share_called_learns(section: Section, name: str, size: int, blind: bool = True) -> float:
    """Over every study of `size` seeds that can be drawn from the section's, with this rule alone in it.

    Without `blind`, the rule is judged as a builtin one would be, by its matched control alone.
    """
    family = {key: one for key, one in section.results.items() if name in (key, one.condition.reference)}
    called = []
    for seeds in combinations(family[name].accuracies, size):
        results = {key: replace(one, records={n: one.records[n] for n in seeds}) for key, one in family.items()}
        called.append(verdicts(replace(section, results=results), blind)[0].verdict == "learns")
    return sum(called) / len(called)


def error_rates(request: Request) -> dict[str, Any]:
    (section,) = analyse([execute(make_plan(request))[0]])
    rates: dict[str, Any] = {}
    for result in section.rules:
        rates[result.name] = {"seeds": len(result.done)}
        for size in (size for size in SIZES if size <= len(result.done)):
            rates[result.name][f"learns_with_{size}"] = share_called_learns(section, result.name, size)
            rates[result.name][f"by_matched_alone_with_{size}"] = share_called_learns(section, result.name, size, False)
    return rates
