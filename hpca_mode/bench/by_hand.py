"""Each builtin rule as a user would write it in plain torch, which is the peer of `HebbianConv2d` and `HebbianLinear`.

The rules have their default options. A response has its units in dimension 1, so the same code serves a convolution
(B×O×H×W) and a linear layer (B×O).
"""

from collections.abc import Callable
from dataclasses import dataclass

import torch
from torch import Tensor
from torch.nn import functional as F
from torch.nn.grad import conv2d_weight


@dataclass
class PlainLayer:
    """The weights and the state of a linear layer, or of a convolution that keeps the size of its input."""

    weight: Tensor
    state: dict[str, Tensor]
    rate: float
    labels: Tensor
    generator: torch.Generator

    @property
    def matrix(self) -> Tensor:
        """The weights W, O×D."""
        return self.weight.flatten(1)

    def respond(self, inputs: Tensor, matrix: Tensor | None = None) -> Tensor:
        """Return the response to the weights, or to another O×D matrix."""
        weight = self.weight if matrix is None else matrix.reshape(self.weight.shape)
        if inputs.ndim == 2:
            return F.linear(inputs, weight)
        return F.conv2d(inputs, weight, padding=weight.shape[-1] // 2)

    def correlate(self, inputs: Tensor, activity: Tensor) -> Tensor:
        """Return ZᵀP, O×D."""
        if inputs.ndim == 2:
            return activity.T @ inputs
        padding = self.weight.shape[-1] // 2
        correlation: Tensor = conv2d_weight(inputs, self.weight.shape, activity, padding=padding)
        return correlation.flatten(1)

    def patches(self, inputs: Tensor) -> Tensor:
        """Return P, N×D."""
        if inputs.ndim == 2:
            return inputs
        side = self.weight.shape[-1]
        return F.unfold(inputs, side, padding=side // 2).mT.flatten(0, 1)

    def step(self, rule: str, inputs: Tensor, second: Tensor) -> None:
        """Compute the response, and take one `scaled` step."""
        update = UPDATES[rule](self, inputs, second)
        self.matrix.add_(update, alpha=self.rate / (float(update.abs().max()) + 1e-30))


def _rows(values: Tensor) -> Tensor:
    return values.movedim(1, -1).flatten(0, -2)


def _count(values: Tensor) -> int:
    return values.numel() // values.shape[1]


def _total(values: Tensor) -> Tensor:
    """Return each unit's sum over the patches, O×1."""
    return values.sum([0, *range(2, values.ndim)]).unsqueeze(1)


def _one_hot_winner(response: Tensor) -> Tensor:
    return torch.zeros_like(response).scatter_(1, response.argmax(1, keepdim=True), 1)


def _instar_update(layer: PlainLayer, inputs: Tensor, activity: Tensor) -> Tensor:
    return (layer.correlate(inputs, activity) - _total(activity) * layer.matrix) / _count(activity)


def _hpca(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    response = layer.respond(inputs)
    rows = _rows(response)
    if inputs.ndim == 2:
        return rows.T @ (inputs - rows @ layer.matrix) / len(rows)
    return (layer.correlate(inputs, response) - rows.T @ rows @ layer.matrix) / len(rows)


def _softhebb(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    response = layer.respond(inputs)
    probabilities = response.softmax(1)
    largest, winner = probabilities.max(1, keepdim=True)
    activity = (-probabilities).scatter_(1, winner, largest)
    return layer.correlate(inputs, activity) - _total(activity * response) * layer.matrix


def _bcm(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    response = layer.respond(inputs)
    activity = response * _one_hot_winner(response)
    threshold = layer.state["threshold"].lerp_(_total(activity.square())[:, 0] / _count(activity), 0.5)
    return layer.correlate(inputs, activity * (activity - threshold.view(-1, *[1] * (inputs.ndim - 2))))


def _oja(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    response = layer.respond(inputs)
    return (layer.correlate(inputs, response) - _total(response.square()) * layer.matrix) / _count(response)


def _sanger(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    response = layer.respond(inputs)
    rows = _rows(response)
    return (layer.correlate(inputs, response) - torch.tril(rows.T @ rows) @ layer.matrix) / len(rows)


def _instar(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    return _instar_update(layer, inputs, _one_hot_winner(layer.respond(inputs)))


def _krotov(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    response = layer.respond(inputs)
    ranking = response.topk(2, dim=1).indices
    activity = torch.zeros_like(response).scatter_(1, ranking[:, :1], 1).scatter_(1, ranking[:, 1:], -0.4)
    return (layer.correlate(inputs, activity) - _total(activity * response) * layer.matrix) / _count(response)


def _trace(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    trace = (_one_hot_winner(layer.respond(inputs)) + _one_hot_winner(layer.respond(second))) / 2
    return (_instar_update(layer, inputs, trace) + _instar_update(layer, second, trace)) / 2


def _similarity_matching(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    lateral = layer.state["lateral"]
    leak = 0.01 * torch.eye(len(lateral), device=lateral.device)
    response = layer.respond(inputs, torch.linalg.solve(lateral + leak, layer.matrix))
    rows = _rows(response)
    lateral.lerp_(rows.T @ rows / len(rows), 0.02)
    return layer.correlate(inputs, response) / len(rows) - layer.matrix


def _foldiak(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    """Return the update of a step after the warm-up."""
    lateral = layer.state["lateral"]
    threshold = layer.state["threshold"]
    products = layer.respond(inputs).movedim(1, -1)
    drive = products - threshold
    response = torch.zeros_like(drive)
    for _ in range(12):
        response = response.lerp(torch.sigmoid(10 * (drive + response @ lateral)), 0.5)
    fired = (response > 0.5).float()
    rows = fired.flatten(0, -2)
    lateral.sub_(rows.T @ rows / len(rows) - 0.1**2, alpha=0.1).clamp_max_(0).fill_diagonal_(0)
    threshold.add_(rows.mean(0) - 0.1, alpha=0.02)
    return _instar_update(layer, inputs, fired.movedim(-1, 1))


def _hpca_online(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    """Return the update of a step after the first ten."""
    lateral = layer.state["lateral"]
    layer.respond(inputs, layer.matrix @ lateral)
    patches = layer.patches(inputs)
    if len(patches) > 512:
        patches = patches[torch.randperm(len(patches), generator=layer.generator, device=patches.device)[:512]]
    whitened = patches @ lateral
    identity = torch.eye(len(lateral), device=lateral.device)
    lateral += 0.005 * (identity - whitened.T @ whitened / len(patches) - 3 * lateral)

    response = whitened @ layer.matrix.T
    values, units = response.topk(max(1, round(0.02 * len(layer.matrix))))
    activity = torch.zeros_like(response).scatter_(1, units, values.relu())
    batch_energy = activity.square().mean(0)
    energy = torch.maximum(layer.state["energy"].lerp_(batch_energy, 0.1), batch_energy)
    return activity.T @ (whitened - activity @ layer.matrix) / (len(patches) * energy + 1e-12).unsqueeze(1)


@torch.enable_grad()
def _forward_forward(layer: PlainLayer, inputs: Tensor, second: Tensor) -> Tensor:
    layer.respond(inputs)
    matrix = layer.matrix.detach().requires_grad_()
    label_weight = layer.state["labels"].detach().requires_grad_()
    classes = len(label_weight)
    offsets = torch.randint(1, classes, layer.labels.shape, generator=layer.generator, device=inputs.device)
    drive = (F.normalize(layer.patches(inputs), dim=1) @ matrix.T).unflatten(0, (len(inputs), -1))
    positive = (drive + label_weight[layer.labels, None]).relu().square().mean((1, 2))
    negative = (drive + label_weight[(layer.labels + offsets) % classes, None]).relu().square().mean((1, 2))
    loss = (F.softplus(1 - positive) + F.softplus(negative - 1)).mean()
    gradient, label_gradient = torch.autograd.grad(loss, [matrix, label_weight])
    layer.state["labels"] -= layer.rate * label_gradient / (label_gradient.abs().max() + 1e-30)
    return -gradient


#: For each rule, a function from the layer and two views of a batch to the update G. It also changes the state.
UPDATES: dict[str, Callable[[PlainLayer, Tensor, Tensor], Tensor]] = {
    "hpca": _hpca,
    "softhebb": _softhebb,
    "bcm": _bcm,
    "oja": _oja,
    "sanger": _sanger,
    "instar": _instar,
    "krotov": _krotov,
    "trace": _trace,
    "similarity-matching": _similarity_matching,
    "foldiak": _foldiak,
    "hpca-online": _hpca_online,
    "forward-forward": _forward_forward,
}
