"""Helpers that make splits in which some images are noisy copies of others."""

import numpy as np
from scipy.spatial.distance import cdist

from hpca_mode.data.split import Split
from tests.helpers.samples import split

#: Two hundred distinct images. Image n has the class n % 3.
ORIGINALS = split(200)


def add_noise(images, seed=0, levels=2):
    """Add up to this many grey levels of uniform noise to uint8 images."""
    noise = np.random.RandomState(seed).randint(-levels, levels + 1, images.shape)
    return (images + noise).clip(0, 255).astype(np.uint8)


def make_noisy_split(*row_ranges, seed=0):
    """Return a split of these rows of ORIGINALS, each with noise of its own."""
    rows = np.concatenate(row_ranges)
    return Split(add_noise(ORIGINALS.take(rows), seed), ORIGINALS.labels[rows])


def find_originals(copies):
    """Return the row of ORIGINALS that is nearest to each image of a split, without using the code under test."""
    distances = cdist(copies.images.reshape(len(copies), -1), ORIGINALS.images.reshape(len(ORIGINALS), -1))
    return distances.argmin(1).tolist()
