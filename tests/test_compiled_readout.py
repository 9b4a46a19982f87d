"""results/studies/compiled_readout.py made a record, so it must compute what `hpca` does."""

import runpy
import shutil
from pathlib import Path

import pytest
import torch

from hpca_mode.evaluate import readout
from tests.samples import dataset, tiny
from tests.test_training import trial

pytestmark = pytest.mark.skipif(not shutil.which("cc"), reason="there is no C compiler")
SCRIPT = runpy.run_path(str(Path(__file__).parents[1] / "results/studies/compiled_readout.py"))


def head(**changes):
    wanted = {"hidden": 0, "batch_size": 288, "epochs": 3, "dropout": 0.1, "input_dropout": 0.2, "schedule": "constant"}
    settings = tiny("lc", hebbian__epochs=1, **{f"readout__{name}": value for name, value in wanted.items()} | changes)
    return trial(settings, data=dataset(train=150))[2].state_dict()


@pytest.fixture(autouse=True)
def _in_parts(monkeypatch):
    monkeypatch.setattr(readout, "_LARGE_BATCH", 1)
    yield
    torch.set_num_threads(1)


@pytest.mark.parametrize(("threads", "units", "pool"), [(1, 64, 16), (2, 1003, 7), (3, 4000, 16)])
def test_it_learns_the_readout_that_hpca_does(threads, units, pool, monkeypatch):
    changes = {"local__units": units, "local__pool": pool}
    wanted = head(**changes)
    monkeypatch.setattr(readout, "train_epoch", lambda *_: pytest.fail("the compiled epochs were not used"))
    torch.set_num_threads(threads)
    with SCRIPT["installed"]():
        torch.testing.assert_close(head(**changes), wanted, rtol=0, atol=1e-5)


@pytest.mark.parametrize(
    "change",
    [{"local__connectivity": "full"}, {"local__pool": 0}, {"readout__batch_size": 290}, {"readout__hidden": 4}],
)
def test_it_leaves_other_readouts_to_hpca(change):
    wanted = head(**change)
    with SCRIPT["installed"]():
        torch.testing.assert_close(head(**change), wanted, rtol=0, atol=0)
