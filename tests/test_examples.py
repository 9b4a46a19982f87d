"""The scripts in examples/."""

import re
import subprocess
import sys

import pytest

from tests.helpers.paths import PROJECT
from tests.helpers.samples import save_npz, stripes


@pytest.mark.slow
def test_modular_hpca_trains_the_upstreams_model_in_hpca_mode(vendor, tmp_path):
    x_train, y_train = stripes(24, side=32)
    x_test, y_test = stripes(12, seed=1, side=32)
    data = save_npz(tmp_path / "large.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    command = [sys.executable, PROJECT / "examples/modular_hpca.py", data, "--epochs=2"]

    process = subprocess.run(command, capture_output=True, text=True)

    assert process.returncode == 0, process.stderr
    assert "mode hpca" in process.stdout
    assert float(re.search(r"moved by (\S+)", process.stdout)[1]) > 0.01
    assert re.search(r"test accuracy \d+\.\d+%", process.stdout)
