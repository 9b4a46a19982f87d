import json
import shutil
import sys
from typing import NamedTuple

import pytest
import torch
from hypothesis import HealthCheck, settings

from hpca_mode.cli import app
from hpca_mode.data import sources
from hpca_mode.training.trainer import Trainer
from hpca_mode.upstream.patching import commands
from hpca_mode.upstream.patching.checkout import upstreams
from tests.helpers.samples import TINY, save_npz

settings.register_profile(
    "seeded", derandomize=True, deadline=None, max_examples=25, database=None, suppress_health_check=list(HealthCheck)
)
settings.load_profile("seeded")


@pytest.fixture(autouse=True)
def _own_folders(tmp_path, monkeypatch):
    monkeypatch.setenv("HPCA_CACHE", str(tmp_path / "cache"))
    monkeypatch.chdir(tmp_path)
    sources.forget()


@pytest.fixture(autouse=True)
def _no_plots(request, monkeypatch):
    """Drawing takes longer than a tiny run, so only the tests marked `plots` do it."""
    if not request.node.get_closest_marker("plots"):
        monkeypatch.setattr("hpca_mode.report.plots.draw", lambda section: [])
        monkeypatch.setattr("hpca_mode.learners.pictures._ASCENT_STEPS", 1)


def pytest_sessionstart():
    torch.set_num_threads(1)  # Tensors this small only keep a second thread spinning.


class Outcome(NamedTuple):
    status: int
    out: str
    err: str

    def json(self):
        assert self.status == 0, self.err
        return json.loads(self.out, parse_constant=pytest.fail)

    def refusal(self):
        """The one line that a refused command ends with."""
        assert self.status == 1, self
        assert self.err.splitlines()[-1].startswith("error: "), self.err
        return self.err.splitlines()[-1]


@pytest.fixture
def hpca(capsys, monkeypatch):
    """The real command, in this process."""

    def run(*arguments):
        sources.forget()
        monkeypatch.setattr(sys, "argv", ["hpca", *map(str, arguments)])
        capsys.readouterr()
        with pytest.raises(SystemExit) as stop:
            app.main()
        out, err = capsys.readouterr()
        code = stop.value.code
        return Outcome(1, out, f"{err}{code}\n") if isinstance(code, str) else Outcome(code or 0, out, err)

    return run


@pytest.fixture
def npz(tmp_path):
    return save_npz(tmp_path / "stripes.npz")


@pytest.fixture
def tiny_run(hpca, npz):
    """`hpca run` into ./out, on a budget of a fraction of a second a trial. Later flags win."""

    def run(study, *flags, tiny="conv"):
        flags = list(map(str, flags))
        sets = [
            f"--set={key}={value}" for key, value in TINY[tiny].items() if not any(f"{key}=" in flag for flag in flags)
        ]
        return hpca(
            "run", study, "--data", npz, "--out", "out", "--seeds=1", "--backend=builtin", "--device=cpu", *sets, *flags
        )

    return run


@pytest.fixture(scope="session")
def vendor():
    """The real upstreams, patched."""
    found = {upstream.name: upstream for upstream in upstreams()}
    if not shutil.which("git") or not all(upstream.present for upstream in found.values()):
        pytest.skip("the upstreams are not checked out (`make vendor` needs GitHub)")
    for upstream in found.values():
        if commands.pending(upstream):
            commands.apply(upstream)
    return found


@pytest.fixture(params=["builtin", "vendor"])
def backend(request):
    if request.param == "vendor":
        request.getfixturevalue("vendor")
    return request.param


@pytest.fixture
def learnings(monkeypatch):
    calls, learn = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda *arguments, **named: calls.append(1) or learn(*arguments, **named))
    return calls
