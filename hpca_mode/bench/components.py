"""Benchmarks of single components: the locally connected layer, and the start of the command."""

import math
import subprocess
import sys
from collections.abc import Callable
from functools import partial
from typing import Any

import torch
from torch import Tensor

from hpca_mode.bench.inputs import SHAPE, make_images, make_settings
from hpca_mode.bench.literal import MaskedDense
from hpca_mode.bench.timing import time_in_turns
from hpca_mode.layers.interface import Forward
from hpca_mode.layers.population import CPU_CHUNK_SIZE, Population
from hpca_mode.learners.base import BuildContext
from hpca_mode.learners.layerwise import Layerwise
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.folder import find_recorded_folder


def _run_in_chunks(forward: Forward, images: Tensor) -> None:
    chunk_size = CPU_CHUNK_SIZE if images.is_cpu else len(images)
    for chunk in images.split(chunk_size):
        forward(chunk)


def benchmark_local_layer(rounds: int, device: torch.device) -> dict[str, Any]:
    """Time the paper's 20,000 locally connected units against a masked dense layer, with and without energy pooling."""
    settings = make_settings({"benchmark": "local"})
    context = BuildContext(settings=settings, shape=SHAPE, registry=Registry(), device=device)
    layer = Layerwise.from_context(context).layers[0]
    assert isinstance(layer, Population)
    dense = MaskedDense(layer, math.prod(SHAPE))
    count = 4000 if device.type == "cuda" else 1024
    images = torch.from_numpy(make_images(count).images).to(device) / 255

    seconds = time_in_turns(
        {
            "ours": partial(_run_in_chunks, layer.frozen_features(pool=0), images),
            "masked_dense": partial(_run_in_chunks, dense.activity, images),
            "ours_pooled": partial(_run_in_chunks, layer.frozen_forward(), images),
            "masked_dense_pooled": partial(_run_in_chunks, dense.features, images),
        },
        rounds,
        device,
    )
    return {
        "images": count,
        "seconds": seconds,
        "ratio": seconds["masked_dense"] / seconds["ours"],
        "ratio_pooled": seconds["masked_dense_pooled"] / seconds["ours_pooled"],
    }


def _run_python(*arguments: str) -> None:
    subprocess.run([sys.executable, *arguments], capture_output=True, check=False)


def benchmark_start_up(rounds: int, device: torch.device) -> dict[str, Any]:
    """Time the commands that should answer at once, and the import of torch, which some of them need."""
    run_hpca = partial(_run_python, "-m", "hpca_mode")
    commands: dict[str, Callable[[], object]] = {
        "help": partial(run_hpca, "--help"),
        "mistyped_option": partial(run_hpca, "run", "--sclae"),
        "mistyped_study": partial(run_hpca, "run", "softheb"),
        "importing_torch": partial(_run_python, "-c", "import torch"),
        "rules": partial(run_hpca, "rules"),
        "dry_run": partial(run_hpca, "run", "softhebb", "--dry-run"),
    }
    league = find_recorded_folder("league")
    if league:
        commands["status"] = partial(run_hpca, "status", str(league.path))
    return {"seconds": time_in_turns(commands, rounds, device)}
