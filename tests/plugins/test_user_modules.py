"""Which modules count as the user's own."""

from pathlib import Path

import pytest

from hpca_mode.plugins.user_modules import find_source_files
from tests.helpers.samples import written


@pytest.fixture
def folder_on_path(monkeypatch):
    """A folder on `sys.path` with the module `own_helper`, which imports the package `some_library` beside it."""
    written("target/own_helper.py", "import some_library\n")
    written("target/some_library/__init__.py", "")
    monkeypatch.syspath_prepend(Path("target").resolve())


@pytest.mark.usefixtures("folder_on_path")
def test_a_package_from_pip_install_target_is_not_the_users():
    written("target/some_library-1.0.dist-info/METADATA", "Name: some-library\nVersion: 1.0\n")
    written("target/some_library-1.0.dist-info/INSTALLER", "pip\n")
    written("target/some_library-1.0.dist-info/RECORD", "some_library/__init__.py,,\n")
    assert find_source_files(["own_helper"]).keys() == {"own_helper"}


@pytest.mark.usefixtures("folder_on_path")
def test_a_repository_with_an_egg_info_is_the_users():
    written("target/some_library.egg-info/PKG-INFO", "Name: some-library\nVersion: 1.0\n")
    written("target/some_library.egg-info/SOURCES.txt", "some_library/__init__.py\n")
    assert find_source_files(["own_helper"]).keys() == {"own_helper", "some_library"}
