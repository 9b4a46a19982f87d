"""The number of images in a forward pass, and the memory that it is allowed."""

import numpy as np
import pytest

from hpca_mode.data.dataset import Dataset
from hpca_mode.data.split import Split
from hpca_mode.support.memory import GIB
from hpca_mode.training import resources
from hpca_mode.training.runtime import Runtime
from tests.helpers.placement import CPU, CUDA
from tests.helpers.samples import condition


@pytest.mark.parametrize("free_gib", [3, 7.5, 24, 80])
@pytest.mark.parametrize("name", ["softhebb", "modular-bcm", "hpca-fast"])
def test_a_forward_pass_follows_the_free_memory_of_a_gpu(name, free_gib):
    images = Split(np.broadcast_to(np.uint8(0), (50_000, 3, 32, 32)), np.arange(50_000) % 10)
    data = Dataset("large", tuple("0123456789"), images, images)
    settings = condition(name)
    free_bytes = free_gib * GIB
    runtime = Runtime(device="cuda", memory_budget=resources.choose_memory_budget(free_bytes))

    assert resources.estimate_resources(settings, data, runtime).memory_bytes <= free_bytes
    summary = runtime.summarize(settings, images.shape)
    pass_bytes = summary.chunk_size(CUDA, runtime.memory_budget) * summary.bytes_per_image
    assert free_bytes / 13 < pass_bytes < free_bytes / 6


@pytest.mark.parametrize(
    ("protocol", "side", "learning_chunk", "forward_chunk"), [("cifar10", 32, 32, 32), ("stl10", 96, 3, 34)]
)
def test_only_a_very_large_network_extracts_in_larger_chunks_than_it_learns_in(
    protocol, side, learning_chunk, forward_chunk
):
    summary = Runtime().summarize(condition("modular-bcm", protocol), (3, side, side))
    assert summary.cpu_chunk_size == learning_chunk
    assert summary.chunk_size(CPU, memory_budget=0) == forward_chunk
