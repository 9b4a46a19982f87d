"""The patch machinery, on small repositories made here."""

import shutil
import subprocess

import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.errors import HpcaError
from hpca_mode.upstream.patching import commands
from hpca_mode.upstream.patching.checkout import Upstream, upstreams
from hpca_mode.upstream.patching.patch_file import parse_patch_file as parse
from hpca_mode.upstream.patching.refresh import _locate_original_lines, refresh

THEIRS = {
    "rule.py": b"def first():\r\n    return 1\r\n\r\ndef second():\r\n    return 2\r\n",
    "data.py": b"alpha\nbeta\n",
    "other.py": b"x\n",
}


def git(folder, *arguments):
    return subprocess.run(["git", "-C", folder, *arguments], check=True, capture_output=True, text=True).stdout.strip()


def insert(upstream, path, after, text):
    lines = upstream.working(path).splitlines(keepends=True)
    (upstream.folder / path).write_bytes(b"".join([*lines[:after], text, *lines[after:]]))


def contents(folder):
    return {path.name: path.read_bytes() for path in folder.iterdir() if path.is_file()}


@pytest.fixture
def origin(tmp_path, monkeypatch):
    (tmp_path / "gitconfig").write_text('[user]\nname = t\nemail = t@example.org\n[protocol "file"]\nallow = always\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    git(tmp_path, "init", "origin")
    for name, content in THEIRS.items():
        (tmp_path / "origin" / name).write_bytes(content)
    git(tmp_path / "origin", "add", ".")
    git(tmp_path / "origin", "commit", "-m", "theirs")
    return tmp_path / "origin"


@pytest.fixture
def upstream(origin, tmp_path):
    """Checked out and unpatched, with two patches that share a file."""
    project = tmp_path / "project"
    toy = Upstream(
        "toy", str(origin), git(origin, "rev-parse", "HEAD"), project / "vendor/toy", project / "patches/toy", project
    )
    toy.series_folder.mkdir(parents=True)
    (toy.series_folder / "series").touch()
    commands.checkout(toy)
    insert(toy, "rule.py", 4, b"    ours = 2\r\n")
    insert(toy, "data.py", 0, b"ours = 0\n")
    refresh(toy, "late", "One reason.")
    insert(toy, "rule.py", 1, b"    ours = 1\r\n")
    refresh(toy, "early", "Another reason.")
    commands.revert(toy)
    return toy


def test_apply_twice_and_revert(upstream):
    assert "not applied" in commands.check(upstream)
    assert "2 files" in commands.apply(upstream)
    assert "already" in commands.apply(upstream)
    assert (
        upstream.working("rule.py")
        == b"def first():\r\n    ours = 1\r\n    return 1\r\n\r\ndef second():\r\n    ours = 2\r\n    return 2\r\n"
    )
    assert commands.check(upstream).endswith("are applied")
    commands.revert(upstream)
    assert contents(upstream.folder) == THEIRS


def test_patches_hold_no_upstream_text_and_git_applies_them(upstream):
    for path in sorted(upstream.series_folder.glob("*.patch")):
        assert not any(word in path.read_bytes() for word in (b"first", b"second", b"return", b"alpha"))
        git(upstream.folder, "apply", "--unidiff-zero", "--whitespace=nowarn", path)
    assert commands.check(upstream).endswith("are applied")


def test_diff_shows_context(upstream):
    assert " def first():\n+    ours = 1\n     return 1" in commands.diff(upstream)


@pytest.mark.parametrize("command", [commands.apply, commands.revert, commands.check])
@pytest.mark.parametrize("applied", [False, True])
def test_a_users_edit_is_named_and_never_overwritten(upstream, command, applied):
    if applied:
        commands.apply(upstream)
    insert(upstream, "rule.py", 0, b"mine\r\n")
    before = contents(upstream.folder)
    with pytest.raises(HpcaError, match=r"rule\.py"):
        command(upstream)
    assert contents(upstream.folder) == before


def test_refresh_changes_nothing_without_an_edit_and_gives_an_edit_to_its_patch(upstream):
    commands.apply(upstream)
    before = contents(upstream.series_folder)
    refresh(upstream)
    assert contents(upstream.series_folder) == before
    insert(upstream, "rule.py", 6, b"    more = 3\n")
    refresh(upstream)
    assert b"+    ours = 2\r\n+    more = 3\r\n" in (upstream.series_folder / "0001-late.patch").read_bytes()
    assert commands.check(upstream).endswith("are applied")


@pytest.mark.parametrize("new", [b"    return 3\r\n", b""])
def test_refresh_refuses_a_changed_or_deleted_line(upstream, new):
    commands.apply(upstream)
    before = contents(upstream.series_folder)
    (upstream.folder / "rule.py").write_bytes(upstream.working("rule.py").replace(b"    return 2\r\n", new))
    with pytest.raises(HpcaError, match=r"rule\.py, line 5"):
        refresh(upstream)
    assert contents(upstream.series_folder) == before


def test_refresh_does_not_lose_a_series_that_is_not_applied(upstream):
    insert(upstream, "other.py", 1, b"y\n")
    with pytest.raises(HpcaError, match="patches apply"):
        refresh(upstream)


@given(st.lists(st.tuples(st.sampled_from([b"", b"a", b"b"]), st.booleans()), max_size=30))
def test_any_insertion_is_accepted_however_repetitive(lines):
    original, edited = [text for text, theirs in lines if theirs], [text for text, _ in lines]
    places = _locate_original_lines(original, edited, "file")
    assert places == sorted(set(places)) and [edited[place] for place in places] == original


@pytest.mark.parametrize("path", ["rule.py", "other.py"])
def test_check_names_a_file_that_upstream_changed(upstream, path):
    insert(upstream, path, 0, b"new\n")
    git(upstream.folder, "commit", "-am", "moved on")
    with pytest.raises(HpcaError, match=path):
        commands.check(upstream)
    if path == "other.py":
        assert "apply" in commands.check(upstream, any_commit=True)
    else:
        with pytest.raises(HpcaError, match=path):
            commands.apply(upstream)


def test_a_pin_moves_as_the_docs_say(upstream, origin):
    (origin / "rule.py").write_bytes(b"# new\r\n" + THEIRS["rule.py"])
    git(origin, "commit", "-am", "moved on")
    upstream.pin = git(origin, "rev-parse", "HEAD")
    commands.apply(upstream)
    for step in (["stash"], ["fetch"], ["checkout", upstream.pin], ["stash", "pop"]):
        git(upstream.folder, *step)
    refresh(upstream)
    assert commands.check(upstream).endswith("are applied")
    assert b"ours = 1" in (upstream.series_folder / "0002-early.patch").read_bytes()


@pytest.mark.parametrize(
    ("damage", "cause"),
    [
        (lambda text: text.replace(b" @@\n", b" @@ def second():\n"), "after @@"),
        (lambda text: text.replace(b"\r\n", b"\n"), "line ends"),
        (lambda text: text.replace(b"\n", b"\r\n"), "line ends"),
        (lambda text: text[: text.index(b"index ") + 13] + text[text.index(b"index ") + 46 :], "--full-index"),
        (lambda text: text.replace(b"@@ -4,0 +5,1 @@\n", b"@@ -4,1 +4,2 @@\n def second():\r\n"), "only add lines"),
        (lambda text: text.replace(b"@@ -4,0", b"@@ -2,0"), "edited by hand"),
        (lambda text: text.replace(b"Description: One reason.", b""), "says why"),
    ],
)
def test_check_names_a_damaged_patch(upstream, damage, cause):
    path = upstream.series_folder / "0001-late.patch"
    path.write_bytes(damage(path.read_bytes()))
    with pytest.raises(HpcaError, match=f"0001-late.patch.*{cause}"):
        commands.check(upstream)


def test_check_sees_hunks_that_landed_at_the_end(upstream):
    git(
        upstream.folder, "apply", "--whitespace=nowarn", "--include=rule.py", upstream.series_folder / "0001-late.patch"
    )
    with pytest.raises(HpcaError, match=r"rule\.py"):
        commands.check(upstream)


def test_check_never_passes_a_plain_copy_or_an_absent_upstream(upstream):
    git(upstream.project, "init")
    shutil.rmtree(upstream.folder / ".git")
    copy = Upstream(**{key: value for key, value in vars(upstream).items() if key != "_repo"})
    with pytest.raises(HpcaError, match="plain copy"):
        commands.check(copy)
    shutil.rmtree(upstream.folder)
    with pytest.raises(HpcaError, match="not checked out"):
        commands.check(copy)


def test_autocrlf(upstream):
    git(upstream.folder, "config", "core.autocrlf", "true")
    (upstream.folder / "data.py").unlink()
    git(upstream.folder, "checkout", "data.py")
    assert upstream.working("data.py") == b"alpha\r\nbeta\r\n"
    commands.apply(upstream)
    assert commands.check(upstream).endswith("are applied")
    commands.revert(upstream)
    assert git(upstream.folder, "status", "--porcelain") == ""


def test_as_a_submodule_with_the_projects_own_traps(upstream):
    project = upstream.project
    git(project, "init")
    git(project, "submodule", "add", "--name", "toy", upstream.url, "vendor/toy")
    with pytest.raises(HpcaError, match="update = none"):
        commands.check(upstream)
    git(project, "config", "-f", ".gitmodules", "submodule.toy.update", "none")
    with pytest.raises(HpcaError, match=r"\.gitattributes"):
        commands.check(upstream)
    (project / ".gitattributes").write_text("*.patch -text\n")
    git(project, "add", ".")
    git(project, "commit", "-m", "ours")
    git(project.parent, "clone", "--recurse-submodules", "project", "clone")
    clone = project.with_name("clone")
    cloned = Upstream("toy", upstream.url, upstream.pin, clone / "vendor/toy", clone / "patches/toy", clone)
    assert not cloned.present
    commands.checkout(cloned)
    commands.apply(cloned)
    assert commands.check(cloned).endswith("are applied")


def test_an_unreachable_upstream_is_one_clear_error(upstream, tmp_path):
    lost = Upstream(
        "toy", str(tmp_path / "gone"), upstream.pin, tmp_path / "vendor", upstream.series_folder, upstream.project
    )
    with pytest.raises(HpcaError, match="cannot be fetched"):
        commands.checkout(lost)


def test_our_own_series_are_well_formed():
    for upstream in upstreams():
        commands._check_project_settings(upstream)
        assert upstream.read_series()
        for patch in upstream.read_series():
            assert parse(patch.name, patch.render()) == patch
