"""Memory-mapped images."""

from pathlib import Path

import numpy as np
import pytest

from hpca_mode.data import allocation
from hpca_mode.runs.folder import RunFolder
from tests.helpers.image_files import PIXELS, load
from tests.helpers.samples import save_npz


@pytest.mark.medium
@pytest.mark.parametrize("dtype", ["u1", "f4"])
def test_mapped_images_give_the_same_digest_and_run_as_images_in_memory(dtype, tiny_run, monkeypatch):
    path = save_npz("a.npz", x_train=(PIXELS * 0.999).astype(dtype), x_unlabelled=PIXELS[:5])

    def run_and_read_curves(out):
        tiny_run("softhebb", "--only=softhebb-common", "--data", path, "--image-size=10", "--out", out)
        return RunFolder(Path(out)).read_record("softhebb-common", 0).curves

    in_memory = load(path)
    curves_in_memory = run_and_read_curves("memory")
    monkeypatch.setattr(allocation, "MAX_IN_MEMORY_BYTES", 100)
    mapped = load(path)
    assert isinstance(mapped.train.stored, np.memmap)
    assert mapped.digest == in_memory.digest
    assert run_and_read_curves("mapped") == curves_in_memory
