"""The commands `hpca patches checkout`, `apply`, `revert`, `check` and `diff`."""

import shutil
from dataclasses import replace

import pytest

from hpca_mode.errors import HpcaError
from hpca_mode.upstream.patching import commands
from hpca_mode.upstream.patching.checkout import list_upstreams
from tests.helpers.toy_upstream import ORIGINAL_FILES, git, insert_line, read_files

PATCHED_RULE = b"def first():\r\n    ours = 1\r\n    return 1\r\n\r\ndef second():\r\n    ours = 2\r\n    return 2\r\n"


@pytest.mark.medium
def test_apply_adds_the_lines_of_every_patch_file(upstream):
    assert "2 files" in commands.apply(upstream)
    assert upstream.read_working_file("rule.py") == PATCHED_RULE


@pytest.mark.medium
def test_a_second_apply_changes_nothing(upstream):
    commands.apply(upstream)
    assert "already" in commands.apply(upstream)
    assert upstream.read_working_file("rule.py") == PATCHED_RULE


@pytest.mark.medium
def test_revert_restores_the_upstreams_files(upstream):
    commands.apply(upstream)
    commands.revert(upstream)
    assert read_files(upstream.folder) == ORIGINAL_FILES


@pytest.mark.medium
def test_check_says_whether_the_series_is_applied(upstream):
    assert "not applied" in commands.check(upstream)
    commands.apply(upstream)
    assert commands.check(upstream).endswith("are applied")


@pytest.mark.medium
def test_diff_shows_context(upstream):
    assert " def first():\n+    ours = 1\n     return 1" in commands.diff(upstream)


@pytest.mark.medium
@pytest.mark.parametrize("command", [commands.apply, commands.revert, commands.check])
@pytest.mark.parametrize("is_applied", [False, True])
def test_a_users_edit_is_named_and_never_overwritten(upstream, command, is_applied):
    if is_applied:
        commands.apply(upstream)
    insert_line(upstream, "rule.py", 0, b"mine\r\n")
    before = read_files(upstream.folder)
    with pytest.raises(HpcaError, match=r"rule\.py"):
        command(upstream)
    assert read_files(upstream.folder) == before


def commit_a_change(upstream, path):
    insert_line(upstream, path, 0, b"new\n")
    git(upstream.folder, "commit", "-am", "Move on")


@pytest.mark.medium
@pytest.mark.parametrize("command", [commands.check, commands.apply])
def test_a_later_commit_to_a_patched_file_is_named(upstream, command):
    commit_a_change(upstream, "rule.py")
    with pytest.raises(HpcaError, match=r"rule\.py"):
        command(upstream)


@pytest.mark.medium
def test_a_later_commit_to_another_file_passes_only_with_any_commit(upstream):
    commit_a_change(upstream, "other.py")
    with pytest.raises(HpcaError, match=r"other\.py"):
        commands.check(upstream)
    assert "apply" in commands.check(upstream, any_commit=True)


@pytest.mark.medium
def test_check_notices_lines_that_git_put_in_the_wrong_place(upstream):
    """Without `--unidiff-zero`, git appends a hunk that has no context to the end of the file."""
    patch_file = upstream.series_folder / "0001-late.patch"
    git(upstream.folder, "apply", "--whitespace=nowarn", "--include=rule.py", patch_file)
    with pytest.raises(HpcaError, match=r"rule\.py"):
        commands.check(upstream)


@pytest.mark.medium
def test_check_refuses_a_plain_copy_inside_our_own_repository(upstream):
    git(upstream.project, "init")
    shutil.rmtree(upstream.folder / ".git")
    with pytest.raises(HpcaError, match="plain copy"):
        commands.check(replace(upstream))  # A new object has not yet opened the repository.


@pytest.mark.medium
def test_a_damaged_checkout_is_not_mistaken_for_the_repository_around_it(upstream):
    git(upstream.project, "init")
    git(upstream.project, "commit", "--allow-empty", "-m", "Start the project")
    (upstream.folder / ".git/HEAD").unlink()
    with pytest.raises(HpcaError, match="git fails in"):
        commands.checkout(replace(upstream))


@pytest.mark.medium
def test_check_refuses_a_missing_checkout(upstream):
    shutil.rmtree(upstream.folder)
    with pytest.raises(HpcaError, match="not checked out"):
        commands.check(replace(upstream))


@pytest.mark.medium
def test_the_commands_work_with_gits_autocrlf(upstream):
    git(upstream.folder, "config", "core.autocrlf", "true")
    (upstream.folder / "data.py").unlink()
    git(upstream.folder, "checkout", "data.py")
    assert upstream.read_working_file("data.py") == b"alpha\r\nbeta\r\n"
    commands.apply(upstream)
    assert commands.check(upstream).endswith("are applied")
    commands.revert(upstream)
    assert git(upstream.folder, "status", "--porcelain") == ""


def add_as_submodule(upstream):
    git(upstream.project, "init")
    git(upstream.project, "submodule", "add", "--name", "toy", upstream.url, "vendor/toy")


def turn_off_submodule_updates(upstream):
    git(upstream.project, "config", "-f", ".gitmodules", "submodule.toy.update", "none")


@pytest.mark.medium
def test_check_needs_the_submodule_not_to_update_by_default(upstream):
    add_as_submodule(upstream)
    with pytest.raises(HpcaError, match="update = none"):
        commands.check(upstream)


@pytest.mark.medium
def test_check_needs_git_to_leave_the_patch_files_line_ends_alone(upstream):
    add_as_submodule(upstream)
    turn_off_submodule_updates(upstream)
    with pytest.raises(HpcaError, match=r"\.gitattributes"):
        commands.check(upstream)


@pytest.mark.medium
def test_checkout_gets_the_submodule_in_a_clone_of_the_project(upstream):
    add_as_submodule(upstream)
    turn_off_submodule_updates(upstream)
    project = upstream.project
    (project / ".gitattributes").write_text("*.patch -text\n")
    git(project, "add", ".")
    git(project, "commit", "-m", "Add the toy upstream")
    git(project.parent, "clone", "--recurse-submodules", "project", "clone")
    clone = project.with_name("clone")
    cloned = replace(upstream, folder=clone / "vendor/toy", series_folder=clone / "patches/toy", project=clone)
    assert not cloned.is_checked_out

    commands.checkout(cloned)
    commands.apply(cloned)

    assert commands.check(cloned).endswith("are applied")


@pytest.mark.medium
def test_checkout_reports_an_unreachable_upstream(upstream, tmp_path):
    unreachable = replace(upstream, url=str(tmp_path / "gone"), folder=tmp_path / "vendor")
    with pytest.raises(HpcaError, match="cannot be fetched"):
        commands.checkout(unreachable)


def test_our_own_repository_is_set_up_for_its_upstreams():
    for upstream in list_upstreams():
        commands._check_project_settings(upstream)


@pytest.mark.medium
def test_the_real_series_pass_the_check(vendor):
    for upstream in vendor.values():
        assert commands.check(upstream).endswith("are applied")
