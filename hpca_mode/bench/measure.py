"""The timings. Each contender lives in a process of its own, so that its peak memory is its own; they take turns."""

import multiprocessing
import subprocess
import sys
import time
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from statistics import median
from typing import Any

import numpy as np
import psutil
import torch

from hpca_mode.bench import workloads
from hpca_mode.bench.literal import MaskedDense
from hpca_mode.bench.workloads import SHAPE, Step
from hpca_mode.config.changes import changes
from hpca_mode.config.settings import Settings
from hpca_mode.config.tree import resolve
from hpca_mode.data.dataset import Dataset
from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.fastpaths.products import product
from hpca_mode.layers.interface import Forward
from hpca_mode.layers.population import CPU_IMAGES, Population
from hpca_mode.learners.base import Setup
from hpca_mode.learners.layer_list import layer_groups
from hpca_mode.learners.layerwise import Layerwise
from hpca_mode.runs.backends import choose_backend
from hpca_mode.support import console
from hpca_mode.support.precision import DTYPES, arithmetic, has_bfloat16
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.flop_counter import FlopCounter
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder

PROTOCOLS: dict[str, dict[str, Any]] = {
    "softhebb": {"benchmark": "softhebb"},
    "modular": {"benchmark": "modular", "augmentation": "flip", "readout.epochs": 20},  # As upstream runs it.
}
_steps: dict[str, Step] = {}


def settings_of(values: dict[str, Any], quick: bool = False) -> Settings:
    return resolve([changes(values, "bench")], "cifar10", quick).settings


def _seconds(run: Callable[[], object], device: torch.device) -> float:
    wait = torch.cpu.synchronize if device.type == "cpu" else torch.accelerator.synchronize
    wait(device)
    began = time.perf_counter()
    run()
    wait(device)
    return time.perf_counter() - began


def interleaved(runs: dict[str, Callable[[], object]], rounds: int, device: torch.device) -> dict[str, float]:
    """Medians, after one round to warm up."""
    times = [{name: _seconds(run, device) for name, run in runs.items()} for _ in range(rounds + 1)][1:]
    return {name: median(one[name] for one in times) for name in runs}


