"""One DataFrame gives both the CSV file and the text of a table."""

import pytest

from hpca_mode.report.number_formats import format_gain
from hpca_mode.report.tables.table import DisplayColumn, ReportTable
from hpca_mode.report.tables.text_formats import render_csv


@pytest.fixture
def table():
    rows = [
        {"name": "a", "gain": 1.5, "_interval": (1, 2), "_displayed": True},
        {"name": "b", "gain": None, "_interval": None, "_displayed": True},
        {"name": "c", "gain": -3.25, "_interval": None, "_displayed": False},
    ]
    columns = [
        DisplayColumn("Name", lambda row: row["name"]),
        DisplayColumn("Gain", lambda row: format_gain(row["gain"], row["_interval"], ".1f")),
        DisplayColumn("Always empty", lambda row: ""),
    ]
    return ReportTable.from_rows(rows, columns)


def test_the_csv_has_every_row_but_no_private_column(table):
    assert render_csv(table.csv_frame) == "name,gain\na,1.5\nb,\nc,-3.25\n"


def test_the_text_has_the_displayed_rows_but_no_empty_column(table):
    assert table.to_text() == [{"Name": "a", "Gain": "+1.5 [+1.0, +2.0]"}, {"Name": "b", "Gain": ""}]


def test_the_text_can_leave_out_the_intervals(table):
    assert table.to_text(with_intervals=False)[0]["Gain"] == "+1.5"
