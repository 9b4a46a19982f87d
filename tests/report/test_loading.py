"""Reading run folders into sections."""

import shutil

import pytest

from hpca_mode.report.loading import load_sections
from tests.helpers.report_folders import copy_stored_run, edit_json
from tests.helpers.runs import OUT


def count_seeds_per_section(*folders):
    return [section.results["softhebb-hpca"].summary.n for section in load_sections(list(folders))]


def test_a_seed_that_two_folders_hold_counts_once():
    assert count_seeds_per_section(copy_stored_run(1, "first"), copy_stored_run(1, "second")) == [2]


@pytest.mark.parametrize(("key", "value"), [("scale", "paper"), ("backend", "other")])
def test_runs_with_another_scale_or_backend_get_their_own_section(key, value):
    changed = copy_stored_run(1, "changed")
    with edit_json(changed.path / "run.json") as run_spec:
        run_spec[key] = value
    assert count_seeds_per_section(copy_stored_run(1), changed) == [2, 2]


def test_runs_on_other_images_get_their_own_section():
    changed = copy_stored_run(1, "changed")
    with edit_json(changed.path / "run.json") as run_spec:
        run_spec["data"]["digest"] = "x"
    assert count_seeds_per_section(copy_stored_run(1), changed) == [2, 2]


def test_a_path_without_run_folders_raises_an_error(hpca):
    assert "is not a run folder" in hpca("report", ".").refusal()


@pytest.mark.medium
def test_missing_labels_of_the_scored_images_raise_an_error_until_the_run_is_resumed(tiny_run, hpca):
    tiny_run("softhebb", "--only=softhebb")
    shutil.rmtree(OUT / "scored")
    assert "is missing" in hpca("report", OUT).refusal()
    assert tiny_run("softhebb", "--only=softhebb").status == 0
