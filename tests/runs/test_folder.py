"""Reading and writing a run folder."""

import json
import re

import pytest

from hpca_mode.runs.folder import RunFolder
from tests.helpers.runs import OUT, rows


@pytest.mark.medium
def test_a_folder_of_other_files_is_not_overwritten(tiny_run):
    OUT.mkdir()
    (OUT / "runs.csv").write_text("mine")
    assert "no run.json" in tiny_run("softhebb").refusal()
    assert (OUT / "runs.csv").read_text() == "mine"


@pytest.mark.medium
def test_saving_a_trial_reads_no_other_record(tiny_run, monkeypatch):
    tiny_run("softhebb", "--only=softhebb", "--seeds=3")
    record = RunFolder(OUT).read_record("softhebb", 1)
    monkeypatch.setattr(RunFolder, "read_record", pytest.fail)
    RunFolder(OUT).save_record(record.model_copy(update={"accuracy": 1.5}))
    assert len(rows()) == 3
    assert [row["accuracy"] for row in rows() if row["seed"] == "1"] == ["1.5"]


@pytest.mark.medium
def test_a_damaged_record_is_named(tiny_run, hpca):
    tiny_run("softhebb", "--only=softhebb")
    (OUT / "trials/softhebb.seed0.json").write_text("{")
    assert "softhebb.seed0.json is damaged" in hpca("report", OUT).refusal()


def test_a_folder_of_a_later_format_asks_for_an_upgrade(hpca):
    OUT.mkdir()
    (OUT / "run.json").write_text(json.dumps({"format": 99}))
    assert "upgrade" in hpca("status", OUT).refusal()


@pytest.mark.medium
@pytest.mark.parametrize(
    ("pattern", "key"), [("run.json", "seeds"), ("trials/*.json", "accuracy"), ("scored/*.json", "labels")]
)
def test_one_changed_digit_stops_a_resume_but_reformatting_does_not(tiny_run, pattern, key):
    tiny_run("softhebb", "--only=softhebb")
    (path,) = OUT.glob(pattern)
    text = json.dumps(json.loads(path.read_bytes()), indent=4, sort_keys=pattern != "run.json")
    path.write_text(text, newline="\r\n")
    assert tiny_run("softhebb", "--only=softhebb").status == 0

    path.write_text(
        re.sub(rf'("{key}": \[?\s*)(\d)', lambda found: f"{found[1]}{int(found[2]) % 8 + 1}", text, count=1)
    )
    assert f"{path.name} is damaged or was edited" in tiny_run("softhebb", "--only=softhebb").refusal()
