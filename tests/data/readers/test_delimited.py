"""Reading delimited text as spreadsheets save it."""

from pathlib import Path

import pytest

from hpca_mode.data.readers.delimited import TextRow, read_delimited_table
from hpca_mode.errors import HpcaError


def read(content):
    path = Path("table.csv")
    path.write_bytes(content)
    return read_delimited_table(path, required_columns=("name", "score"))


@pytest.mark.parametrize("delimiter", [",", ";", "\t", "|"])
def test_a_byte_order_mark_a_title_blank_rows_and_spaces_are_ignored(delimiter):
    text = '\ufeffResults\r\n"Name", Score\r\n,\r\n a ,1\r\n'.replace(",", delimiter)
    table = read(text.encode())
    assert table.header == ("name", "score")
    assert table.rows == [TextRow(line=4, cells=("a", "1"))]


def test_a_quoted_cell_may_follow_a_space_and_hold_the_delimiter():
    assert read(b'name, score\na, "1,5"\n').rows[0].cells == ("a", "1,5")


def test_bytes_that_are_not_utf8_are_replaced():
    assert read(b"name,score\nb\xe4r,1\n").rows[0].cells == ("b\ufffdr", "1")


@pytest.mark.parametrize("content", [b"", b"name,mark\na,1\n", b'"name,score"\n"a,1"\n'])
def test_a_file_without_the_required_columns_gives_none(content):
    assert read(content) is None


def test_a_row_that_cannot_be_parsed_is_reported_with_its_line():
    with pytest.raises(HpcaError, match=r"table\.csv, line 3"):
        read(b"Results\nname,score\n" + b"a" * 200_000 + b",1\n")
