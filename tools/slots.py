"""Fills in the figures and tables of the docs.

A page marks a slot as `<!-- results KIND ARGUMENTS -->…<!-- /results -->`, and whatever lies between the two comments
is replaced.
"""

import re
from collections.abc import Callable

from hpca_mode.report.tables.table import TextRows
from hpca_mode.report.tables.text_formats import render_markdown
from tools import (
    accuracy_and_time,
    figures,
    findings,
    league,
    locality,
    paper_rows,
    pretraining,
    published,
    settings_reference,
    speed,
    tables,
    unfinished,
)
from tools.records import Records

SLOT = re.compile(r"(<!-- results ([^>]*) -->)(.*?)(?=<!-- /results -->)", re.DOTALL)

#: A kind is its function's name. It gets the records and the slot's arguments, and returns text or a table.
_FUNCTIONS: list[Callable[..., str | TextRows]] = [
    accuracy_and_time.seed_times,
    figures.accuracy,
    figures.accuracy_range,
    figures.against_paper,
    figures.change,
    figures.folder_change,
    figures.hardware,
    figures.hours,
    figures.published,
    figures.score,
    figures.score_change,
    figures.weight_change,
    figures.weights,
    findings.by_class,
    findings.costs,
    findings.measured,
    league.league_floor,
    league.league_table,
    locality.locality_table,
    paper_rows.at_the_protocol,
    paper_rows.count,
    paper_rows.not_run,
    pretraining.noise_ceiling,
    pretraining.pretraining_table,
    published.published_learners,
    settings_reference.settings,
    speed.speed,
    speed.speed_up,
    speed.ridge_share,
    speed.gpus,
    tables.against_control,
    tables.error_rates,
    tables.scores,
    tables.sentences,
    tables.verdicts,
    unfinished.unfinished_epochs,
    unfinished.unfinished_score,
]
_KINDS = {function.__name__: function for function in _FUNCTIONS}


def fill(text: str, records: Records) -> str:
    """Return the text of a page with all of its slots filled in."""

    def fill_slot(slot: re.Match[str]) -> str:
        opening, request, _ = slot.groups()
        kind, *arguments = request.split()
        content = _KINDS[kind](records, *arguments)
        if isinstance(content, str):
            return opening + content
        return f"{opening}\n\n{render_markdown(content)}\n"

    return SLOT.sub(fill_slot, text)
