"""A few learning steps of either backend, for comparing the two.

`python -m tests.helpers.parity` records the vendor backend's numbers, so that a machine without the upstreams can
compare with them too.
"""

import json
from typing import NamedTuple

import torch

from hpca_mode.layers.interface import StepInfo, chain
from hpca_mode.learners.layer_list import layer_groups
from tests.helpers.paths import PROJECT
from tests.helpers.samples import CPU, build, condition, features_of, split

RECORDED = PROJECT / "tests/stored/vendor.json"
CONDITIONS = [
    "softhebb",
    "softhebb-hpca",
    "softhebb-hpca-competitive",
    "softhebb-alternative-schedule",
    "softhebb-none",
    "modular-bcm",
    "modular-hpca",
    "modular-hpca-competitive",
    "modular-bcm-none",
]


class ShortTraining(NamedTuple):
    """The result of `few_steps`. The lists have a tensor for each layer."""

    initial_weights: list[torch.Tensor]
    weight_changes: list[torch.Tensor]
    features: torch.Tensor


@torch.no_grad()
def few_steps(backend, name, channels="[64,64,16]", device=CPU):
    """Train each layer of a bundled condition for three steps."""
    settings = condition(name, network__channels=channels)
    network = build(backend, settings, (3, 16, 16), 1, device)
    images = torch.from_numpy(split(12, side=16).images).to(device) / 255
    initial_weights = [weight.clone() for weight in network.weight_matrices()]
    for layers in layer_groups(settings):
        inputs = chain(network.frozen_layers(layers[0]))(images)
        for batch in inputs.split(4):
            network.train_step([batch], StepInfo(layers=layers))
    changes = [after - before for after, before in zip(network.weight_matrices(), initial_weights, strict=True)]
    return ShortTraining(initial_weights, changes, features_of(network)(images))


def digest_training(backend, name):
    """Return, for each tensor of `few_steps`, its largest magnitude and then five values spread over it."""
    training = few_steps(backend, name)
    digests = []
    for tensor in (*training.initial_weights, *training.weight_changes, training.features):
        values = tensor.flatten()
        stride = len(values) // 5 + 1
        digests.append([float(values.abs().max()), *values[::stride].tolist()])
    return digests


def record_vendor_numbers():
    """Write the vendor backend's digests, to seven digits, with one line for each condition."""
    lines = []
    for name in CONDITIONS:
        rounded = [[float(f"{value:.7g}") for value in digest] for digest in digest_training("vendor", name)]
        lines.append(f'"{name}": {json.dumps(rounded)}')
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")


if __name__ == "__main__":
    record_vendor_numbers()
