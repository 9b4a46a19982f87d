"""A page asks for a figure or a table by `<!-- results KIND ARGUMENTS -->…<!-- /results -->`."""

import re
from collections.abc import Callable

from hpca_mode.report.tables import Rows, as_markdown
from tools import figures, findings, league, locality, paper_rows, published, speed, tables
from tools.records import Records

SLOT = re.compile(r"(<!-- results ([^>]*) -->)(.*?)(?=<!-- /results -->)", re.DOTALL)

#: A kind is its function's name. It gets the records and the slot's arguments, and gives text or a table.
_FUNCTIONS: list[Callable[..., str | Rows]] = [
    figures.accuracy,
    figures.against_paper,
    figures.change,
    figures.hardware,
    figures.hours,
    figures.published,
    figures.score,
    figures.score_change,
    figures.seconds,
    figures.times,
    figures.training_accuracy,
    figures.weight_change,
    figures.weights,
    figures.whole_seed,
    findings.by_class,
    findings.costs,
    findings.measured,
    league.league_floor,
    league.league_table,
    locality.locality_table,
    paper_rows.at_the_protocol,
    paper_rows.count,
    paper_rows.not_run,
    published.published_learners,
    speed.speed,
    speed.against_release,
    speed.ridge_share,
    speed.gpus,
    tables.against_control,
    tables.error_rates,
    tables.scores,
    tables.verdicts,
]
_KINDS = {function.__name__: function for function in _FUNCTIONS}


def fill(text: str, records: Records) -> str:
    def filled(slot: re.Match[str]) -> str:
        opening, request, _ = slot.groups()
        kind, *arguments = request.split()
        content = _KINDS[kind](records, *arguments)
        if isinstance(content, str):
            return opening + content
        return f"{opening}\n\n{as_markdown(content)}\n"

    return SLOT.sub(filled, text)
