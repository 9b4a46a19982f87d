"""Copies of an image: finding them, and keeping them on one side of every split that is held out."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from scipy.sparse.csgraph import connected_components
from scipy.spatial.distance import cdist

from hpca_mode.config.settings import DataSettings
from hpca_mode.data import cache, sources
from hpca_mode.data import duplicates as copies
from hpca_mode.data.dataset import UNLABELLED, Dataset, Split, assemble_dataset
from hpca_mode.errors import HpcaError
from hpca_mode.runs import tuning
from hpca_mode.runs.folder import RunFolder
from tests.helpers.runs import OUT
from tests.helpers.samples import CLASSES, dataset, save_npz, split, stripes, written

VALIDATION = DataSettings(split="validation")
STUDY = "conditions: {a: {rule: oja}}\ntune: {trials: 2, conditions: {a: {hebbian.rate: [0.01, 0.02]}}}"
POOL = split(200)


def noisy(images, seed=0, levels=2):
    noise = np.random.RandomState(seed).randint(-levels, levels + 1, images.shape)
    return (images + noise).clip(0, 255).astype(np.uint8)


def groups_of(images):
    return Split(images, np.zeros(len(images), np.int64)).groups.tolist()


def drawn(*ranges, seed=0):
    """These images of the pool, each with its own noise."""
    rows = np.concatenate(ranges)
    return Split(noisy(POOL.take(rows), seed), POOL.labels[rows])


def originals(part):
    """Which images of the pool these are, found without the code under test."""
    return cdist(part.images.reshape(len(part), -1), POOL.images.reshape(len(POOL), -1)).argmin(1).tolist()


@pytest.fixture
def comparisons(monkeypatch):
    """The number of pairs in each set that is compared pair by pair."""
    counts, real = [], copies._find_representatives

    def counting(images, rows):
        counts.append(len(rows) * (len(rows) - 1) // 2)
        return real(images, rows)

    monkeypatch.setattr(copies, "_find_representatives", counting)
    return counts


@given(st.integers(0, 1000), st.integers(1, 900), st.sampled_from([3, 12, 40, 120]), st.integers(1, 6))
def test_groups_are_those_that_comparing_every_pair_gives(seed, count, spread, pixels):
    random = np.random.RandomState(seed)
    # The last two pixels give every image a full contrast.
    values = np.c_[random.randint(0, spread, (count, pixels)), np.arange(count) % 2, 255 - np.arange(count) % 2]
    _, expected = connected_components(cdist(values, values, "chebyshev") <= 4)
    assert groups_of(values.astype(np.uint8)[:, None, None]) == expected.tolist()


@pytest.mark.parametrize("scale", [np.uint8(1), np.float32(1 / 255)])
def test_copies_may_each_be_two_levels_off_and_no_more(scale):
    images = split(300).images.clip(3, 252)
    beyond = images - 2
    beyond[:, 1, 5, 7] += 9
    found = groups_of(np.concatenate([images - 2, images + 2, noisy(images), images - 2, beyond]) * scale)
    assert found == [*range(300)] * 4 + [*range(300, 600)]


def test_copies_are_found_between_bytes_and_floats_and_in_chosen_rows():
    floats = Split((POOL.images + np.float32(0.3)) / 255, POOL.labels)
    found = copies.find_groups([POOL[np.array([7, 3, 7])], floats[np.array([3, 9])]])
    assert [(one.tolist(), one.dtype) for one in found] == [([0, 1, 0], np.int64), ([1, 2], np.int64)]
    assert POOL[np.arange(0)].groups.tolist() == []


@pytest.mark.parametrize(
    "images",
    [
        pytest.param(POOL.images // 64, id="dark"),
        pytest.param(POOL.images // 64 + 100, id="faint"),
        pytest.param(np.pad(POOL.images // 64 + 100, [(0, 0), (0, 0), (2, 2), (0, 0)]), id="faint in a frame"),
        pytest.param(POOL.images // 64 + np.uint8([0, 90, 200])[:, None, None], id="faint and tinted"),
        pytest.param(POOL.images // 128, id="masks"),
        pytest.param(POOL.images * np.float32(4 / 65535), id="10 of 16 bits"),
        pytest.param(255 * np.eye(400, dtype=np.uint8).reshape(400, 1, 20, 20), id="one dot"),
        pytest.param(np.arange(256, dtype=np.uint8).repeat(16).reshape(256, 1, 4, 4), id="flat"),
    ],
)
def test_distinct_images_stay_apart_however_little_they_differ(images):
    assert groups_of(np.concatenate([images, images])) == [*range(len(images))] * 2


def test_crowds_of_blank_and_of_alike_images_are_not_compared_pair_by_pair(comparisons):
    others = split(1000, side=6).images
    images = np.concatenate([np.zeros_like(others).repeat(10, 0), noisy(others[:1].repeat(10_000, 0)), others])
    assert groups_of(images) == [0] * 10_000 + [1] * 10_000 + [*range(1, 1001)]
    assert sum(comparisons) < 200 * len(images)


def test_frames_of_a_still_scene_take_linear_time(comparisons, monkeypatch):
    monkeypatch.setattr(copies, "_MAX_UNCUT_SIZE", 256)
    frames = noisy(POOL.images[:1].repeat(4000, 0), levels=4)
    assert groups_of(frames) == [*range(4000)]
    assert sum(comparisons) < 800 * len(frames)


def test_data_without_copies_keeps_the_split_that_its_records_name():
    data = sources.load("mnist-5k")
    assert (data.digest, data.select(VALIDATION).digest) == ("d7d42739b07e6f6d", "faecfd77bc806f7d")
    assert data.select(VALIDATION).notes == ()


@given(st.lists(st.tuples(st.integers(0, 25), st.integers(-1, 2)), min_size=1, max_size=80), st.floats(0.05, 0.95))
def test_no_image_falls_on_both_sides_whatever_its_labels(entries, share):
    # Two images of their own in a fourth class, so that something can always be held out.
    rows, labels = np.array([*entries, (30, 3), (31, 3)]).T
    kept, held = Split(noisy(POOL.take(rows)), labels).hold_out(share)
    assert not set(originals(kept)) & set(originals(held))
    assert set(kept.labels) >= set(labels) - {UNLABELLED} and held.labels.min() >= 0
    assert len(kept.labelled()) + len(held) == (labels != UNLABELLED).sum()


def test_a_fifth_of_the_distinct_images_is_held_out_and_the_copies_are_counted():
    whole = drawn(*[range(150)] * 4)
    whole.labels[450:] = UNLABELLED
    data = assemble_dataset("photos", CLASSES, {"train": whole})
    assert (len(data.train), np.bincount(data.test.labels).tolist()) == (480, [30, 30, 30])
    assert data.notes[1].startswith("450 of 600 images are copies")
    assert data.notes[2].startswith("30 unlabelled images are copies of held-out test images")
    tried = data.select(VALIDATION)
    seen = [set(originals(part)) for part in (tried.train, tried.test, data.test)]
    assert [len(one) for one in seen] == [108, 12, 30] and len(set.union(*seen)) == 150


def test_an_image_with_very_many_copies_never_fills_the_test_split():
    for row in range(0, 30, 3):
        assert len(drawn(range(30), [row] * 100).hold_out(0.2)[1]) == 6


def test_a_class_of_one_distinct_image_stays_in_training():
    data = assemble_dataset("photos", CLASSES, {"train": drawn([0] * 5, [1] * 5, [2, 5])})
    assert data.test.labels.tolist() == [2] and "2 of the classes had too few distinct images" in data.notes[-1]
    with pytest.raises(HpcaError, match="no class has two that are not copies"):
        assemble_dataset("photos", CLASSES, {"train": drawn([0] * 5, [1] * 5)})


def test_a_split_cached_before_copies_were_kept_together_is_made_again(monkeypatch):
    with monkeypatch.context() as earlier:
        earlier.setattr(cache, "_FORMAT", 2)
        cache.load_or_decode("source", "stamp", lambda: dataset(train=30))
    assert len(cache.load_or_decode("source", "stamp", lambda: dataset(train=60)).train) == 60


@pytest.mark.parametrize("order", ["given", "content"])
@pytest.mark.parametrize(
    ("validation", "scored", "note"),
    [
        ([*range(120, 150)], range(120, 150), None),
        ([*range(84, 96), *range(120, 150)], range(120, 150), "12 of the 42 validation images are copies"),
        ([*range(90, 120)], None, "30 of the 30 validation images are copies"),
        ([*range(30)], None, "10% of the training images are held out for validation instead"),
        ([*range(30), 120, 121, 122], None, "held out for validation instead"),
        ([0, *range(121, 180, 3)], None, "held out for validation instead"),
    ],
    ids=["clean", "overlap", "the test split", "training images", "too few left", "a class lost"],
)
def test_validation_scores_no_copy_of_a_test_or_training_image(validation, scored, note, order):
    data = Dataset("photos", CLASSES, drawn(range(90)), drawn(range(90, 120), seed=1), drawn(validation, seed=2))
    tried = data.select(DataSettings(split="validation", order=order))
    if scored:
        assert (sorted(originals(tried.test)), len(tried.train)) == (list(scored), 90)
    else:
        assert len(tried.test) == 9 and sorted(originals(tried.train) + originals(tried.test)) == [*range(90)]
    assert note in tried.notes[0] if note else tried.notes == ()


def test_training_copies_of_test_images_take_no_part_in_validation():
    data = Dataset("photos", CLASSES, drawn(range(120)), drawn(range(60, 120), seed=1))
    tried = data.select(VALIDATION)
    assert len(tried.test) == 6 and sorted(originals(tried.train) + originals(tried.test)) == [*range(60)]
    assert "60 of the 120 training images are copies of test images" in tried.notes[0]
    assert data.select(DataSettings()).digest == data.digest
    with pytest.raises(HpcaError, match="leaves too few to tune"):
        Dataset("photos", CLASSES, POOL, POOL).select(VALIDATION)


def test_tuning_says_that_it_passes_over_a_validation_split_of_test_images(tiny_run):
    images, labels = stripes(30, seed=1)
    leaky = save_npz("leaky.npz", x_val=images, y_val=labels)
    outcome = tiny_run(written("s.yaml", STUDY), "--data", leaky)
    assert outcome.err.index("30 of the 30 validation images") < outcome.err.index("Tuning on")
    clean = tiny_run("s.yaml", "--out=clean")
    assert (outcome.status, clean.status) == (0, 0) and "copies" not in clean.err
    scored = [
        {one.images for one in RunFolder(folder / "tuning").manifest().conditions.values()}
        for folder in (OUT, OUT.with_name("clean"))
    ]
    assert scored[0] == scored[1]
    assert tiny_run("s.yaml", "--data", leaky, "--seeds=2").status == 0


def test_a_choice_that_was_made_on_test_images_takes_no_more_seeds(tiny_run, monkeypatch):
    images, labels = stripes(30, seed=1)
    flags = written("s.yaml", STUDY), "--data", save_npz("leaky.npz", x_val=images, y_val=labels)
    with monkeypatch.context() as earlier:
        earlier.setattr(tuning, "_notes_on_copies", lambda launch, part: [])
        assert tiny_run(*flags).status == 0
    assert "copies were kept out" in tiny_run(*flags, "--seeds=2").refusal()
