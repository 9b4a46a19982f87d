"""Writes CIFAR-10 whitened by a ZCA that has seen the test images too, as the modular upstream's has.

    python results/studies/whiten_with_test.py cifar10 cifar10-whitened-with-test.npz 0.001
    python results/studies/whiten_with_test.py cifar10 cifar10-whitened-with-test-epsilon.npz 0.004

The number is ZCA's epsilon. This is for the experiments in docs/paper.md. It is no setting, because it lets test
images into a fit.
"""

import sys

import numpy as np
import torch

from hpca_mode.data.dataset import Split
from hpca_mode.data.sources import load
from hpca_mode.learn.preprocessing import Zca

source, target, epsilon = sys.argv[1:]
data = load(source)
images = np.concatenate([*data.train.chunks(), *data.test.chunks()])
zca, count = Zca(data.train.pixels, float(epsilon)), len(data.train)
zca.fit(Split(images, np.concatenate([data.train.labels, data.test.labels])))
white = torch.cat([zca(part) for part in torch.from_numpy(images).split(1000)])
print(f"Mean square: {white[:count].square().mean():.4f} in training, {white[count:].square().mean():.4f} in test")
# Onto 0–1, as pixels must be. The network's first BatchNorm undoes it.
white = ((white - white.min()) / (white.max() - white.min())).numpy()
np.savez(target, x_train=white[:count], y_train=data.train.labels, x_test=white[count:], y_test=data.test.labels)
