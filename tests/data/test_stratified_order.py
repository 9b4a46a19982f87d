"""The order of images in which every batch holds each class equally often."""

import torch
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.data.loader import stratified_order


@given(classes=st.integers(1, 5), images_per_class=st.integers(1, 6))
def test_stratified_batches_hold_every_class_equally(classes, images_per_class):
    labels = torch.arange(classes).repeat_interleave(images_per_class)
    order = stratified_order(labels, torch.Generator().manual_seed(0))
    assert sorted(order.tolist()) == list(range(len(labels)))
    for batch in labels[order].split(classes):
        assert len(batch.unique()) == classes
