"""Small torch modules of many kinds, for the invariants that every learner and its controls must keep.

Each is a whole learner with an ordinary training step. `update` replaces what that step does to the synapses:

- `own` leaves the step as it is;
- `nothing` puts the synapses back after it;
- `blind` puts them back, and then shrinks them and adds noise, which reads no image and no label.
"""

import random
from collections import deque
from typing import Literal

import numpy as np
import torch
from torch import nn
from torch.nn.functional import cross_entropy, one_hot
from torch.nn.utils import parametrizations

import hpca_mode

SHAPE = (3, 8, 8)
WIDTH = 4


class Convolutional(hpca_mode.Learner):
    """Two blocks and a head, trained by Adam. Most of the other classes change one part of it."""

    supervised = True
    update: Literal["own", "nothing", "blind"] = "own"

    def make_convolution(self, in_channels):
        return nn.Conv2d(in_channels, WIDTH, 3, padding=1)

    def make_activation(self):
        return [nn.Tanh()]

    def make_modules(self, shape, classes):
        self.blocks = nn.ModuleList()
        for in_channels in (shape[0], WIDTH):
            self.blocks.append(nn.Sequential(self.make_convolution(in_channels), *self.make_activation()))
        self.head = nn.Linear(WIDTH, classes)

    def build(self, shape, classes):
        self.make_modules(shape, classes)
        self.optimiser = torch.optim.Adam(self.parameters(), 0.02)
        self.noise = torch.Generator().manual_seed(self.trial.seed)

    def features(self, images):
        outputs = []
        for block in self.blocks:
            images = block(images)
            outputs.append(images)
        return outputs

    def loss(self, images, labels):
        return cross_entropy(self.head(self.features(images)[-1].mean((2, 3))), labels)

    def step(self, images, labels):
        self.optimiser.zero_grad()
        self.loss(images, labels).backward()
        self.optimiser.step()

    def learned_tensors(self):
        """Return what the step changes. It is listed here so that the tests do not ask the code that they test."""
        return [parameter for parameter in self.parameters() if not nn.parameter.is_lazy(parameter)]

    def learn(self, views, labels):
        originals = [tensor.detach().clone() for tensor in self.learned_tensors()]
        self.step(views[0], labels)
        if self.update == "own":
            return
        for tensor, value in zip(self.learned_tensors(), originals, strict=False):
            if self.update == "blind":
                value = 0.9 * value + 0.05 * torch.randn(value.shape, generator=self.noise)
            tensor.detach().copy_(value)


class BatchNorm(Convolutional):
    def make_activation(self):
        return [nn.BatchNorm2d(WIDTH), nn.ReLU(inplace=True)]


class CumulativeBatchNorm(Convolutional):
    def make_activation(self):
        return [nn.BatchNorm2d(WIDTH, momentum=None, affine=False), nn.Tanh()]


class InstanceNorm(Convolutional):
    def make_activation(self):
        return [nn.InstanceNorm2d(WIDTH, track_running_stats=True), nn.Tanh()]


class GroupAndLayerNorm(Convolutional):
    def make_activation(self):
        return [nn.GroupNorm(2, WIDTH), nn.PReLU(), nn.LayerNorm([WIDTH, 8, 8])]


class _RunningScale(nn.Module):
    def __init__(self):
        super().__init__()
        self.register_buffer("centre", torch.zeros(1, WIDTH, 1, 1))
        self.register_buffer("spread", torch.ones(WIDTH))

    def forward(self, inputs):
        if self.training:
            self.centre = 0.8 * self.centre + 0.2 * inputs.detach().mean((0, 2, 3), keepdim=True)
            self.spread.lerp_(inputs.detach().std((0, 2, 3)), 0.2)
        return (inputs - self.centre) / self.spread.view(-1, 1, 1).clone()


class HandWrittenNorm(Convolutional):
    def make_activation(self):
        return [_RunningScale(), nn.Tanh()]


class DropoutBeforeNorm(Convolutional):
    def make_activation(self):
        return [nn.Dropout(0.3), nn.BatchNorm2d(WIDTH), nn.Tanh()]


class FrozenInBuild(BatchNorm):
    def make_modules(self, shape, classes):
        super().make_modules(shape, classes)
        self.blocks[0][1].running_var.fill_(4)
        self.blocks[0].requires_grad_(False).eval()


class FrozenInTrain(BatchNorm):
    def train(self, mode=True):
        super().train(mode)
        self.blocks[0].eval()
        return self


