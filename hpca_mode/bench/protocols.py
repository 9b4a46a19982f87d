"""Times one seed of a convolutional protocol, against the upstream's own code or the literal equations.

Each contender (our code at one precision, or the peer) has a process of its own, so that its peak memory can be
measured. The contenders take turns, stage by stage.
"""

import multiprocessing
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack
from statistics import median
from typing import Any

import torch

from hpca_mode.bench.inputs import CLASSES, SHAPE, TRAIN_IMAGES, make_settings
from hpca_mode.bench.timing import measure_peak_gib, time_call
from hpca_mode.bench.workloads import Workload, count_features, make_our_workloads, make_peer_workloads
from hpca_mode.config.settings import Settings
from hpca_mode.fastpaths.process import prepare_process
from hpca_mode.fastpaths.products import matmul
from hpca_mode.learners.layer_list import layer_groups
from hpca_mode.runs.backends import choose_backend
from hpca_mode.support import console
from hpca_mode.support.precision import DTYPES, has_bfloat16, use_precision
from hpca_mode.training.flop_counter import FlopCounter

PROTOCOLS: dict[str, dict[str, Any]] = {
    "softhebb": {"benchmark": "softhebb"},
    "modular": {"benchmark": "modular", "augmentation": "flip", "readout.epochs": 20},  # As the upstream runs it.
}
_STAGES = ("hebbian", "features", "readout")
_WARM_UP_IMAGES = 320

#: In a contender's process, its workload for each stage.
_workloads: dict[str, Workload] = {}


def count_equation_flops(settings: Settings) -> dict[str, float]:
    """Return each stage's operations for one image, as the equations state them, with no layer computed needlessly."""
    layer_flops = [2.0 * cost.multiplications for cost in settings.costs(SHAPE)]
    frozen_flops = sum(sum(layer_flops[: group[0]]) for group in layer_groups(settings))
    return {
        # A learning layer takes one product for its response and one for its update. The layers below it are frozen.
        "hebbian": 2 * sum(layer_flops) + frozen_flops,
        "features": sum(layer_flops),
        # The readout takes one product for its scores and one for its gradient.
        "readout": 4.0 * len(CLASSES) * count_features(settings),
    }


def _measure_best_flop_rate(device: torch.device, precision: str) -> float:
    """Return the best FLOP/s of a large matrix product and a large convolution. Libraries differ in which is faster."""
    side = 8192 if device.type == "cuda" else 1536
    matrix = torch.ones(side, side, device=device, dtype=DTYPES[precision])
    images = matrix.new_ones(side // 96, 256, 18, 18).contiguous(memory_format=torch.channels_last)
    kernels = matrix.new_ones(384, 256, 3, 3).contiguous(memory_format=torch.channels_last)
    with use_precision(precision, device):
        product_seconds = min(time_call(lambda: matmul(matrix, matrix), device) for _ in range(4))
        convolution_seconds = min(time_call(lambda: torch.conv2d(images, kernels), device) for _ in range(4))
    product_flops = 2 * side**3
    convolution_flops = 2 * len(images) * 16 * 16 * kernels.numel()
    return max(product_flops / product_seconds, convolution_flops / convolution_seconds)


def _start_ours(settings: Settings, device: torch.device, precision: str, images: int) -> dict[str, float]:
    """Warm this process up with a tiny trial, and return the operations that each stage executes for one image."""
    prepare_process()
    one_epoch = settings.readout.model_copy(update={"epochs": 1})
    short_settings = settings.model_copy(update={"readout": one_epoch})
    executed_flops = {}
    for stage, workload in make_our_workloads(short_settings, device, precision, _WARM_UP_IMAGES).items():
        with FlopCounter() as counter:
            workload.run()
        executed_flops[stage] = counter.executed_operations / workload.images
    _workloads.update(make_our_workloads(settings, device, precision, images))
    return executed_flops


def _start_peer(settings: Settings, device: torch.device, use_upstream: bool) -> None:
    """Build the peer in this process, and warm it up."""
    _workloads.update(make_peer_workloads(settings, device, use_upstream))
    for workload in _workloads.values():
        workload.run()


def _time_stage(stage: str, device: torch.device, rounds: int) -> tuple[float, float]:
    """Return a stage's seconds for one image, and for the whole protocol."""
    workload = _workloads[stage]
    per_image = median(time_call(workload.run, device) for _ in range(rounds)) / workload.images
    return per_image, per_image * workload.protocol_images


class _Contender:
    """One side of the comparison: its process, and the timings that it has given so far."""

    def __init__(self, stack: ExitStack, device: torch.device) -> None:
        self.process = stack.enter_context(ProcessPoolExecutor(1, multiprocessing.get_context("spawn")))
        self.device = device
        self.seconds_per_image: dict[str, float] = {}
        self.seconds: dict[str, float] = {}

    def time_stage(self, stage: str, rounds: int) -> None:
        per_image, total = self.process.submit(_time_stage, stage, self.device, rounds).result()
        self.seconds_per_image[stage] = per_image
        self.seconds[stage] = total

    def summarize(self) -> dict[str, Any]:
        return {
            "seconds": self.seconds | {"whole": sum(self.seconds.values())},
            "peak_gib": self.process.submit(measure_peak_gib, self.device).result(),
        }

    def compute_efficiency(self, flops: dict[str, float], best_rate: float) -> dict[str, float]:
        """Return each stage's FLOP/s as a share of the device's best."""
        return {stage: flops[stage] / self.seconds_per_image[stage] / best_rate for stage in flops}


def benchmark_protocol(name: str, rounds: int, device: torch.device, images: int = TRAIN_IMAGES) -> dict[str, Any]:
    """Return the seconds of one CIFAR-10 seed. The peer would take hours, so its time is projected from a few steps."""
    settings = make_settings(PROTOCOLS[name])
    use_upstream = choose_backend("auto", [settings], "float32") == "vendor"
    precisions = ["float32", "bfloat16"] if has_bfloat16(device) else ["float32"]

    with ExitStack() as stack, console.task(name, 1 + len(_STAGES)) as advance:
        ours = {precision: _Contender(stack, device) for precision in precisions}
        executed_flops = {
            precision: contender.process.submit(_start_ours, settings, device, precision, images).result()
            for precision, contender in ours.items()
        }
        peer = _Contender(stack, device)
        peer.process.submit(_start_peer, settings, device, use_upstream).result()
        advance(1)

        best_rates = dict.fromkeys(precisions, 0.0)
        for stage in _STAGES:
            for precision, contender in ours.items():
                best_rates[precision] = max(best_rates[precision], _measure_best_flop_rate(device, precision))
                contender.time_stage(stage, rounds=1)
            if stage != "features":  # The peer computes its features inside its readout.
                peer.time_stage(stage, rounds)
            advance(1)

        results: dict[str, Any] = {
            "peer_is": "upstream" if use_upstream else "the literal equation",
            "images": images,
            "peer": peer.summarize(),
        }
        peer_seconds = results["peer"]["seconds"]
        for precision, contender in ours.items():
            summary = contender.summarize()
            best_rate = best_rates[precision]
            results[precision] = summary | {
                "best_gflops": best_rate / 1e9,
                "share_of_best": contender.compute_efficiency(count_equation_flops(settings), best_rate),
                "executed_share_of_best": contender.compute_efficiency(executed_flops[precision], best_rate),
                "ratio": {stage: peer_seconds[stage] / summary["seconds"][stage] for stage in ("hebbian", "whole")},
            }
    return results
