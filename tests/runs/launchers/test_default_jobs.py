"""Small trials run side by side unless `--jobs` says otherwise."""

import pytest

from hpca_mode.runs.launchers import default_jobs, dispatch

pytestmark = pytest.mark.medium


class Launched(Exception):
    """Stops a run at the moment when its workers would start."""

    def __init__(self, workers):
        self.workers = workers


@pytest.fixture
def count_workers(tiny_run, monkeypatch):
    """Start a run of twenty jobs on a machine with eight cores, and return how many workers it takes."""

    def stop(context, *arguments, **keywords):
        raise Launched(context.workers)

    monkeypatch.setattr(dispatch, "run_jobs", stop)
    monkeypatch.setattr(dispatch, "run_in_parallel", stop)
    monkeypatch.setattr("torch.get_num_threads", lambda: 8)

    def count(trial_seconds, *flags, free_gibibytes=64):
        monkeypatch.setattr(default_jobs.cost, "estimate_seconds_on_one_thread", lambda *arguments: trial_seconds)
        monkeypatch.setattr(default_jobs, "free_memory", lambda: free_gibibytes * 2**30)
        with pytest.raises(Launched) as launched:
            tiny_run("softhebb", "--only=softhebb", "--only=softhebb-hpca", "--seeds=10", *flags)
        return launched.value.workers

    return count


@pytest.mark.parametrize(("trial_seconds", "expected"), [(0.1, 1), (1.5, 3), (10, 8), (1000, 1)])
def test_only_small_trials_that_are_worth_a_process_run_side_by_side(trial_seconds, expected, count_workers):
    assert count_workers(trial_seconds) == expected


def test_the_workers_fit_in_memory(count_workers):
    assert count_workers(10, free_gibibytes=1.2) == 1


@pytest.mark.parametrize(("trial_seconds", "jobs"), [(10, 1), (1000, 2)])
def test_the_flag_decides(trial_seconds, jobs, count_workers):
    assert count_workers(trial_seconds, f"--jobs={jobs}") == jobs
