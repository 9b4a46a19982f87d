"""Benchmarks of how the cost grows with the number of images and with the number of evaluations."""

import math
import os
import sys
import tempfile
from functools import partial
from pathlib import Path
from typing import Any

import numpy as np
import torch

from hpca_mode.bench.inputs import make_dataset, make_settings
from hpca_mode.bench.timing import time_in_turns, watch_command
from hpca_mode.config.evaluations import Evaluation
from hpca_mode.data.allocation import allocate, chunk_slices, find_scratch_folder
from hpca_mode.data.dataset import Dataset
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.support.memory import GIB
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder

#: The sizes of the two large data sets.
IMAGE_COUNTS = (50_000, 500_000)
_LARGE_SHAPE = (3, 64, 64)
_NARROW_NETWORK = {
    "layers": "[{kind: conv, channels: 4, kernel: 5, stride: 4, pool: max2, tap: 2}]",
    "hebbian.batch_size": 250,
    "readout.batch_size": 250,
    "readout.epochs": 1,
}
#: Whole trials are slow, so they are timed at most this many times.
_MAX_ROUNDS = 2


def benchmark_scaling(rounds: int, device: torch.device) -> dict[str, Any]:
    """Time whole trials of SoftHebb's quick network, on 300 and on 3,000 images."""
    settings = make_settings({"benchmark": "softhebb"}, quick=True)
    runtime = Runtime(device=str(device))

    def run_trial(data: Dataset) -> None:
        encoder, _ = learn_encoder(settings, data.train, 0, runtime, Checkpoint())
        with Evaluator(encoder, data, 0, runtime) as evaluator:
            evaluator.fit_head(settings.readout, Checkpoint())

    seconds = time_in_turns(
        {str(count): partial(run_trial, make_dataset(count, count // 5)) for count in (300, 3000)},
        min(rounds, _MAX_ROUNDS),
        device,
    )
    return {"seconds": seconds, "ratio": seconds["3000"] / seconds["300"]}


def benchmark_evaluations(rounds: int, device: torch.device, images: int = 3000) -> dict[str, Any]:
    """Time six ridge evaluations (three layers, with few labels and with nearly all) against one."""
    settings = make_settings({"benchmark": "softhebb"}, quick=True)
    runtime = Runtime(device=str(device))
    data = make_dataset(images, images // 5)
    encoder, _ = learn_encoder(settings, data.train.sample(100), 0, runtime)

    def evaluate(evaluation: Evaluation) -> None:
        specs = evaluation.eval_specs("bench")
        with Evaluator(encoder, data, 0, runtime, specs) as evaluator:
            for spec in specs:
                evaluator.measure_accuracy(spec, settings.readout)

    largest_class = int(np.bincount(data.train.labels).max())
    one = Evaluation(readout="ridge")
    six = Evaluation(readout="ridge", layer=(1, 2, 3), labels_per_class=(10, largest_class))
    seconds = time_in_turns(
        {"one": partial(evaluate, one), "six": partial(evaluate, six)}, min(rounds, _MAX_ROUNDS), device
    )
    return {"images": images, "seconds": seconds, "ratio": seconds["six"] / seconds["one"]}


def _write_random_images(path: Path, count: int) -> None:
    images = allocate((count, *_LARGE_SHAPE), np.uint8)
    generator = np.random.default_rng(0)
    for rows in chunk_slices(count, images[0].size):
        content = generator.bytes(images[rows].size)
        images[rows] = np.frombuffer(content, np.uint8).reshape(-1, *_LARGE_SHAPE)
    np.savez(path, x_train=images, y_train=np.arange(count) % 10)


def benchmark_large_data(device: torch.device) -> dict[str, Any]:
    """Measure the whole command once on each of two large, uncached data sets, with a narrow network."""
    command = [sys.executable, "-m", "hpca_mode", "run", "softhebb", "--scale=paper", "--only=softhebb", "--seeds=1"]
    command += ["--data=large.npz", "--backend=builtin", f"--device={device}"]
    command += [f"--set={key}={value}" for key, value in _NARROW_NETWORK.items()]

    seconds = {}
    peak_gib = {}
    for count in IMAGE_COUNTS:
        # The images are on disk three times: as they are generated, in the .npz, and in the cache.
        scratch = find_scratch_folder(3 * count * math.prod(_LARGE_SHAPE), "the benchmark")
        with tempfile.TemporaryDirectory(dir=scratch) as folder:
            _write_random_images(Path(folder, "large.npz"), count)
            elapsed, peak_bytes = watch_command(command, env=os.environ | {"HPCA_CACHE": folder}, cwd=Path(folder))
        seconds[str(count)] = elapsed
        peak_gib[str(count)] = peak_bytes / GIB

    smaller, larger = map(str, IMAGE_COUNTS)
    return {
        "seconds": seconds,
        "anonymous_gib": peak_gib,
        "seconds_ratio": seconds[larger] / seconds[smaller],
        "anonymous_gib_ratio": peak_gib[larger] / peak_gib[smaller],
    }
