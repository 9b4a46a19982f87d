"""Fixtures for tests that load a user's code from temporary folders."""

import pytest

from tests.helpers.imports import temporary_imports


@pytest.fixture(autouse=True)
def _temporary_imports(monkeypatch):
    with temporary_imports(monkeypatch):
        yield
