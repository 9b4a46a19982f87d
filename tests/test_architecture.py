"""What docs/architecture.md says of the imports is true."""

import ast
import re

import pytest

from hpca_mode.support.files import PACKAGE

PAGE = (PACKAGE.parent / "docs/architecture.md").read_text("utf-8")
CHAIN = re.findall(r"(\w+)/", next(line for line in PAGE.splitlines() if "→" in line))
BESIDE = {"support", "kernels", "migrations", "patching", "errors"}
#: Lists of names that import nothing, and that the settings are checked against.
LISTS = {"rules", "learners", "measures"}


def imported(package):
    """Our modules that the package's files import as they load, each without the `hpca_mode.`."""
    found = set()
    for path in (PACKAGE / package).glob("*.py"):
        for node in ast.parse(path.read_bytes()).body:
            if isinstance(node, ast.ImportFrom) and node.module == "hpca_mode":
                found |= {name.name for name in node.names}
            elif isinstance(node, ast.ImportFrom) and node.module.startswith("hpca_mode."):
                found.add(node.module.removeprefix("hpca_mode."))
    return found


def packages(modules):
    return {module.split(".")[0] for module in modules}


@pytest.mark.parametrize("package", CHAIN)
def test_a_package_imports_only_those_to_its_left(package):
    allowed = {*CHAIN[: CHAIN.index(package) + 1], *BESIDE}
    if CHAIN.index(package) >= CHAIN.index("runs"):
        allowed |= {"model", "api", "contract", "bench", "locality"}
    assert packages(imported(package) - LISTS) <= allowed


def test_the_chain_has_every_package():
    found = {path.parent.name for path in PACKAGE.glob("*/__init__.py")}
    assert found == {*CHAIN, *BESIDE, "bench", "locality"} - {"errors"}


@pytest.mark.parametrize(
    ("package", "allowed"),
    [("rules", {"kernels"}), ("migrations", set()), ("kernels", set()), ("support", {"errors"})],
)
def test_some_import_next_to_nothing(package, allowed):
    assert packages(imported(package)) <= {package, *allowed}


@pytest.mark.parametrize("package", ["training", "measures", "runs", "report"])
def test_a_run_knows_no_particular_learner(package):
    of_any = "base", "batches", "movement", "outline"
    of_layers = "layer_list", "controls"
    of_users_modules = "learner", "adapter", "inspection", "synapse_controls"
    general = {f"learners.{name}" for name in (*of_any, *of_layers, *of_users_modules)}
    assert {module for module in imported(package) if module.startswith("learners.")} <= general
