"""Parsing the `--slurm` flags, which needs no scheduler."""

import pytest

from hpca_mode.errors import HpcaError
from hpca_mode.runs.launchers import slurm
from tests.helpers.runs import OUT


@pytest.fixture
def with_sbatch(monkeypatch):
    pytest.importorskip("submitit")
    monkeypatch.setattr(slurm.shutil, "which", lambda name: name)


@pytest.mark.parametrize(
    ("text", "minutes"),
    [
        ("90", 90),
        ("04:00:00", 240),
        ("30:01", 31),
        ("2-00", 2880),
        ("1-02:03", 1563),
        ("1-02:03:04", 1564),
        ("100:00:00", 6000),
    ],
)
def test_a_time_limit_may_have_any_of_slurms_forms(text, minutes):
    assert slurm.parse_minutes(text) == minutes


@pytest.mark.parametrize(
    ("flag", "key", "value"),
    [
        ("use_srun=false", "use_srun", False),
        ("exclusive=true", "exclusive", True),
        ("partition=7", "partition", "7"),
        ("cpus-per-task=2", "cpus_per_task", 2),
        ("time=1:00:00", "time", 60),
        ("mem=4000", "mem", "4000"),
        ("comment=Földiák's rule, λ=1", "comment", "Földiák's rule, λ=1"),
    ],
)
def test_a_value_gets_the_type_that_submitit_declares(flag, key, value, with_sbatch):
    assert slurm.parse_options([flag])[key] == value


@pytest.mark.parametrize("flag", ["time=4h", "time=0", "nodes=many", "use_srun=perhaps"])
def test_an_invalid_value_is_named(flag, with_sbatch):
    with pytest.raises(HpcaError, match=flag):
        slurm.parse_options([flag])


@pytest.mark.parametrize("character", ["\n", "\r", "\t", "\0", "\x1b", "\x7f", "\x85", "\u2028"], ids=ascii)
@pytest.mark.parametrize("flag", ["comment=a{}b", "partition=gpu{}", "cpus_per_task=2{}", "time{}=5"])
def test_a_control_character_is_refused_in_one_line(flag, character):
    with pytest.raises(HpcaError, match="control character") as refusal:
        slurm.parse_options([flag.format(character)])
    assert str(refusal.value).isprintable()


@pytest.mark.medium
def test_a_run_with_a_control_character_leaves_no_folder(tiny_run):
    assert "control character" in tiny_run("softhebb", "--launcher=slurm", "--slurm", "comment=a\nb").refusal()
    assert not OUT.exists()


def test_memory_is_requested_with_a_margin():
    assert slurm.with_default_memory({}, estimated_bytes=10 * 2**30) == {"mem": "13G"}


def test_the_users_request_for_memory_is_kept():
    assert slurm.with_default_memory({"mem_per_cpu": "2G"}, estimated_bytes=10 * 2**30) == {"mem_per_cpu": "2G"}
