"""Fixtures for the tests of the real upstreams."""

import shutil

import pytest
import torch

from tests.helpers.samples import split


@pytest.fixture
def images():
    """Two images of CIFAR-10's size, with pixels on 0–1."""
    return torch.from_numpy(split(2, side=32).images) / 255


@pytest.fixture
def copy_unpatched(tmp_path):
    """Return a function that copies an upstream's checkout without our patch files, and returns the folder."""

    def copy(upstream):
        folder = tmp_path / upstream.name
        shutil.copytree(upstream.folder, folder, ignore=shutil.ignore_patterns(".git", "images", "*.ipynb"))
        for path in upstream.patched_files():
            (folder / path).write_bytes(upstream.read_committed_file(path))
        return folder

    return copy
