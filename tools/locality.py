"""The table of docs/locality.md, which is computed from the code and needs no record."""

from dataclasses import asdict
from functools import cache

from hpca_mode.config.builtin_names import END_TO_END, LEARNERS, RULES
from hpca_mode.evaluation.locality.analysis import analyze_locality
from hpca_mode.plugins.registry import Registry
from hpca_mode.report.tables.table import TextRows
from tools.records import Records

_CELLS = {True: "yes", False: "no", None: ""}


@cache
def _describe_method(name: str, is_learner: bool) -> dict[str, str]:
    locality = analyze_locality(name, {}, Registry(), as_learner=is_learner)
    row = {"Method": f"{name} (learner)" if is_learner else name}
    for key, depends in asdict(locality.dependencies).items():
        row[key.replace("_", " ").capitalize()] = _CELLS[depends]
    row["Shares weights"] = "in conv layers" if locality.shares_weights is None else _CELLS[locality.shares_weights]
    return row


def locality_table(records: Records) -> TextRows:
    """Return a row for each builtin rule and learner."""
    rules = [_describe_method(name, is_learner=False) for name in RULES if name not in ("none", *END_TO_END)]
    learners = [_describe_method(name, is_learner=True) for name in (*LEARNERS, *END_TO_END)]
    return rules + learners
