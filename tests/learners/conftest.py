"""Fixtures for the tests of a user's learners."""

import pytest

from tests.helpers.own_learners import MINE
from tests.helpers.samples import written


@pytest.fixture
def mine_py():
    """Write the learners of `MINE` to mine.py, in the test's working folder."""
    return written("mine.py", MINE)


@pytest.fixture
def run_mine(mine_py, hpca, npz):
    """Return a function that runs `hpca run` into ./out, with a learner of mine.py as the condition `a`."""

    def run(name, *flags, extra_yaml=""):
        study = f"conditions:\n  a: {{learner: 'mine.py:{name}', readout.epochs: 2, hebbian.epochs: 2}}\n{extra_yaml}"
        return hpca("run", written("s.yaml", study), "--data", npz, "--out=out", "--seeds=2", "--device=cpu", *flags)

    return run
