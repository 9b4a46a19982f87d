"""The batches of `hebbian.order: by-class`."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode import HebbianFeatures, HpcaError
from hpca_mode.data.split import UNLABELLED
from hpca_mode.learners.batches import Stage
from hpca_mode.support.seeding import make_generator
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer
from tests.helpers.samples import layered, split, tiny


def make_batches(order, **changes):
    """Return the batches of a supervised rule, which come with their labels."""
    settings = layered({"kind": "conv", "channels": 2}, rule="forward-forward", hebbian__order=order, **changes)
    return Trainer(settings, split(60, side=4), 0, Runtime()).batches


def read_epochs(batches, epochs):
    """Return the images and the labels of all the epochs."""
    all_batches = []
    for epoch in range(epochs):
        all_batches += batches.image_batches(Stage(range(1), epoch, epochs))
    assert len(all_batches) == epochs * batches.batches_per_epoch
    return torch.cat([batch.views[0] for batch in all_batches]), torch.cat([batch.labels for batch in all_batches])


@pytest.mark.medium
@given(
    epochs=st.integers(1, 4),
    batch_size=st.integers(1, 25),
    drop_last=st.booleans(),
    count=st.sampled_from([None, 31]),
    augmentation=st.sampled_from(["none", "flip"]),
)
def test_the_images_are_those_of_the_shuffled_order_sorted_by_class(epochs, batch_size, drop_last, count, augmentation):
    changes = {
        "hebbian__batch_size": batch_size,
        "hebbian__drop_last": drop_last,
        "hebbian__count": count,
        "augmentation": augmentation,
    }
    shuffled_images, shuffled_labels = read_epochs(make_batches("shuffled", **changes), epochs)
    images, labels = read_epochs(make_batches("by-class", **changes), epochs)

    order = shuffled_labels.argsort(stable=True)
    assert torch.equal(labels, shuffled_labels[order])
    assert torch.equal(images, shuffled_images[order])


def test_each_class_gets_its_share_of_the_steps_on_sampled_patches():
    labels = torch.tensor([2, 0, 2, 1] * 5)
    steps = make_batches("by-class").patch_indices(labels, 8, make_generator(0))
    assert [labels[indices].unique().item() for indices in steps] == [0, 0, 1, 1, 2, 2, 2, 2]


def test_an_unlabelled_image_raises_an_error():
    images = split(9)
    images.labels[0] = UNLABELLED
    with pytest.raises(HpcaError, match=r"hebbian\.images=labelled"):
        Trainer(tiny("softhebb", hebbian__order="by-class"), images, 0, Runtime())


def test_a_single_class_raises_an_error():
    transformer = HebbianFeatures(settings={"network.channels": [4], "hebbian.order": "by-class"})
    with pytest.raises(HpcaError, match="two or more classes"):
        transformer.fit(split(9).images)
