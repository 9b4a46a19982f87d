"""Checks out another commit of this project, for the tools that compare it with the working tree."""

import subprocess
import sys
import tempfile
from pathlib import Path

PROJECT = Path(__file__).resolve().parents[1]


def check_out(commit: str, folder: Path) -> None:
    """Clone the commit into `folder`, ready for `python -m hpca_mode` to run there."""
    subprocess.run(["git", "clone", "--quiet", "--no-checkout", PROJECT, folder], check=True)
    subprocess.run(["git", "checkout", "--quiet", commit], cwd=folder, check=True)
    # Building a wheel compiles the C in place. Without it, that commit would round differently.
    with tempfile.TemporaryDirectory() as wheels:
        pip = [sys.executable, "-m", "pip", "--quiet", "wheel", "--no-deps"]
        subprocess.run([*pip, "--wheel-dir", wheels, folder], check=True)
    subprocess.run([sys.executable, "-m", "compileall", "-q", "hpca_mode"], cwd=folder, check=True)
