"""Torch Datasets that are passed in Python."""

from pathlib import Path

import pytest
import torch
from torch.utils.data import ConcatDataset, Subset, random_split
from torchvision import transforms
from torchvision.datasets import ImageFolder

from hpca_mode.data.readers.python_objects import save_as_npz
from hpca_mode.errors import HpcaError
from tests.helpers.image_files import PIXELS, find_classes_by_index, load, save_images
from tests.helpers.image_tables import SPECIES, SPECIES_BY_INDEX


def make_image_folder(name, classes, **options):
    """Return an ImageFolder with three images per class."""
    files = (f"{class_name}/{name}{n}.png" for class_name in classes for n in range(3))
    return ImageFolder(save_images(Path(name), *files), **options)


@pytest.mark.medium
def test_the_classes_of_two_datasets_are_matched_by_name():
    train = make_image_folder("train", ["ant", "bee", "cow"])
    test = make_image_folder("test", ["bee", "cow"])
    folder_digest = load(".").digest
    assert load(save_as_npz({"test": test, "train": train})).digest == folder_digest
    assert load(save_as_npz((train, Subset(test, range(6))))).digest == folder_digest


@pytest.mark.medium
def test_a_test_dataset_with_an_extra_class_raises():
    train = make_image_folder("train", ["bee", "cow"])
    test = make_image_folder("test", ["ant", "bee", "cow"])
    with pytest.raises(HpcaError, match="test class 'ant' has no training images"):
        load(save_as_npz((train, test)))


@pytest.mark.medium
def test_labels_that_a_target_transform_has_aligned_are_kept():
    train = make_image_folder("train", ["ant", "bee", "cow"])
    test = make_image_folder("test", ["bee", "cow"], target_transform=lambda label: label + 1)
    assert load(save_as_npz((train, test))).test.labels.tolist() == [1, 1, 1, 2, 2, 2]


@pytest.mark.medium
@pytest.mark.parametrize(
    ("transform", "names"),
    [(lambda label: 2 - label, ["ant", "bee", "cow"]), (lambda label: int(label > 0), ["ant", "1", "1"])],
)
def test_class_names_follow_a_target_transform(transform, names):
    train = make_image_folder("train", ["ant", "bee", "cow"], target_transform=transform)
    test = make_image_folder("test", ["ant", "bee", "cow"], target_transform=transform)
    data = load(save_as_npz((train, test)))
    assert [data.classes[label] for label in data.test.labels[::3]] == names


@pytest.mark.medium
def test_class_names_survive_concatenating_and_splitting():
    both = ConcatDataset([make_image_folder("a", ["bee", "cow"]), make_image_folder("b", ["ant", "bee"])])
    train, test = random_split(both, [11, 1], torch.Generator().manual_seed(0))
    data = load(save_as_npz((train, test)))
    names = [data.classes[label] for label in (*data.train.labels, *data.test.labels)]
    assert sorted(names) == ["ant"] * 3 + ["bee"] * 6 + ["cow"] * 3


@pytest.mark.parametrize(("image_key", "label_key"), [("pixel_values", "labels"), ("image", "target"), ("x", "y")])
def test_items_may_be_mappings_with_any_usual_keys(image_key, label_key):
    items = [{image_key: PIXELS[n], label_key: species} for n, species in enumerate(SPECIES)]
    assert find_classes_by_index(load(save_as_npz(items))) == SPECIES_BY_INDEX


def test_items_without_a_label_key_raise_and_name_their_keys():
    with pytest.raises(HpcaError, match="have the keys image, dx"):
        save_as_npz([{"image": PIXELS[0], "dx": 1}] * 3)


@pytest.mark.parametrize("transform", [transforms.RandomHorizontalFlip(0.05), transforms.ColorJitter(0.2)])
def test_a_random_transform_raises_and_is_named(transform):
    torch.manual_seed(0)
    dataset = make_image_folder("a", ["ant", "bee"], transform=transforms.Compose([transform, transforms.ToTensor()]))
    with pytest.raises(HpcaError, match=rf"{type(transform).__name__}.*hebbian\.views"):
        save_as_npz(Subset(dataset, range(6)))
