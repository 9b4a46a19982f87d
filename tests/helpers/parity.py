"""A few learning steps of any backend. `python -m tests.helpers.parity` records the vendor backend's numbers."""

import json

import torch

from hpca_mode.layers.interface import Step, chain
from hpca_mode.learners.layer_list import layer_groups
from tests.helpers.paths import PROJECT
from tests.helpers.samples import CPU, build, condition, features_of, split

RECORDED = PROJECT / "tests/stored" / "vendor.json"
CONDITIONS = [
    *(f"softhebb{end}" for end in ("", "-hpca", "-hpca-competitive", "-alternative-schedule", "-none")),
    *(f"modular{end}" for end in ("-bcm", "-hpca", "-hpca-competitive", "-bcm-none")),
]


@torch.no_grad()
def few_steps(backend, name, channels="[64,64,16]", device=CPU):
    """The initial weights, their changes after three steps a layer, and the features then."""
    settings = condition(name, network__channels=channels)
    network = build(backend, settings, (3, 16, 16), 1, device)
    images = torch.from_numpy(split(12, side=16).images).to(device) / 255
    start = [weight.clone() for weight in network.weight_matrices()]
    for layers in layer_groups(settings):
        for batch in chain(network.frozen_layers(layers[0]))(images).split(4):
            network.take_batch([batch], Step(layers=layers))
    changes = [now - then for now, then in zip(network.weight_matrices(), start, strict=True)]
    return start, changes, features_of(network)(images)


def digest(tensor):
    """The largest magnitude, then five values spread over the tensor."""
    values = tensor.flatten()
    return [float(values.abs().max()), *values[:: len(values) // 5 + 1].tolist()]


def digests(backend, name):
    start, changes, features = few_steps(backend, name)
    return [digest(tensor) for tensor in (*start, *changes, features)]


if __name__ == "__main__":
    lines = [
        f'"{name}": {json.dumps([[float(f"{v:.7g}") for v in row] for row in digests("vendor", name)])}'
        for name in CONDITIONS
    ]
    RECORDED.write_text("{\n" + ",\n".join(lines) + "\n}\n")
