"""`make test-install`: the package as users install it, with no way to GitHub, and this environment's dependencies."""

import json
import os
import subprocess
import sys
import zipfile
from pathlib import Path

import pytest

from tests.helpers.paths import PROJECT
from tests.helpers.samples import TINY

pytestmark = pytest.mark.install


def pip(*arguments):
    # Every https URL then fails at once, as it does where GitHub cannot be reached.
    subprocess.run(
        [sys.executable, "-m", "pip", "-q", *arguments, "--no-deps"],
        check=True,
        env=os.environ | {"GIT_ALLOW_PROTOCOL": "file", "GIT_CONFIG_GLOBAL": os.devnull, "CC": "false"},
    )


def run_from(site):
    def hpca(*arguments):
        return subprocess.run(
            [sys.executable, site / "bin/hpca", *arguments],
            env=os.environ | {"PYTHONPATH": str(site)},
            capture_output=True,
            text=True,
        )

    done = hpca(
        "run",
        "softhebb",
        "--seeds=1",
        "--set=data.train_images=100",
        *(f"--set={key}={value}" for key, value in TINY["conv"].items()),
    )
    assert done.returncode == 0, done.stderr
    assert f"Using the builtin backend: {os.environ['HPCA_CACHE']}" in done.stderr
    (trial,) = Path("runs").glob("*/trials/softhebb.seed0.json")
    assert "convolution" in json.loads(trial.read_bytes())["fast_paths"]
    assert len(list(Path("runs").glob("*/report/index.html"))) == 1
    for command in (["run", "softhebb", "--backend=vendor"], ["patches", "check"]):
        refused = hpca(*command)
        assert refused.returncode == 1
        assert "hpca patches checkout" in refused.stderr


def test_the_wheel(tmp_path):
    pip("wheel", PROJECT, "--wheel-dir", tmp_path)
    (wheel,) = tmp_path.glob("*.whl")
    names = zipfile.ZipFile(wheel).namelist()
    assert {name.split("/")[0] for name in names if ".dist-info" not in name} == {"hpca_mode"}
    assert not [name for name in names if "/vendor/" in name or "hebbconv" in name]
    bundled = [path for folder in ("runners", "patches") for path in (PROJECT / folder).rglob("*") if path.is_file()]
    bundled += [
        path for part in ("run.json", "trials/*", "scored/*") for path in PROJECT.glob(f"results/league/league/{part}")
    ]
    assert {f"hpca_mode/bundled/{path.relative_to(PROJECT)}" for path in bundled} <= set(names)
    pip("install", wheel, "--target", tmp_path / "site")
    run_from(tmp_path / "site")


@pytest.mark.skipif(not (PROJECT / ".git").exists(), reason="this copy of the project is not a git clone")
def test_the_git_url(tmp_path):
    pip("install", f"git+{PROJECT.as_uri()}", "--target", tmp_path / "site")
    run_from(tmp_path / "site")
