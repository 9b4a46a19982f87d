"""How often the verdict says `learns`, of rules that cannot learn and of one that does."""

from pathlib import Path
from typing import Any

from hpca_mode.report.analysis import analyse
from hpca_mode.report.verdicts import STUDY_SIZES, share_called_learns
from hpca_mode.runs.execute import execute
from hpca_mode.runs.plan import Request, make_plan

STUDY = Path(__file__).with_name("calibration.yaml")


def error_rates(request: Request) -> dict[str, Any]:
    (section,) = analyse([execute(make_plan(request))[0]])
    rates: dict[str, Any] = {}
    for result in section.rules:
        rates[result.name] = {"seeds": len(result.done)}
        for size in (size for size in STUDY_SIZES if size <= len(result.done)):
            rates[result.name][f"learns_with_{size}"] = share_called_learns(section, result.name, size)
            rates[result.name][f"by_matched_alone_with_{size}"] = share_called_learns(section, result.name, size, False)
    return rates
