"""The estimate of a trial's memory, at full size."""

import json
import subprocess
import sys

import numpy as np
import pytest

from hpca_mode.data.dataset import Dataset
from hpca_mode.data.split import Split
from hpca_mode.support.memory import GIB
from hpca_mode.training.resources import choose_feature_budget, estimate_resources
from hpca_mode.training.runtime import Runtime
from tests.helpers.paths import PROJECT
from tests.helpers.samples import condition


def make_black_split(labels, side):
    """Return a split whose images take no memory."""
    return Split(np.broadcast_to(np.uint8(0), (len(labels), 3, side, side)), labels)


@pytest.mark.parametrize("name", ["softhebb-hpca", "modular-bcm", "lc", "fc"])
def test_all_of_stl10_is_planned_within_16_gib(name):
    free_bytes = 13 * GIB  # The system and torch take 3 GiB, and the images are mapped from disk.
    settings = condition(name, "stl10")
    side = settings.data.image_size or 96
    train = make_black_split(np.repeat([0, -1], [5000, 100_000]), side)
    test = make_black_split(np.zeros(8000, int), side)
    estimate = estimate_resources(settings, Dataset("stl10", tuple("0123456789"), train, test), Runtime())
    assert estimate.memory_bytes + choose_feature_budget(estimate, 6 * GIB, free_bytes) < free_bytes


@pytest.mark.slow
@pytest.mark.skipif(sys.platform != "linux", reason="the peak is read from /proc")
@pytest.mark.parametrize("name", ["softhebb:softhebb-hpca", "modular:modular-bcm-common", "local:lc-linear-readout"])
def test_the_estimate_is_an_upper_bound_and_not_a_wild_one(name):
    process = subprocess.run([sys.executable, "-m", "tools.peak", "128", name], cwd=PROJECT, capture_output=True)
    assert process.returncode == 0, process.stderr.decode()
    gibibytes = json.loads(process.stdout.splitlines()[-1])
    assert gibibytes["peak"] < gibibytes["estimate"] < 1 + 3 * gibibytes["peak"]
