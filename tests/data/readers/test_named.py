"""The named data sets, from small files that are laid out as their makers ship them."""

import gzip
import os
import pickle
import struct
from pathlib import Path

import numpy as np
import pytest
from scipy.io import savemat
from torchvision.datasets import CIFAR10, CIFAR100, SVHN

from hpca_mode.data.dataset import Dataset
from hpca_mode.data.readers import named
from hpca_mode.data.split import UNLABELLED, Split
from hpca_mode.errors import HpcaError
from hpca_mode.support.files import cache_folder
from tests.helpers.image_files import load
from tests.helpers.samples import stripes

STL_COUNTS = {"train": 10, "unlabeled": 6, "test": 10}
STL_IMAGE_BYTES = 3 * 96 * 96


@pytest.fixture
def stl10_folder():
    """A small STL-10 in the cache. The second byte of each image file is its only 255."""
    folder = cache_folder() / "stl10_binary"
    folder.mkdir(parents=True)
    for name, count in STL_COUNTS.items():
        images = np.random.RandomState(count).randint(0, 200, (count, STL_IMAGE_BYTES), np.uint8)
        images[0, 1] = 255
        images.tofile(folder / f"{name}_X.bin")
        if name != "unlabeled":
            (np.arange(count) % 10 + 1).astype(np.uint8).tofile(folder / f"{name}_y.bin")
    return folder


@pytest.fixture
def complete_stl10_folder(stl10_folder, monkeypatch):
    """The same files, counted as all of STL-10."""
    monkeypatch.setattr(named, "_STL_COUNTS", STL_COUNTS)
    return stl10_folder


@pytest.fixture
def mnist_folder():
    """An MNIST of two training images and two test images, put in the cache by hand."""
    folder = cache_folder() / "MNIST/raw"
    folder.mkdir(parents=True)
    for split in ("train", "t10k"):
        (folder / f"{split}-images-idx3-ubyte").write_bytes(struct.pack(">4i", 0x803, 2, 28, 28) + bytes(2 * 784))
        (folder / f"{split}-labels-idx1-ubyte").write_bytes(struct.pack(">2i", 0x801, 2) + bytes([3, 4]))
    return folder


@pytest.mark.medium
def test_the_embedded_digits_are_split_by_class():
    data = named.load_mnist_5k()
    assert np.bincount(data.train.labels).tolist() == [400] * 10
    assert np.bincount(data.test.labels).tolist() == [100] * 10


def test_stl10_is_read_column_by_column_with_its_unlabelled_images_last(stl10_folder):
    data = load("stl10")
    assert np.argwhere(data.train.images[0] == 255).tolist() == [[0, 1, 0]]
    assert data.train.labels.tolist() == [*range(10), *[UNLABELLED] * 6]
    assert data.name == "stl10-subset"
    assert data.protocol == "stl10"


def test_stl10_cut_off_within_an_image_is_reported(stl10_folder):
    os.truncate(stl10_folder / "test_X.bin", 30000)
    with pytest.raises(HpcaError, match=r"test_X\.bin is cut off.*delete it"):
        load("stl10")


def test_stl10_cut_off_between_unlabelled_images_is_reported(complete_stl10_folder):
    assert load("stl10").name == "stl10"
    os.truncate(complete_stl10_folder / "unlabeled_X.bin", 5 * STL_IMAGE_BYTES)
    with pytest.raises(HpcaError, match=r"unlabeled_X\.bin is cut off"):
        load("stl10")


@pytest.mark.medium
@pytest.mark.parametrize(
    ("study", "condition", "size", "has_four_layers"),
    [
        ("softhebb", "softhebb-hpca", "network.channels=[4,4,4,4]", True),
        ("modular", "modular-hpca-common", "network.channels=[4,4,4,4]", True),
        ("local", "lc", "local.units=64", False),
    ],
)
def test_stl10_brings_its_own_protocol(study, condition, size, has_four_layers, stl10_folder, hpca):
    flags = ["--scale=paper", "--data=stl10", "--seeds=1", "--backend=builtin", "--out=out"]
    flags += ["--set=readout.epochs=1", "--set=hebbian.epochs=1", f"--set={size}"]
    outcome = hpca("run", study, "--only", condition, *flags)
    assert outcome.status == 0, outcome.err
    assert ("weight_change_4" in Path("out/runs.csv").read_text()) == has_four_layers


