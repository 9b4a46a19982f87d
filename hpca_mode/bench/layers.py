"""Times a learning step of `HebbianConv2d` and `HebbianLinear` against the same step written by hand."""

import multiprocessing
import os
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from functools import partial
from typing import Any, NamedTuple
from unittest import mock

import torch

from hpca_mode.bench.by_hand import UPDATES, PlainLayer
from hpca_mode.bench.timing import time_in_turns
from hpca_mode.fastpaths.process import TUNING_VARIABLES
from hpca_mode.nn.base import HebbianLayer
from hpca_mode.nn.conv2d import HebbianConv2d
from hpca_mode.nn.linear import HebbianLinear

_CLASSES = 10


class LayerSize(NamedTuple):
    """A layer and its batch."""

    #: A function from the keywords that choose the rule to the layer.
    build: Callable[..., HebbianLayer]
    batch_shape: tuple[int, ...]
    #: The number of steps in one timing.
    steps: int


SIZES = {
    "HebbianConv2d, 1→16 channels, 16 images of 14×14": LayerSize(
        partial(HebbianConv2d, 1, 16, 5, padding=2), (16, 1, 14, 14), steps=20
    ),
    "HebbianConv2d, 3→96 channels, 32 images of 32×32": LayerSize(
        partial(HebbianConv2d, 3, 96, 5, padding=2), (32, 3, 32, 32), steps=1
    ),
    "HebbianConv2d, 96→384 channels, 32 images of 16×16": LayerSize(
        partial(HebbianConv2d, 96, 384, 3, padding=1), (32, 96, 16, 16), steps=1
    ),
    "HebbianLinear, 64→16, 32 samples": LayerSize(partial(HebbianLinear, 64, 16), (32, 64), steps=100),
    "HebbianLinear, 2,048→1,000, 512 samples": LayerSize(partial(HebbianLinear, 2048, 1000), (512, 2048), steps=1),
}


def copy_by_hand(layer: HebbianLayer, labels: torch.Tensor, generator: torch.Generator) -> PlainLayer:
    """Return a plain layer that has the weights and the state of this one."""
    state = {name.removeprefix("state_"): buffer.clone() for name, buffer in layer.named_buffers()}
    return PlainLayer(layer.weight.detach().clone(), state, layer.rate, labels, generator)


def _repeat(function: Callable[[], object], times: int) -> None:
    for _ in range(times):
        function()


def time_layer(rule: str, size: LayerSize, rounds: int, device: torch.device) -> dict[str, float]:
    """Return the seconds of one step of the layer, and of one by hand."""
    torch.manual_seed(0)
    layer = size.build(rule=rule, classes=_CLASSES).to(device)
    inputs, second = torch.randn(2, *size.batch_shape, device=device)
    labels = torch.randint(_CLASSES, (len(inputs),), device=device)
    step = partial(layer, inputs, labels, second)
    step()  # Földiák's rule spends its first step on a warm-up.
    plain = copy_by_hand(layer, labels, torch.Generator(device))
    steps = {"ours": step, "peer": partial(plain.step, rule, inputs, second)}
    seconds = time_in_turns({name: partial(_repeat, step, size.steps) for name, step in steps.items()}, rounds, device)
    return {name: total / size.steps for name, total in seconds.items()}


def _time_rules(size: LayerSize, rounds: int, device: torch.device) -> dict[str, dict[str, float]]:
    return {rule: time_layer(rule, size, rounds, device) for rule in UPDATES}


def benchmark_layers(rounds: int, device: torch.device) -> dict[str, Any]:
    """Return the seconds of a step for every size and every builtin rule.

    These layers run in a user's own program, so they are timed in a process without the command's tuning.
    """
    with mock.patch.dict(os.environ), ProcessPoolExecutor(1, multiprocessing.get_context("spawn")) as process:
        for name in TUNING_VARIABLES:
            os.environ.pop(name, None)
        return {title: process.submit(_time_rules, size, rounds, device).result() for title, size in SIZES.items()}
