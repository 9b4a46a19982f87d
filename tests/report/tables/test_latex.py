"""The LaTeX tables."""

from pathlib import Path

import pytest

from hpca_mode.report.number_formats import FormattedNumber
from hpca_mode.report.tables.accuracy import build_summary_table
from hpca_mode.report.tables.latex import render_latex
from hpca_mode.report.tables.table import DisplayColumn, ReportTable
from hpca_mode.report.write import write_report
from tests.helpers.made_up_trials import (
    BUILTIN_RULE,
    HIGH,
    LOW,
    WHITENING_RULE,
    load_section,
    make_conditions,
    make_trials,
    write_folder,
)
from tests.helpers.report_folders import assert_latex_compiles, copy_run_with_awkward_names, needs_latex


@pytest.fixture
def awkward_tables():
    """The text of each LaTeX file of a report whose names mean something in LaTeX."""
    write_report([load_section(copy_run_with_awkward_names())], Path("report"))
    return {path.stem: path.read_text("ascii") for path in Path("report").glob("*.tex")}


def test_numbers_are_aligned_and_have_true_minus_signs():
    rows = [{"value": FormattedNumber("-1.5", sd="0.2")}, {"value": FormattedNumber("0.125")}]
    latex = render_latex(ReportTable.from_rows(rows, [DisplayColumn("Gain (%)", lambda row: row["value"])]))
    assert latex.splitlines() == [
        r"\begin{tabular}{r@{}l}",
        r"\toprule",
        r"\multicolumn{2}{c}{Gain (\%)} \\",
        r"\midrule",
        r"\ensuremath{-}1.5\phantom{00} & ~\ensuremath{\pm} 0.2 \\",
        r"0.125 &  \\",
        r"\bottomrule",
        r"\end{tabular}",
    ]


@pytest.mark.medium
def test_a_control_is_named_after_the_title_of_its_rule(awkward_tables):
    assert r"Krotov \& Hopfield, matched control \ensuremath{-} Krotov \& Hopfield" in awkward_tables["comparisons"]


def test_the_summary_names_each_reference_by_its_title():
    conditions = make_conditions("a", BUILTIN_RULE, title="First")
    conditions |= make_conditions("b", WHITENING_RULE, title="Second", reference="a")
    section = load_section(write_folder("out", conditions, make_trials("a", LOW) + make_trials("b", HIGH)))
    _, _, headings, _, _, second_row, *_ = render_latex(build_summary_table(section)).splitlines()
    assert "& Reference &" in headings
    assert second_row.startswith("Second &")
    assert "& First &" in second_row


@pytest.mark.medium
@needs_latex
def test_every_table_compiles_with_booktabs_alone(awkward_tables):
    assert len(awkward_tables) == 6
    assert_latex_compiles("\n\n".join(awkward_tables.values()))