@pytest.mark.medium
def test_stl10_without_its_unlabelled_images_runs_the_conditions_that_need_none(complete_stl10_folder, hpca):
    (complete_stl10_folder / "unlabeled_X.bin").unlink()
    assert load("stl10").name == "stl10"
    flags = ("--data=stl10", "--seeds=1", "--backend=builtin", "--set=readout.epochs=1")
    assert hpca("run", "local", "--only=lc", "--set=local.units=32", *flags).status == 0
    assert "no unlabelled images" in hpca("run", "softhebb", "--only=softhebb", *flags).refusal()


def test_an_incomplete_mnist_is_read_as_a_subset(mnist_folder):
    data = load("mnist")
    assert data.name == "mnist-subset"
    assert data.test.labels.tolist() == [3, 4]


@pytest.mark.parametrize("size", [900, 10, 0])
def test_an_mnist_file_that_is_cut_off_is_reported(size, mnist_folder):
    os.truncate(mnist_folder / "train-images-idx3-ubyte", size)
    with pytest.raises(HpcaError, match=r"train-images-idx3-ubyte is cut off.*delete it"):
        load("mnist")


@pytest.mark.parametrize("name", ["mnist", "fashion-mnist", "cifar10", "cifar10-5k", "cifar100", "svhn", "stl10"])
def test_a_failed_download_says_where_to_put_the_files(name, monkeypatch):
    def download_a_fragment(url, path, *_):
        Path(path).write_bytes(gzip.compress(b"part")[:9])

    monkeypatch.setattr("torchvision.datasets.utils._get_redirect_url", lambda url, **_: url)
    monkeypatch.setattr("torchvision.datasets.utils._urlretrieve", download_a_fragment)
    message = rf"{name.removesuffix('-5k')} is missing or cut off.*put .*\.(gz|mat).* in {cache_folder()}"
    with pytest.raises(HpcaError, match=message):
        load(name)


def save_svhn(images, labels):
    arrays = {"X": images.transpose(1, 2, 3, 0), "y": (labels[:, None] - 1) % 10 + 1}  # The digit 0 is stored as 10.
    for split in ("train", "test"):
        savemat(cache_folder() / f"{split}_32x32.mat", arrays)


def save_cifar(dataset_class, images, labels):
    folder = cache_folder() / dataset_class.base_folder
    folder.mkdir()
    batch = {
        "data": images.transpose(0, 3, 1, 2).reshape(len(images), -1),
        "fine_labels": labels.tolist(),
        dataset_class.meta["key"]: ["a", "b", "c"],
    }
    names = [name for name, _checksum in dataset_class.train_list + dataset_class.test_list]
    for name in (*names, dataset_class.meta["filename"]):
        (folder / name).write_bytes(pickle.dumps(batch))


@pytest.mark.parametrize(("name", "dataset_class"), [("cifar10", CIFAR10), ("cifar100", CIFAR100), ("svhn", SVHN)])
def test_a_complete_cache_is_read_without_a_lock(name, dataset_class, monkeypatch):
    images, labels = stripes(12, side=32)
    cache_folder().mkdir()
    if name == "svhn":
        save_svhn(images, labels)
    else:
        save_cifar(dataset_class, images, labels)
    # These small files cannot have the real checksums.
    monkeypatch.setattr(f"{dataset_class.__module__}.check_integrity", lambda *_: True)
    monkeypatch.setattr(named, "FileLock", pytest.fail)
    data = load(name)
    assert np.array_equal(data.test.images, images.transpose(0, 3, 1, 2))
    assert data.test.labels.tolist() == labels.tolist()


def make_shuffled_split(count, seed):
    """Return `count` distinct images of two pixels, in a random order."""
    numbers = np.random.RandomState(seed).permutation(count).astype("<u2")
    return Split(numbers.view(np.uint8).reshape(-1, 1, 1, 2), numbers.astype(int) % 10)


@pytest.mark.medium
def test_cifar10_5k_is_the_same_sample_whatever_the_order_of_cifar10():
    samples = []
    for seed in (0, 1):
        cifar10 = Dataset("cifar10", (), make_shuffled_split(50_000, seed), make_shuffled_split(10_000, seed))
        samples.append(named.sample_cifar10_5k(cifar10))
    assert samples[0].digest == samples[1].digest
    assert len(samples[0].train) == 5000
    assert len(samples[0].test) == 2000
