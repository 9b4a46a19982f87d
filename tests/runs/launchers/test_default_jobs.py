"""Small trials run side by side unless `--jobs` says otherwise."""

import pytest

from hpca_mode.runs.launchers import default_jobs, dispatch


class Launched(Exception):
    pass


@pytest.fixture
def workers(tiny_run, monkeypatch):
    """Start a run of two jobs a seed on a machine of eight cores, and return how many workers it takes."""

    def stop(launch, *_, **__):
        raise Launched(launch.workers)

    monkeypatch.setattr(dispatch, "run_jobs", stop)
    monkeypatch.setattr(dispatch, "run_in_parallel", stop)
    monkeypatch.setattr("torch.get_num_threads", lambda: 8)

    def launched(seconds, *flags, gibibytes=64):
        monkeypatch.setattr(default_jobs.cost, "estimate_seconds_on_one_thread", lambda *_: seconds)
        monkeypatch.setattr(default_jobs, "free_memory", lambda: gibibytes * 2**30)
        with pytest.raises(Launched) as stopped:
            tiny_run("softhebb", "--only=softhebb", "--only=softhebb-hpca", "--seeds=10", *flags)
        return stopped.value.args[0]

    return launched


@pytest.mark.parametrize(("seconds", "wanted"), [(0.1, 1), (1.5, 3), (10, 8), (1000, 1)])
def test_only_small_trials_that_repay_a_process_run_side_by_side(seconds, wanted, workers):
    assert workers(seconds) == wanted


def test_the_workers_fit_in_memory(workers):
    assert workers(10, gibibytes=1.2) == 1


def test_the_flag_decides(workers):
    assert workers(10, "--jobs=1") == 1
    assert workers(1000, "--jobs=2") == 2
