"""`hpca status`."""

import pytest

from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.jobs import list_jobs
from tests.helpers.runs import OUT

pytestmark = pytest.mark.medium


def test_a_trial_without_a_record_is_running_if_its_job_is_locked(tiny_run, hpca):
    tiny_run("softhebb", "--only=softhebb", "--seeds=3")
    folder = RunFolder(OUT)
    folder.record_path("softhebb", 1).unlink()
    folder.record_path("softhebb", 2).unlink()
    with folder.lock(list_jobs(folder.read_spec())[1].key):
        trials = hpca("status", OUT, "--json").json()["trials"]
    assert [trial["state"] for trial in trials] == ["done", "running", "waiting"]


def test_a_failed_trial_is_counted_and_its_error_is_shown(tiny_run, hpca):
    tiny_run("softhebb", "--only=softhebb-hpca", "--only=softhebb-none", "--set=hebbian.step=plain")
    status = hpca("status", OUT, "--json").json()
    assert status["done"] == 1
    assert status["failed"] == 1
    assert "rate 0.08" in hpca("status", OUT).out
