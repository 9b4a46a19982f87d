"""Importing and building the upstreams' code leaves the rest of the process as it was."""

import sys
from types import ModuleType

import pytest
import torch

from hpca_mode.upstream.importing import import_upstream
from tests.helpers.samples import build, tiny

pytestmark = [pytest.mark.usefixtures("vendor"), pytest.mark.parametrize("name", ["softhebb", "modular-bcm"])]


def import_and_build(name):
    import_upstream.cache_clear()
    build("vendor", tiny(name), (3, 12, 12))


def test_a_users_module_of_the_same_name_stays_imported(name, monkeypatch):
    users_module = ModuleType("utils")
    monkeypatch.setitem(sys.modules, "utils", users_module)
    import_and_build(name)
    assert sys.modules["utils"] is users_module


def test_the_upstreams_modules_cannot_be_imported_afterwards(name, monkeypatch):
    module_names = {"model", "models", "wandb"}
    for module_name in module_names:
        monkeypatch.delitem(sys.modules, module_name, raising=False)
    path = list(sys.path)
    import_and_build(name)
    assert module_names.isdisjoint(sys.modules)
    assert sys.path == path


def test_the_global_generator_is_unchanged(name):
    state = torch.get_rng_state()
    import_and_build(name)
    assert torch.equal(torch.get_rng_state(), state)
