"""What cannot work is refused before a run starts."""

import pytest

from tests.helpers.runs import OUT


@pytest.mark.medium
@pytest.mark.parametrize(
    ("flags", "message"),
    [
        (["--image-size=3"], "the smallest size that works is 4×4"),
        (["--image-size=224", "--set=preprocessing=zca"], "181 GB"),
        (["--set=network.channels=[900000,900000]"], "GiB of memory"),
        (["--set=hebbian.images=unlabelled"], "no unlabelled images"),
        (["--device=cuda:99"], "not available"),
    ],
)
def test_an_impossible_run_is_refused_and_leaves_no_folder(flags, message, tiny_run):
    assert message in tiny_run("softhebb", *flags).refusal()
    assert not OUT.exists()


@pytest.mark.parametrize(("flag", "message"), [("partiton=x", "did you mean 'partition'"), ("time=5", "needs sbatch")])
def test_a_mistake_about_slurm_is_reported_at_once(flag, message, tiny_run, monkeypatch):
    monkeypatch.setenv("PATH", "")
    assert message in tiny_run("softhebb", "--launcher=slurm", "--slurm", flag).refusal()
