"""The recorded revision follows every file that a trial's numbers may depend on."""

import shutil

import pytest

from hpca_mode.support import revision as module
from hpca_mode.support.files import PACKAGE, ROOT

pytestmark = pytest.mark.medium

uncached = module.revision.__wrapped__


@pytest.fixture
def package(tmp_path, monkeypatch):
    shutil.copytree(ROOT / "patches", tmp_path / "patches")
    copy = shutil.copytree(PACKAGE, tmp_path / "hpca_mode", ignore=shutil.ignore_patterns("__pycache__"))
    monkeypatch.setattr(module, "PACKAGE", copy)
    monkeypatch.setattr(module, "ROOT", tmp_path)
    return copy


def append(path):
    path.parent.mkdir(parents=True, exist_ok=True)
    with path.open("a") as file:
        file.write("edited = True\n")


def test_an_edit_or_a_new_file_changes_it(package):
    edited = "fastpaths/products.py", "support/seeding.py", "support/precision.py", "data/dataset.py", "runs/trial.py"
    others = "data/cifar10-5k.txt", "hooks.py", "../patches/modular/series"
    added = "fastpaths/fast/product.c", "layers/more/new.py", "new.py", "reporting.py", "data/report/new.py"
    seen = [uncached()]
    for name in (*edited, *others, *added):
        append(package / name)
        seen.append(uncached())
        assert seen[-1] not in seen[:-1], name


def test_reports_caches_line_endings_and_the_place_do_not(package):
    for name in ("report/tables.py", "cli/app.py", "rules/__pycache__/oja.pyc", "rules/.oja.py.swp", "rules/oja.py~"):
        append(package / name)
    source = package / "rules/oja.py"
    source.write_bytes(source.read_bytes().replace(b"\n", b"\r\n"))
    found = uncached()
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(module, "PACKAGE", PACKAGE)
        patch.setattr(module, "ROOT", ROOT)
        assert found == uncached()


def test_a_wheel_has_the_checkouts(package, monkeypatch):
    checkout = uncached()
    shutil.copytree(ROOT / "patches", package / "bundled/patches")
    monkeypatch.setattr(module, "ROOT", package / "bundled")
    assert uncached() == checkout
