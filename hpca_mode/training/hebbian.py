"""The unsupervised stage: one loop for every network and backend."""

import time
from collections.abc import Callable
from typing import NamedTuple

import torch
from torch import Tensor

from hpca_mode import console
from hpca_mode.errors import Diverged
from hpca_mode.networks.convolutional import ConvolutionalNetwork
from hpca_mode.networks.interface import Learner
from hpca_mode.seeding import stream
from hpca_mode.settings import Settings, at_layer
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.dictionary import learn_dictionary
from hpca_mode.training.inputs import Inputs

#: With learning off, only BatchNorm's averages move, and they forget at 0.9 a batch: what came before
#: the last 200 batches weighs 7e-10, below float32's resolution.
REMEMBERED_BATCHES = 200
#: Steps between two looks at the weights' health. Only then does the host wait for a GPU.
CHECK_EVERY = 64


class Learned(NamedTuple):
    weight_change: list[float]
    seconds: float


def stages(settings: Settings) -> list[tuple[range, int]]:
    """The (layers, epoch) passes, in order."""
    hebbian, depth = settings.hebbian, settings.depth
    if settings.benchmark == "local" and settings.rule == "none":
        return []
    groups = [range(depth)] if hebbian.schedule == "consecutive" else [range(n, n + 1) for n in range(depth)]
    epochs = 1 if hebbian.schedule == "patches" else hebbian.epochs
    return [(layers, epoch) for layers in groups for epoch in range(epochs)]


def _check(sums: list[Tensor], layers: range, steps_done: int, settings: Settings) -> None:
    broken = (~torch.stack(sums).isfinite()).nonzero()
    if len(broken):
        step, column = broken[0].tolist()
        layer = layers[column]
        raise Diverged(
            f"the weights of layer {layer + 1} are not finite after step {steps_done - len(sums) + step + 1} "
            f"at rate {at_layer(settings.hebbian.rate, layer):g}; lower hebbian.rate"
        )


def learn_epoch(
    network: Learner,
    inputs: Inputs,
    settings: Settings,
    layers: range,
    epoch: int,
    chunk: int,
    advance: Callable[[int], None],
) -> None:
    size = settings.hebbian.batch_size
    order = inputs.epoch("hebbian", layers[0], epoch, drop_to=size if settings.benchmark == "local" else 1)
    generator = stream(inputs.seed, "augmentation", layers[0], epoch, device=inputs.device)
    frozen, batches = network.prefix(layers[0]), -(-len(order) // size)
    steps, sums = epoch * batches, []
    first_needed = steps + (batches - REMEMBERED_BATCHES if settings.rule == "none" else 0)
    # The frozen layers below take several batches at a time, which is faster and changes nothing.
    for items in order.split(size * max(1, chunk // size)):
        images = inputs.load(items, generator)
        if steps + len(items) // size < first_needed:
            steps += len(items) // size
        else:
            for batch in frozen(images).split(size):
                network.learn(batch, layers)
                steps += 1
                weights = network.weights()
                sums.append(torch.stack([weights[layer].sum() for layer in layers]))
        if len(sums) >= CHECK_EVERY:
            _check(sums, layers, steps, settings)
            sums.clear()
        advance(len(items))
    if sums:
        _check(sums, layers, steps, settings)


@torch.no_grad()
def learn_features(network: Learner, inputs: Inputs, settings: Settings, chunk: int, checkpoint: Checkpoint) -> Learned:
    """Returns ‖W − W₀‖/‖W₀‖ of each layer, and the time taken."""
    start = [weight.clone() for weight in network.weights()]
    done, seconds, changes = 0, 0.0, []
    if saved := checkpoint.load():
        network.restore(saved[0])
        done, seconds, changes = (saved[1][key] for key in ("stages", "seconds", "changes"))
    plan = stages(settings)
    for number, (layers, epoch) in enumerate(plan[done:], done + 1):
        began, name = time.perf_counter(), f"Hebbian stage {number} of {len(plan)}"
        if settings.hebbian.schedule == "patches":
            assert isinstance(network, ConvolutionalNetwork)
            with console.task(name, settings.patches.steps) as advance:
                changes.append(learn_dictionary(network, inputs, settings, layers[0], chunk, advance))
        else:
            with console.task(name, inputs.epoch_size) as advance:
                learn_epoch(network, inputs, settings, layers, epoch, chunk, advance)
        seconds += time.perf_counter() - began
        checkpoint.offer(network.state(), {"stages": number, "seconds": seconds, "changes": changes})
    moved = zip(network.weights(), start, strict=True)
    return Learned(
        changes or [float((now - then).double().norm() / then.double().norm()) for now, then in moved],
        seconds,
    )
