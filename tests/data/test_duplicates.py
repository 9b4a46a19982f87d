"""Finding the copies of an image."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from hpca_mode.data import duplicates
from hpca_mode.data.split import Split
from tests.helpers.noisy_copies import ORIGINALS, add_noise
from tests.helpers.samples import split


def find_groups(images):
    return Split(images, np.zeros(len(images), np.int64)).duplicate_groups.tolist()


@pytest.fixture
def pair_counts(monkeypatch):
    """A list that gets the number of pairs in each set that is compared pair by pair."""
    counts = []
    find_representatives = duplicates._find_representatives

    def count_pairs(images, rows):
        counts.append(len(rows) * (len(rows) - 1) // 2)
        return find_representatives(images, rows)

    monkeypatch.setattr(duplicates, "_find_representatives", count_pairs)
    return counts


@pytest.mark.medium
@given(
    seed=st.integers(0, 1000),
    count=st.integers(1, 900),
    spread=st.sampled_from([3, 12, 40, 120]),
    num_pixels=st.integers(1, 6),
)
def test_the_groups_are_those_that_comparing_every_pair_gives(seed, count, spread, num_pixels):
    random_pixels = np.random.RandomState(seed).randint(0, spread, (count, num_pixels))
    # Two more pixels give every image the full contrast.
    values = np.c_[random_pixels, np.arange(count) % 2, 255 - np.arange(count) % 2]
    _, expected = connected_components(cdist(values, values, "chebyshev") <= 4)
    assert find_groups(values.astype(np.uint8)[:, None, None]) == expected.tolist()


@pytest.mark.parametrize("scale", [np.uint8(1), np.float32(1 / 255)])
def test_copies_may_each_be_two_levels_off_and_no_more(scale):
    """These images are too small to be compared as re-encoded copies."""
    images = split(300, side=7).images.clip(3, 252)
    too_far_off = images - 2
    too_far_off[:, 1, 5, 6] += 9
    groups = find_groups(np.concatenate([images - 2, images + 2, add_noise(images), images - 2, too_far_off]) * scale)
    assert groups == [*range(300)] * 4 + [*range(300, 600)]


def test_copies_are_found_between_selected_rows_of_bytes_and_of_floats():
    floats = Split((ORIGINALS.images + np.float32(0.3)) / 255, ORIGINALS.labels)
    byte_groups, float_groups = duplicates.find_groups([ORIGINALS[np.array([7, 3, 7])], floats[np.array([3, 9])]])
    assert byte_groups.tolist() == [0, 1, 0]
    assert float_groups.tolist() == [1, 2]
    assert byte_groups.dtype == float_groups.dtype == np.int64


def test_an_empty_split_has_no_groups():
    assert ORIGINALS[np.arange(0)].duplicate_groups.tolist() == []


@pytest.mark.parametrize(
    "images",
    [
        pytest.param(ORIGINALS.images // 64, id="dark"),
        pytest.param(ORIGINALS.images // 64 + 100, id="faint"),
        pytest.param(np.pad(ORIGINALS.images // 64 + 100, [(0, 0), (0, 0), (2, 2), (0, 0)]), id="faint with a border"),
        pytest.param(ORIGINALS.images // 64 + np.uint8([0, 90, 200])[:, None, None], id="faint and tinted"),
        pytest.param(ORIGINALS.images // 128, id="masks"),
        pytest.param(ORIGINALS.images * np.float32(4 / 65535), id="10 of 16 bits"),
        # The dots are all on the left, so that none is the mirror image of another.
        pytest.param(
            np.pad(255 * np.eye(400, dtype=np.uint8).reshape(400, 1, 20, 20), [(0, 0)] * 3 + [(0, 20)]), id="one dot"
        ),
        pytest.param(np.arange(256, dtype=np.uint8).repeat(16).reshape(256, 1, 4, 4), id="flat"),
    ],
)
def test_distinct_images_stay_apart_however_little_they_differ(images):
    assert find_groups(np.concatenate([images, images])) == [*range(len(images))] * 2


@pytest.mark.medium
def test_thousands_of_blank_or_similar_images_are_not_compared_pair_by_pair(pair_counts):
    distinct = split(1000, side=6).images
    blank = np.zeros_like(distinct).repeat(10, axis=0)
    similar = add_noise(distinct[:1].repeat(10_000, axis=0))
    images = np.concatenate([blank, similar, distinct])
    assert find_groups(images) == [0] * 10_000 + [1] * 10_000 + [*range(1, 1001)]
    assert sum(pair_counts) < 200 * len(images)


@pytest.mark.medium
def test_frames_of_a_still_scene_take_linear_time(pair_counts, monkeypatch):
    monkeypatch.setattr(duplicates, "_MAX_UNCUT_SIZE", 256)
    frames = add_noise(ORIGINALS.images[:1].repeat(4000, axis=0), levels=4)
    assert find_groups(frames) == [*range(4000)]
    assert sum(pair_counts) < 800 * len(frames)
