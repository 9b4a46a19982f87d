"""The format of our patch files."""

import pytest

from hpca_mode.errors import HpcaError
from hpca_mode.upstream.patching import commands
from hpca_mode.upstream.patching.checkout import list_upstreams
from hpca_mode.upstream.patching.patch_file import parse_patch_file
from tests.helpers.toy_upstream import git


@pytest.mark.medium
def test_patch_files_hold_no_upstream_text(upstream):
    text = b"".join(path.read_bytes() for path in upstream.series_folder.glob("*.patch"))
    assert b"ours" in text
    for upstream_word in (b"first", b"second", b"return", b"alpha"):
        assert upstream_word not in text


@pytest.mark.medium
def test_git_can_apply_them(upstream):
    for path in sorted(upstream.series_folder.glob("*.patch")):
        git(upstream.folder, "apply", "--unidiff-zero", "--whitespace=nowarn", path)
    assert commands.check(upstream).endswith("are applied")


def abbreviate_first_hash(text):
    start = text.index(b"index ") + len(b"index ")
    return text[: start + 7] + text[start + 40 :]


@pytest.mark.medium
@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.replace(b" @@\n", b" @@ def second():\n"), "after @@"),
        (lambda text: text.replace(b"\r\n", b"\n"), "line ends"),
        (lambda text: text.replace(b"\n", b"\r\n"), "line ends"),
        (abbreviate_first_hash, "--full-index"),
        (lambda text: text.replace(b"@@ -4,0 +5,1 @@\n", b"@@ -4,1 +4,2 @@\n def second():\r\n"), "only add lines"),
        (lambda text: text.replace(b"@@ -4,0", b"@@ -2,0"), "edited by hand"),
        (lambda text: text.replace(b"Description: One reason.", b""), "says why"),
    ],
)
def test_a_damaged_patch_file_is_named_with_the_cause(upstream, damage, cause):
    path = upstream.series_folder / "0001-late.patch"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(HpcaError, match=f"0001-late.patch.*{cause}"):
        commands.check(upstream)


def test_our_own_patch_files_survive_being_written_and_read_again():
    for upstream in list_upstreams():
        series = upstream.read_series()
        assert series
        for patch_file in series:
            assert parse_patch_file(patch_file.name, patch_file.render()) == patch_file
