"""Isolation for tests that import modules from temporary folders."""

import sys
from contextlib import contextmanager

from hpca_mode.plugins.fresh_imports import imported_user_modules


@contextmanager
def temporary_imports(monkeypatch):
    """Hide the modules that earlier tests have loaded from their folders, and undo this test's imports afterwards."""

    def forget_modules():
        for name in imported_user_modules():
            if name.partition(".")[0] not in ("tests", "tools", "conftest"):
                del sys.modules[name]

    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    forget_modules()
    yield
    forget_modules()
