"""The fixtures that all tests share."""

import json
import shutil
import sys
from typing import NamedTuple

import pytest
import torch
from hypothesis import HealthCheck, settings

from hpca_mode.cli import app
from hpca_mode.training.trainer import Trainer
from hpca_mode.upstream.patching import commands
from hpca_mode.upstream.patching.checkout import list_upstreams
from tests.helpers.samples import TINY, save_npz

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    """Give each test an empty working folder and an empty cache."""
    monkeypatch.setenv("HPCA_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)


@pytest.fixture(autouse=True)
def _no_plots(request, monkeypatch):
    """Drawing takes longer than a tiny run, so only the tests marked `plots` do it."""
    if not request.node.get_closest_marker("plots"):
        monkeypatch.setattr("hpca_mode.report.plots.draw", lambda section: [])
        monkeypatch.setattr("hpca_mode.learners.visualization._ASCENT_STEPS", 1)


def pytest_sessionstart():
    torch.set_num_threads(1)  # Tensors this small only keep a second thread spinning.


class Outcome(NamedTuple):
    """The exit status and the output of one command."""

    status: int
    out: str
    err: str

    def json(self):
        """Check that the command succeeded, and return its output as strict JSON."""
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def refusal(self):
        """Check that the command failed with an error message, and return that line."""
        assert self.status == 1, self
        assert self.err.splitlines()[-1].startswith("error: "), self.err
        return self.err.splitlines()[-1]


@pytest.fixture
def hpca(capsys, monkeypatch):
    """A function that runs the real command in this process, and returns its `Outcome`."""

    def run(*arguments):
        monkeypatch.setattr(sys, "argv", ["hpca", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            app.main()
        out, err = capsys.readouterr()
        code = stop.value.code
        if isinstance(code, str):  # Python would print the message, and exit with 1.
            return Outcome(1, out, f"{err}{code}\n")
        return Outcome(code or 0, out, err)

    return run


@pytest.fixture
def npz(tmp_path):
    return save_npz(tmp_path / "stripes.npz")


@pytest.fixture
def tiny_run(hpca, npz):
    """A function that runs a study into ./out, with trials of a fraction of a second. Its flags override that."""

    def run(study, *flags, tiny="conv"):
        flags = [str(flag) for flag in flags]
        defaults = ["--data", npz, "--out", "out", "--seeds=1", "--backend=builtin", "--device=cpu"]
        for key, value in TINY[tiny].items():
            if not any(f"{key}=" in flag for flag in flags):
                defaults.append(f"--set={key}={value}")
        return hpca("run", study, *defaults, *flags)

    return run


@pytest.fixture(scope="session")
def vendor():
    """The real upstreams, patched."""
    upstreams = {upstream.name: upstream for upstream in list_upstreams()}
    if not shutil.which("git") or not all(upstream.is_checked_out for upstream in upstreams.values()):
        pytest.skip("the upstreams are not checked out (`make vendor` needs GitHub)")
    for upstream in upstreams.values():
        if commands.has_unapplied_patches(upstream):
            commands.apply(upstream)
    return upstreams


@pytest.fixture(params=["builtin", "vendor"])
def backend(request):
    if request.param == "vendor":
        request.getfixturevalue("vendor")
    return request.param


@pytest.fixture
def learnings(monkeypatch):
    """A list that gains an item each time that a network is trained."""
    calls = []
    original_run = Trainer.run

    def counted_run(*args, **kwargs):
        calls.append(1)
        return original_run(*args, **kwargs)

    monkeypatch.setattr(Trainer, "run", counted_run)
    return calls
