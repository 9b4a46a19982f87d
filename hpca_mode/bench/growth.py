"""How cost grows with the number of evaluations, and with the number of images."""

import subprocess
import sys
import tempfile
import time
from pathlib import Path
from typing import Any

import numpy as np
import psutil
import torch

from hpca_mode.bench import workloads
from hpca_mode.bench.measure import interleaved, settings_of
from hpca_mode.config.evaluations import Evaluation
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.store import allocate, room_for, spans
from hpca_mode.errors import HpcaError
from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder

COUNTS = 50_000, 500_000
_NARROW = {
    "layers": "[{kind: conv, channels: 4, kernel: 5, stride: 4, pool: max2, tap: 2}]",
    "hebbian.batch_size": 250,
    "readout.batch_size": 250,
    "readout.epochs": 1,
}


def evaluation(rounds: int, device: torch.device, images: int = 3000) -> dict[str, Any]:
    """Ridge at three layers, with few labels and with nearly all, against one feature pass and one ridge fit."""
    settings, machine = settings_of({"benchmark": "softhebb"}, quick=True), Runtime(device=str(device))
    data = Dataset("bench", tuple("0123456789"), workloads.pictures(images), workloads.pictures(images // 5))
    encoder, _ = learn_encoder(settings, data.train.sample(100), 0, machine)
    counts = 10, int(np.bincount(data.train.labels).max())

    def measure(asked: Evaluation) -> None:
        points = asked.points("bench")
        readouts = Readouts(encoder, data, 0, machine, points)
        with readouts.stores:
            for point in points:
                readouts.measure(point, settings.readout)

    one, six = Evaluation(readout="ridge"), Evaluation(readout="ridge", layer=(1, 2, 3), labels_per_class=counts)
    seconds = interleaved({"one": lambda: measure(one), "six": lambda: measure(six)}, min(rounds, 2), device)
    return {"images": images, "seconds": seconds, "ratio": seconds["six"] / seconds["one"]}


def watched(command: list[str], **options: Any) -> tuple[float, int]:
    """A command's seconds, and the peak of its anonymous memory in bytes: what is resident and is no file's."""
    began, peak, process = time.perf_counter(), 0, psutil.Popen(command, stdout=subprocess.DEVNULL, **options)
    while process.poll() is None:
        held = process.memory_info()
        peak = max(peak, held.rss - getattr(held, "shared", 0))
        time.sleep(0.01)
    if process.returncode:
        raise HpcaError(f"the measured command ended with status {process.returncode}")
    return time.perf_counter() - began, peak


def _write_images(path: Path, count: int) -> None:
    images, random = allocate((count, 3, 64, 64), np.uint8), np.random.default_rng(0)
    for span in spans(count, images[0].size):
        images[span] = np.frombuffer(random.bytes(images[span].size), np.uint8).reshape(-1, 3, 64, 64)
    np.savez(path, x_train=images, y_train=np.arange(count) % 10)


def large(rounds: int, device: torch.device) -> dict[str, Any]:
    """The whole command, from an .npz of 64×64 colour images that it has not seen, with a narrow network."""
    found: dict[str, dict[str, float]] = {"seconds": {}, "anonymous_gib": {}}
    for count in COUNTS:
        with tempfile.TemporaryDirectory(dir=room_for(3 * count * 3 * 64**2, "the benchmark")) as folder:
            _write_images(Path(folder, "large.npz"), count)
            command = [
                sys.executable,
                "-m",
                "hpca_mode",
                "run",
                "softhebb",
                "--scale=paper",
                "--only=softhebb",
                "--seeds=1",
            ]
            command += [
                "--data=large.npz",
                "--backend=builtin",
                f"--device={device}",
                *(f"--set={k}={v}" for k, v in _NARROW.items()),
            ]
            seconds, peak = watched(command, cwd=folder, env=psutil.Process().environ() | {"HPCA_CACHE": folder})
        found["seconds"][str(count)], found["anonymous_gib"][str(count)] = seconds, peak / 2**30
    ratios = {f"{key}_ratio": values[str(COUNTS[1])] / values[str(COUNTS[0])] for key, values in found.items()}
    return {**found, **ratios}
