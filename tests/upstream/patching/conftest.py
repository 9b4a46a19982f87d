"""A toy upstream with two patch files, made afresh for each test."""

import pytest

from hpca_mode.upstream.patching import commands
from hpca_mode.upstream.patching.checkout import Upstream
from hpca_mode.upstream.patching.refresh import refresh
from tests.helpers.toy_upstream import ORIGINAL_FILES, git, insert_line


@pytest.fixture
def origin(tmp_path, monkeypatch):
    """The folder of the repository that the toy upstream is cloned from."""
    (tmp_path / "gitconfig").write_text('[user]\nname = t\nemail = t@example.org\n[protocol "file"]\nallow = always\n')
    monkeypatch.setenv("GIT_CONFIG_GLOBAL", str(tmp_path / "gitconfig"))
    git(tmp_path, "init", "origin")
    folder = tmp_path / "origin"
    for name, content in ORIGINAL_FILES.items():
        (folder / name).write_bytes(content)
    git(folder, "add", ".")
    git(folder, "commit", "-m", "Add the upstream's files")
    return folder


@pytest.fixture
def upstream(origin, tmp_path):
    """The toy upstream, checked out and unpatched. Both of its patch files add a line to rule.py."""
    project = tmp_path / "project"
    toy = Upstream(
        name="toy",
        url=str(origin),
        pin=git(origin, "rev-parse", "HEAD"),
        folder=project / "vendor/toy",
        series_folder=project / "patches/toy",
        project=project,
    )
    toy.series_folder.mkdir(parents=True)
    (toy.series_folder / "series").touch()
    commands.checkout(toy)
    insert_line(toy, "rule.py", 4, b"    ours = 2\r\n")
    insert_line(toy, "data.py", 0, b"ours = 0\n")
    refresh(toy, new="late", why="One reason.")
    insert_line(toy, "rule.py", 1, b"    ours = 1\r\n")
    refresh(toy, new="early", why="Another reason.")
    commands.revert(toy)
    return toy