def matrix_rate(device: torch.device, precision: str) -> float:
    """The best FLOP/s of a large matrix product and a large convolution: libraries differ in which they do well."""
    side = 8192 if device.type == "cuda" else 1536
    square = torch.ones(side, side, device=device, dtype=DTYPES[precision])
    images, kernels = (
        square.new_ones(shape).contiguous(memory_format=torch.channels_last)
        for shape in ((side // 96, 256, 18, 18), (384, 256, 3, 3))
    )
    products = {
        2 * side**3: lambda: product(square, square),
        2 * len(images) * 256 * kernels.numel(): lambda: torch.conv2d(images, kernels),
    }
    with arithmetic(precision, device):
        return max(count / _seconds(run, device) for count, run in products.items() for _ in range(4))


def _start_ours(settings: Settings, device: torch.device, precision: str, images: int) -> dict[str, float]:
    """In its own process. A tiny trial warms it up, and counts the FLOP that each stage executes for an image."""
    prepare_process()  # As the command does.
    executed, short = {}, settings.readout.model_copy(update={"epochs": 1})
    for stage, step in workloads.ours(settings.model_copy(update={"readout": short}), device, precision, 320).items():
        with FlopCounter() as counter:
            step.run()
        executed[stage] = counter.executed_operations / step.images
    _steps.update(workloads.ours(settings, device, precision, images))
    return executed


def _start_peer(settings: Settings, device: torch.device, upstream: bool) -> None:
    _steps.update(workloads.peer(settings, device, upstream))
    for step in _steps.values():
        step.run()


def _time(stage: str, device: torch.device, rounds: int) -> tuple[float, float] | None:
    """Seconds for an image, and for the whole protocol."""
    if (step := _steps.get(stage)) is None:
        return None
    each = median(_seconds(step.run, device) for _ in range(rounds)) / step.images
    return each, each * step.in_protocol


def _peak_gib(device: torch.device) -> float:
    if device.type == "cuda":
        return torch.cuda.max_memory_allocated(device) / 2**30
    if sys.platform == "win32":
        return psutil.Process().memory_info().peak_wset / 2**30
    import resource

    return resource.getrusage(resource.RUSAGE_SELF).ru_maxrss / (2**30 if sys.platform == "darwin" else 2**20)


def equation_flops(settings: Settings) -> dict[str, float]:
    """For one image, as the equations state the products: dense, and with no layer computed in vain."""
    layers = [2.0 * cost.products for cost in settings.costs(SHAPE)]
    below = sum(sum(layers[: group[0]]) for group in layer_groups(settings))
    return {
        "hebbian": 2 * sum(layers) + below,
        "features": sum(layers),
        "readout": 40.0 * workloads.width(settings),
    }


def protocol(name: str, rounds: int, device: torch.device, images: int = workloads.TRAIN) -> dict[str, Any]:
    """Seconds for one full CIFAR-10 seed. The peer would take hours, so it is projected from `rounds` of steps."""
    settings = settings_of(PROTOCOLS[name])
    upstream = choose_backend("auto", [settings], "float32") == "vendor"
    precisions = ["float32", "bfloat16"] if has_bfloat16(device) else ["float32"]
    contenders, spawn = [*precisions, "peer"], multiprocessing.get_context("spawn")
    times: dict[str, dict[str, tuple[float, float]]] = {contender: {} for contender in contenders}
    rates = dict.fromkeys(precisions, 0.0)
    with ExitStack() as stack, console.task(name, 4) as advance:
        pools = {contender: stack.enter_context(ProcessPoolExecutor(1, spawn)) for contender in contenders}
        executed = {who: pools[who].submit(_start_ours, settings, device, who, images).result() for who in precisions}
        pools["peer"].submit(_start_peer, settings, device, upstream).result()
        advance(1)
        for stage in ("hebbian", "features", "readout"):
            rates = {precision: max(rate, matrix_rate(device, precision)) for precision, rate in rates.items()}
            for contender, pool in pools.items():
                if timed := pool.submit(_time, stage, device, rounds if contender == "peer" else 1).result():
                    times[contender][stage] = timed
            advance(1)
        peaks = {contender: pool.submit(_peak_gib, device).result() for contender, pool in pools.items()}
    result: dict[str, Any] = {"peer_is": "upstream" if upstream else "the literal equation", "images": images}
    for contender, stages in times.items():
        each, seconds = ({stage: pair[n] for stage, pair in stages.items()} for n in range(2))
        result[contender] = {"seconds": seconds | {"whole": sum(seconds.values())}, "peak_gib": peaks[contender]}
        if contender != "peer":
            result[contender] |= {
                "best_gflops": rates[contender] / 1e9,
                "share_of_best": {
                    stage: flops / each[stage] / rates[contender] for stage, flops in equation_flops(settings).items()
                },
                "executed_share_of_best": {
                    stage: executed[contender][stage] / each[stage] / rates[contender] for stage in each
                },
            }
    for precision in precisions:
        mine, theirs = result[precision]["seconds"], result["peer"]["seconds"]
        result[precision]["ratio"] = {stage: theirs[stage] / mine[stage] for stage in ("hebbian", "whole")}
    return result


def local_layer(rounds: int, device: torch.device) -> dict[str, Any]:
    """The paper's 20,000 units: the normalised responses z, and the whole features with energy pooling."""
    layer = Layerwise.for_trial(Setup(settings_of({"benchmark": "local"}), SHAPE, device=device)).parts[0]
    assert isinstance(layer, Population)
    dense = MaskedDense(layer, int(np.prod(SHAPE)))
    images = torch.from_numpy(workloads.pictures(4000 if device.type == "cuda" else 1024).images).to(device) / 255

    def over_batch(forward: Forward) -> Callable[[], object]:
        return lambda: [len(forward(part)) for part in images.split(CPU_IMAGES if images.is_cpu else len(images))]

    runs = {
        "ours": over_batch(layer.frozen_features(pool=0)),
        "masked_dense": over_batch(dense.activity),
        "ours_pooled": over_batch(layer.frozen()),
        "masked_dense_pooled": over_batch(dense.features),
    }
    seconds = interleaved(runs, rounds, device)
    ratios = {f"ratio{end}": seconds[f"masked_dense{end}"] / seconds[f"ours{end}"] for end in ("", "_pooled")}
    return {"images": len(images), "seconds": seconds, **ratios}


def scaling(rounds: int, device: torch.device) -> dict[str, Any]:
    """Whole trials of SoftHebb's quick-scale network."""
    settings, machine = settings_of(PROTOCOLS["softhebb"], quick=True), Runtime(device=str(device))

    def trial(count: int) -> Callable[[], object]:
        train, test = workloads.pictures(count), workloads.pictures(count // 5)

        def run() -> None:
            encoder, _ = learn_encoder(settings, train, 0, machine, Checkpoint())
            Readouts(encoder, Dataset("bench", tuple("0123456789"), train, test), 0, machine).fit(
                settings.readout, Checkpoint()
            )

        return run

    seconds = interleaved({"300": trial(300), "3000": trial(3000)}, min(rounds, 2), device)
    return {"seconds": seconds, "ratio": seconds["3000"] / seconds["300"]}


def start_up(rounds: int, device: torch.device) -> dict[str, Any]:
    def command(*arguments: str) -> Callable[[], object]:
        return lambda: subprocess.run([sys.executable, "-m", "hpca_mode", *arguments], capture_output=True, check=False)

    runs = {
        "help": command("--help"),
        "mistyped_option": command("run", "--sclae"),
        "mistyped_study": command("run", "softheb"),
    }
    return {"seconds": interleaved(runs, rounds, device)}
