"""Finding the groups of a data set, and keeping each on one side of a split."""

import json
from pathlib import Path

import numpy as np
import pytest

import hpca_mode
from hpca_mode.config.settings import DataSettings
from hpca_mode.data.readers.python_objects import save_as_npz
from hpca_mode.errors import HpcaError
from tests.helpers.image_files import PIXELS, ROOT, find_pixel_indices, join_notes, load, save_numbered_images
from tests.helpers.image_tables import write_table
from tests.helpers.samples import TINY, save_image, save_npz

VALIDATION = DataSettings(split="validation")
#: The subject of each image of PIXELS. There are fifteen, with four images each.
SUBJECTS = np.arange(60) // 4


def save_grouped_images(column):
    """Write PIXELS, and a table that has their subjects in this column."""
    save_numbered_images(60)
    rows = (f"{n}.png,L{subject},{'abc'[subject % 3]}" for n, subject in enumerate(SUBJECTS))
    write_table(f"file,{column},label", rows)
    return ROOT


def find_subjects(split):
    return set(SUBJECTS[find_pixel_indices(split)])


def assert_subjects_stay_whole(data):
    selected = data.select(VALIDATION)
    subjects = [find_subjects(split) for split in (selected.train, selected.test, data.test)]
    assert list(map(len, subjects)) == [9, 3, 3]
    assert len(set.union(*subjects)) == 15
    assert len(set(data.test.clusters)) == 3
    assert len(set(data.train.duplicate_groups)) == 48  # They are not copies, so ridge regression fits them all.


def run(data, **options):
    return hpca_mode.run(
        "softhebb", data=data, only="softhebb", set=TINY["conv"], backend="builtin", out="out", **options
    )


@pytest.mark.medium
@pytest.mark.parametrize("column", ["lesion_id", "PatientID", "subject", "group"])
def test_a_column_of_subjects_gives_the_groups(column):
    assert_subjects_stay_whole(load(save_grouped_images(column)))
    assert_subjects_stay_whole(load(ROOT))  # This time it comes from the cache.


@pytest.mark.medium
def test_folders_of_subjects_give_the_groups():
    for n, subject in enumerate(SUBJECTS):
        save_image(ROOT / f"{'abc'[subject % 3]}/patient_{subject}/{n}.png", PIXELS[n])
    assert_subjects_stay_whole(load(ROOT))


def test_groups_can_be_given_in_python():
    assert_subjects_stay_whole(load(save_as_npz((PIXELS, SUBJECTS % 3), groups=SUBJECTS)))


@pytest.mark.medium
def test_another_id_that_repeats_needs_the_group_column_flag(hpca):
    save_grouped_images("tree_id")
    assert "--group-column tree_id" in hpca("data", ROOT).refusal()
    assert hpca("data", ROOT, "--group-column=tree_id", "--json").json()["groups"] == {"train": 12, "test": 3}
    assert hpca("data", ROOT, "--group-column=none", "--json").json()["groups"] == {}
    assert "did you mean 'tree_id'" in hpca("data", ROOT, "--group-column=tree").refusal()


@pytest.mark.medium
def test_any_other_column_is_named_as_not_used(hpca):
    assert "not used: tree" in join_notes(hpca("data", save_grouped_images("tree"), "--json").json())


def test_the_users_own_splits_may_share_groups_but_validation_does_not():
    groups = {"groups_train": SUBJECTS, "groups_test": SUBJECTS[:30], "groups_val": SUBJECTS[:30]}
    data = load(save_npz("a.npz", x_val=PIXELS[:30, ::-1], y_val=np.arange(30) % 3, **groups))
    assert "share 8 groups" in " ".join(data.notes)
    selected = data.select(VALIDATION)
    assert find_subjects(selected.train).isdisjoint(find_subjects(selected.test))


def test_run_takes_no_groups_with_a_path(npz):
    with pytest.raises(HpcaError, match="group_column"):
        run(npz, groups=np.arange(60))


@pytest.mark.parametrize(
    ("groups", "message"), [(np.arange(59), "59 entries, for 60 images"), ({"val": np.arange(30)}, "no such split")]
)
def test_run_raises_if_the_groups_do_not_fit_the_data(groups, message, npz):
    with pytest.raises(HpcaError, match=message):
        run(dict(np.load(npz)), groups=groups)


@pytest.mark.medium
def test_a_run_folder_stores_the_groups_and_takes_no_others(npz):
    arrays = dict(np.load(npz))
    groups = np.arange(30) // 5
    run(arrays, seeds=1, groups={"testing": groups})
    (scored_file,) = Path("out/scored").iterdir()
    assert json.loads(scored_file.read_text())["groups"] == groups.tolist()
    with pytest.raises(HpcaError, match="in other groups"):
        run(arrays, seeds=2)
