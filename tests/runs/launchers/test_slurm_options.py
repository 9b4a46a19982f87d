"""`--slurm` values that would break out of their line in the job's script."""

import pytest

from hpca_mode.runs.launchers import slurm
from tests.helpers.runs import OUT


@pytest.mark.parametrize("character", ["\n", "\r", "\t", "\0", "\x1b", "\x7f", "\x85", "\u2028"], ids=ascii)
@pytest.mark.parametrize("flag", ["comment=a{}b", "partition=gpu{}", "cpus_per_task=2{}", "time{}=5"])
def test_a_control_character_is_refused_in_one_line(flag, character, tiny_run):
    refusal = tiny_run("softhebb", "--launcher=slurm", "--slurm", flag.format(character)).refusal()
    assert "control character" in refusal and refusal.isprintable() and not OUT.exists()


def test_spaces_and_accents_are_kept(monkeypatch):
    pytest.importorskip("submitit")
    monkeypatch.setattr(slurm.shutil, "which", lambda name: name)
    assert slurm.parameters(["comment=Földiák's rule, λ=1"])["comment"] == "Földiák's rule, λ=1"
