"""The table of docs/locality.md, which is found anew and needs no record."""

from dataclasses import asdict
from functools import cache

from hpca_mode import learners, rules
from hpca_mode.evaluation.locality.finding import Locality, locality
from hpca_mode.plugins.registry import Registry
from hpca_mode.report.tables import Rows
from tools.records import Records

_CELLS = {True: "yes", False: "no", None: ""}


def _row(name: str, found: Locality) -> dict[str, str]:
    reads = {key.replace("_", " ").capitalize(): _CELLS[value] for key, value in asdict(found.reads).items()}
    sharing = "in conv layers" if found.shares_weights is None else _CELLS[found.shares_weights]
    return {"Method": name, **reads, "Shares weights": sharing}


@cache
def _rows() -> Rows:
    library = Registry()
    rule_names = [name for name in rules.BUILTIN if name not in ("none", learners.BOUND)]
    learner_names = list(learners.BUILTIN)
    return [
        *(_row(name, locality(name, {}, library, as_learner=False)) for name in rule_names),
        *(
            _row(f"{name} (learner)", locality(name, {}, library, as_learner=True))
            for name in (*learner_names, learners.BOUND)
        ),
    ]


def locality_table(records: Records) -> Rows:
    return _rows()
