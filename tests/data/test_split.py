"""Holding out a part of a split."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.data.split import UNLABELLED, Split
from tests.helpers.noisy_copies import ORIGINALS, add_noise, find_originals, make_noisy_split

pytestmark = pytest.mark.medium


@given(class_sizes=st.lists(st.integers(2, 20), min_size=2, max_size=5), share=st.floats(0.05, 0.95))
def test_holding_out_loses_no_image_and_leaves_every_class_on_both_sides(class_sizes, share):
    labels = np.repeat(np.arange(len(class_sizes)), class_sizes)
    train, held_out = Split(ORIGINALS.images[: len(labels)], labels).hold_out(share)
    assert sorted([*find_originals(train), *find_originals(held_out)]) == list(range(len(labels)))
    assert set(train.labels) == set(labels)
    assert set(held_out.labels) == set(labels)


@given(
    rows_and_labels=st.lists(st.tuples(st.integers(0, 25), st.integers(-1, 2)), min_size=1, max_size=80),
    share=st.floats(0.05, 0.95),
)
def test_copies_stay_on_one_side_whatever_their_labels(rows_and_labels, share):
    # A fourth class has two images of its own, so that something can always be held out.
    rows, labels = np.array([*rows_and_labels, (30, 3), (31, 3)]).T
    train, held_out = Split(add_noise(ORIGINALS.take(rows)), labels).hold_out(share)
    assert set(find_originals(train)).isdisjoint(find_originals(held_out))
    assert set(train.labels) >= set(labels) - {UNLABELLED}
    assert UNLABELLED not in held_out.labels
    assert len(train.labelled()) + len(held_out) == (labels != UNLABELLED).sum()


def test_an_image_with_very_many_copies_is_never_held_out():
    for row in range(0, 30, 3):
        _, held_out = make_noisy_split(range(30), [row] * 100).hold_out(0.2)
        assert len(held_out) == 6


@given(seed=st.integers(0, 10_000), num_subjects=st.integers(5, 15), num_classes=st.integers(2, 10))
def test_subjects_with_several_classes_are_held_out_whole(seed, num_subjects, num_classes):
    random = np.random.RandomState(seed)
    subjects = np.repeat(range(num_subjects), 2 * num_classes)
    labels = np.tile(range(num_classes), 2 * num_subjects)
    images = Split(random.randint(0, 256, (len(labels), 1, 4, 4), np.uint8), labels, subjects=subjects)
    train, held_out = images[random.permutation(len(images))].hold_out(0.2)
    assert set(train.subjects).isdisjoint(held_out.subjects)
    assert len(set(held_out.subjects)) == round(0.2 * num_subjects)
