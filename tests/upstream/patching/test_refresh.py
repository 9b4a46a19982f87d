"""The command `hpca patches refresh`."""

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.errors import HpcaError
from hpca_mode.upstream.patching import commands
from hpca_mode.upstream.patching.refresh import _locate_original_lines, refresh
from tests.helpers.toy_upstream import ORIGINAL_FILES, git, insert_line, read_files


@pytest.mark.medium
def test_it_changes_nothing_without_an_edit(upstream):
    commands.apply(upstream)
    before = read_files(upstream.series_folder)
    refresh(upstream)
    assert read_files(upstream.series_folder) == before


@pytest.mark.medium
def test_a_new_line_joins_the_patch_file_that_it_touches(upstream):
    commands.apply(upstream)
    insert_line(upstream, "rule.py", 6, b"    more = 3\n")
    refresh(upstream)
    assert b"+    ours = 2\r\n+    more = 3\r\n" in (upstream.series_folder / "0001-late.patch").read_bytes()
    assert commands.check(upstream).endswith("are applied")


@pytest.mark.medium
@pytest.mark.parametrize("replacement", [b"    return 3\r\n", b""])
def test_it_refuses_a_changed_or_deleted_line(upstream, replacement):
    commands.apply(upstream)
    before = read_files(upstream.series_folder)
    path = upstream.folder / "rule.py"
    path.write_bytes(path.read_bytes().replace(b"    return 2\r\n", replacement))
    with pytest.raises(HpcaError, match=r"rule\.py, line 5"):
        refresh(upstream)
    assert read_files(upstream.series_folder) == before


@pytest.mark.medium
def test_it_does_not_lose_a_series_that_is_not_applied(upstream):
    insert_line(upstream, "other.py", 1, b"y\n")
    with pytest.raises(HpcaError, match="patches apply"):
        refresh(upstream)


@given(st.lists(st.tuples(st.sampled_from([b"", b"a", b"b"]), st.booleans()), max_size=30))
def test_any_insertion_is_accepted_however_repetitive_the_lines_are(lines):
    edited = [text for text, _ in lines]
    original = [text for text, is_original in lines if is_original]
    positions = _locate_original_lines(original, edited, "file")
    assert positions == sorted(set(positions))
    assert [edited[position] for position in positions] == original


@pytest.mark.medium
def test_a_pin_moves_as_the_docs_say(upstream, origin):
    (origin / "rule.py").write_bytes(b"# new\r\n" + ORIGINAL_FILES["rule.py"])
    git(origin, "commit", "-am", "Move on")
    upstream.pin = git(origin, "rev-parse", "HEAD")
    commands.apply(upstream)
    git(upstream.folder, "stash")
    git(upstream.folder, "fetch")
    git(upstream.folder, "checkout", upstream.pin)
    git(upstream.folder, "stash", "pop")

    refresh(upstream)

    assert commands.check(upstream).endswith("are applied")
    assert b"ours = 1" in (upstream.series_folder / "0002-early.patch").read_bytes()