class FrozenDuringLearning(BatchNorm):
    steps_taken = 0

    def step(self, images, labels):
        self.steps_taken += 1
        if self.steps_taken == 2:
            self.blocks[0].requires_grad_(False).eval()
        super().step(images, labels)


class SpectralNormHook(Convolutional):
    def make_convolution(self, in_channels):
        return nn.utils.spectral_norm(super().make_convolution(in_channels))


class SpectralNorm(Convolutional):
    def make_convolution(self, in_channels):
        return parametrizations.spectral_norm(super().make_convolution(in_channels))


class WeightNorm(Convolutional):
    def make_convolution(self, in_channels):
        return parametrizations.weight_norm(super().make_convolution(in_channels))


class ChannelsLastInMemory(BatchNorm):
    def make_convolution(self, in_channels):
        return super().make_convolution(in_channels).to(memory_format=torch.channels_last)


class TiedWeights(Convolutional):
    def make_modules(self, shape, classes):
        super().make_modules(shape, classes)
        self.blocks.append(self.blocks[1])


class LazyLayers(Convolutional):
    def make_convolution(self, in_channels):
        return nn.LazyConv2d(WIDTH, 3, padding=1)

    def make_activation(self):
        return [nn.LazyBatchNorm2d(), nn.Tanh()]


class LazyHead(BatchNorm):
    def make_modules(self, shape, classes):
        super().make_modules(shape, classes)
        self.head = nn.LazyLinear(classes)

    def learned_tensors(self):
        return list(self.blocks.parameters())


class LazyOptimiser(BatchNorm):
    def step(self, images, labels):
        if not hasattr(self, "late_optimiser"):
            self.late_optimiser = torch.optim.SGD(self.parameters(), 0.1, momentum=0.9)
        self.late_optimiser.zero_grad()
        self.loss(images, labels).backward()
        self.late_optimiser.step()


class Compiled(BatchNorm):
    def make_modules(self, shape, classes):
        super().make_modules(shape, classes)
        self.blocks[0] = torch.compile(self.blocks[0], backend="eager")


class Autocast(BatchNorm):
    def loss(self, images, labels):
        with torch.autocast("cpu", torch.bfloat16):
            return super().loss(images, labels)


class Scaled(Convolutional):
    """It trains in float16, with a gradient scaler."""

    def build(self, shape, classes):
        super().build(shape, classes)
        self.scaler = torch.amp.GradScaler("cpu", init_scale=2.0**20)

    def step(self, images, labels):
        self.optimiser.zero_grad()
        with torch.autocast("cpu", torch.float16):
            loss = self.loss(images, labels)
        self.scaler.scale(loss).backward()
        self.scaler.step(self.optimiser)
        self.scaler.update()


class Accumulating(BatchNorm):
    """Its gradients outlast an epoch, and its schedule takes its length from the trial."""

    def build(self, shape, classes):
        super().build(shape, classes)
        self.scheduler = torch.optim.lr_scheduler.CosineAnnealingLR(self.optimiser, self.trial.steps)
        self.steps_taken = 0

    def step(self, images, labels):
        self.loss(images, labels).backward()
        self.steps_taken += 1
        if self.steps_taken % 2 == 0:
            self.optimiser.step()
            self.optimiser.zero_grad()
            self.scheduler.step()


class _Memory:
    def __init__(self):
        self.batches = deque(maxlen=2)
        self.numpy = np.random.default_rng(0)
        self.legacy = np.random.RandomState(0)
        self.python = random.Random(0)
        self.gain = np.float32(1)


class Replay(BatchNorm):
    """It keeps earlier batches in a helper object, and draws from three kinds of random generator."""

    def build(self, shape, classes):
        super().build(shape, classes)
        self.memory = _Memory()

    def step(self, images, labels):
        memory = self.memory
        memory.batches.append((images, labels))
        memory.gain += np.float32(memory.numpy.random() + memory.legacy.rand() + memory.python.random()) / 10
        images, labels = memory.batches[0]
        super().step(float(memory.gain) * images, labels)


class ChangesItsInput(BatchNorm):
    def features(self, images):
        return super().features(images.sub_(0.5).view(-1).view(images.shape))


class ReadsTorchsSwitches(Convolutional):
    def features(self, images):
        with torch.backends.cudnn.flags(enabled=True, allow_tf32=torch.backends.cudnn.allow_tf32):
            assert torch.get_float32_matmul_precision()
            assert not torch.backends.cuda.matmul.allow_tf32
            return super().features(images)


