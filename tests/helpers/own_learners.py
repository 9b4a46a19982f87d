"""The source of a user's learners, for tests that write it to a file such as mine.py."""

MINE = """
import numpy as np
import torch
from torch import nn

import hpca_mode


class Greedy(hpca_mode.Learner):
    width: int = 4
    supervised = True

    def build(self, shape, classes):
        sizes = [shape[0], self.width, 2 * self.width]
        self.blocks = nn.ModuleList(
            nn.Sequential(nn.Conv2d(a, b, 3, padding=1), nn.BatchNorm2d(b), nn.ReLU(), nn.MaxPool2d(2))
            for a, b in zip(sizes, sizes[1:])
        )
        self.heads = nn.ModuleList(
            nn.Sequential(nn.AdaptiveAvgPool2d(2), nn.Flatten(), nn.Dropout(0.1), nn.Linear(4 * b, classes))
            for b in sizes[1:]
        )
        self.optimiser = torch.optim.Adam(self.parameters(), 2e-2)

    def features(self, images):
        hidden = self.blocks[0](images)
        return [hidden, self.blocks[1](hidden)]

    def learn(self, views, labels):
        z = views[0]
        loss = 0
        for block, head in zip(self.blocks, self.heads):
            z = block(z.detach())
            loss = loss + nn.functional.cross_entropy(head(z), labels)
        self.optimiser.zero_grad()
        loss.backward()
        self.optimiser.step()


class Scheduled(Greedy):
    def build(self, shape, classes):
        super().build(shape, classes)
        self.schedulers = [torch.optim.lr_scheduler.MultiStepLR(self.optimiser, [4, 9])]
        self.count = 0
        self.drift = torch.zeros(())
        self.generator = torch.Generator().manual_seed(1)

    def learn(self, views, labels):
        self.count += 1
        self.drift = self.drift + torch.rand((), generator=self.generator)
        super().learn([views[0] + 0.01 * self.count * self.drift], labels)
        self.schedulers[0].step()
        self.optimiser.param_groups[0]["eps"] = np.exp(-10.0 - self.count)


class Hebbian(hpca_mode.Learner):
    def build(self, shape, classes):
        self.layer = hpca_mode.HebbianConv2d(shape[0], 4, 3)
        self.norm = nn.BatchNorm2d(4)

    def features(self, images):
        return [self.norm(self.layer(images)).relu().mean((2, 3))]

    def learn(self, views, labels):
        assert labels is None
        self.features(views[0])


class IgnoresImages(hpca_mode.Learner):
    def build(self, shape, classes):
        self.weight = nn.Parameter(torch.randn(9, shape[0] * shape[1] * shape[2]))

    def features(self, images):
        return [(images.flatten(1) @ self.weight.T).relu()]

    def learn(self, views, labels):
        self.weight.data.mul_(0.9).add_(0.1 * torch.randn_like(self.weight))


class ThreeViews(IgnoresImages):
    views: int = 3

    def learn(self, views, labels):
        self.seen = [view.clone() for view in views]


class RandomFeatures(IgnoresImages):
    def features(self, images):
        return [nn.functional.dropout(super().features(images)[0])]


class BatchDependentFeatures(IgnoresImages):
    def features(self, images):
        return super().features(images - images.mean(0))


class UnsavedAttribute(IgnoresImages):
    shift = 0

    def features(self, images):
        return super().features(images + self.shift)

    def learn(self, views, labels):
        self.shift = views[0].mean()


class ReturnsNoList(IgnoresImages):
    def features(self, images):
        return super().features(images)[0]


class Exploding(IgnoresImages):
    def learn(self, views, labels):
        self.weight.data.mul_(1e20)


class Broken(IgnoresImages):
    def learn(self, views, labels):
        raise KeyError("oops")


class Weightless(IgnoresImages):
    def build(self, shape, classes):
        pass

    def features(self, images):
        return [images]


class LacksFeatures(hpca_mode.Learner):
    def build(self, shape, classes):
        pass


class NotALearner(nn.Module):
    pass
"""