class _LeakyIntegrateAndFire(nn.Module):
    """Spiking neurons with a surrogate gradient. The shape of their buffer follows the batch."""

    def __init__(self):
        super().__init__()
        self.register_buffer("potential", torch.zeros(1, 1))

    def forward(self, current):
        self.potential = torch.zeros_like(current)
        spikes = 0
        for _ in range(3):
            self.potential = 0.9 * self.potential + current
            soft = torch.sigmoid(4 * (self.potential - 0.3))
            spike = (self.potential > 0.3).float() + soft - soft.detach()
            self.potential = self.potential - 0.3 * spike.detach()
            spikes = spikes + spike
        return spikes / 3


class SpikingState(Convolutional):
    def make_activation(self):
        return [_LeakyIntegrateAndFire()]


class Settling(Convolutional):
    """Equilibrium propagation: the states follow the gradient of a function, which even `features` must take."""

    def make_modules(self, shape, classes):
        self.links = nn.ModuleList([nn.Linear(int(np.prod(shape)), 6), nn.Linear(6, classes)])

    def goodness(self, images, states, targets=None):
        hidden, output = states
        pixels = images.view(len(images), -1)
        total = (self.links[0](pixels) * hidden).sum() + (self.links[1](hidden) * output).sum()
        if targets is None:
            return total
        return total - 0.25 * (output - targets).square().sum()

    def settle(self, images, targets=None):
        states = [torch.zeros(len(images), link.out_features, requires_grad=True) for link in self.links]
        for _ in range(3):
            gradients = torch.autograd.grad(self.goodness(images, states, targets), states)
            states = [gradient.sigmoid().requires_grad_() for gradient in gradients]
        return states

    def features(self, images):
        return self.settle(images)

    def predict(self, images):
        return self.settle(images)[-1]

    def loss(self, images, labels):
        nudged = self.settle(images, one_hot(labels, self.links[-1].out_features))
        return self.goodness(images, self.settle(images)) - self.goodness(images, nudged)


class Oja(Convolutional):
    """Its weights are a buffer, which each step replaces."""

    supervised = False

    def make_modules(self, shape, classes):
        self.register_buffer("weight", 0.1 * torch.randn(6, int(np.prod(shape))))
        self.unused = nn.Parameter(torch.zeros(()))

    def learned_tensors(self):
        return [self.weight]

    def features(self, images):
        return [images.flatten(1) @ self.weight.T]

    def step(self, images, labels):
        outputs = self.features(images)[0]
        self.weight = self.weight + 1e-3 * outputs.T @ (images.flatten(1) - outputs @ self.weight)


class _Connection:
    def __init__(self, inputs):
        self.weight = torch.rand(inputs, 6)
        self.plastic_weight = self.weight


class Poisson(Oja):
    """Random spikes, adaptive thresholds, and weights outside the `state_dict` that every pass normalises."""

    stochastic = True

    def make_modules(self, shape, classes):
        self.connection = _Connection(int(np.prod(shape)))
        self.register_buffer("thresholds", torch.zeros(1, 6))
        self.unused = nn.Parameter(torch.zeros(()))

    def learned_tensors(self):
        return [self.connection.weight]

    def synapses(self):
        return {"input": self.connection.weight.T}

    def features(self, images):
        self.spikes = torch.poisson(3 * images.flatten(1))
        drive = self.spikes @ self.connection.weight - self.thresholds
        self.connection.weight /= self.connection.weight.norm(dim=0)
        return [drive]

    def step(self, images, labels):
        won = one_hot(self.features(images)[0].argmax(1), 6).float()
        self.thresholds += 0.1 * won.sum(0)
        self.connection.plastic_weight += 0.01 * self.spikes.T @ won


class OurLayer(Oja):
    def make_modules(self, shape, classes):
        self.layer = hpca_mode.HebbianConv2d(shape[0], WIDTH, 3, rule="bcm")
        self.norm = nn.BatchNorm2d(WIDTH)

    def learned_tensors(self):
        return [self.layer.weight]

    def features(self, images):
        return [self.norm(self.layer(images)).relu()]

    def step(self, images, labels):
        self.features(images)


def _is_learner(value):
    return isinstance(value, type) and issubclass(value, Convolutional)


#: Every learner above, by its name.
ZOO = {name: value for name, value in dict(globals()).items() if _is_learner(value)}
