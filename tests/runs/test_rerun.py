"""What a run folder keeps of its origin, and `hpca rerun`."""

import shlex
import shutil
from pathlib import Path

import pytest

import hpca_mode
from tests.helpers.evaluation_studies import run_study
from tests.helpers.imports import temporary_imports
from tests.helpers.report_folders import edit_json
from tests.helpers.runs import results, snapshot
from tests.helpers.samples import save_npz, stripes, written
from tests.helpers.small_learner import SmallLearner

pytestmark = pytest.mark.medium

STUDY = """# My study.
conditions:
  mine: {rule: "../code/rules.py:mine"}
evaluate:
  size: {measure: "../code/rules.py:size"}
"""
RULES = """
from pathlib import Path

from helpers.maths import hebb

Path("was-run").touch()


def mine(patches, activity, weight):
    return hebb(patches, activity)


def size(features):
    return features.mean()
"""


@pytest.fixture(autouse=True)
def _imports(monkeypatch):
    with temporary_imports(monkeypatch):
        yield


@pytest.fixture
def own_run(tiny_run):
    """A finished run of a rule and a measure in a file, which imports a package beside it."""
    written("code/rules.py", RULES)
    written("code/helpers/__init__.py", "")
    written("code/helpers/maths.py", "def hebb(patches, activity):\n    return activity.T @ patches\n")
    assert tiny_run(written("studies/mine.yaml", STUDY)).status == 0
    Path("was-run").unlink()


def test_the_folder_holds_the_study_the_versions_and_a_command_that_gives_the_same_results(own_run, hpca):
    assert Path("out/provenance/1/study.yaml").read_text() == STUDY
    assert "\ntorch==" in Path("out/provenance/1/versions.txt").read_text()
    _, *arguments = shlex.split(Path("out/provenance/1/command.txt").read_text())
    assert hpca(*arguments, "--out", "again").status == 0
    assert results(Path("again")) == results()
    assert not any(str(Path.cwd()).encode() in content for content in snapshot().values())


def test_each_distinct_command_is_kept_once(own_run, tiny_run):
    for _ in range(2):
        tiny_run("studies/mine.yaml", "--seeds=2")
    assert sorted(path.name for path in Path("out/provenance").iterdir()) == ["1", "2", "code", "index.json"]


def test_stored_code_runs_only_if_it_is_trusted_and_needs_none_of_the_original_files(own_run, hpca):
    shutil.rmtree("code")
    shutil.rmtree("studies")
    before = snapshot()
    assert "--trust-code" in hpca("rerun", "out", "--out", "again").refusal()
    assert not Path("was-run").exists()
    assert not Path("again").exists()

    outcome = hpca("rerun", "out", "--out", "again", "--trust-code")
    assert outcome.status == 0, outcome.err
    assert outcome.out.split("\n")[1:-2] == ["All 9 figures equal the original's in every seed that both have."]
    assert results(Path("again")) == results()
    assert snapshot() == before

    shutil.rmtree("out")
    assert hpca("rerun", "again", "--out", "third", "--trust-code").status == 0


def test_it_says_which_figures_differ_and_that_the_code_does(own_run):
    (path,) = Path("out/provenance/code").glob("*/rules.py")
    path.write_text(RULES.replace("features.mean()", "features.mean() + 1"))
    table = hpca_mode.rerun("out", "again", trust_code=True)
    different = table[table.largest_difference > 0]
    assert len(different) == 3
    assert (different.new - different.old).tolist() == pytest.approx([1] * 3, abs=1e-3)
    figures, code = table.attrs["summary"]
    assert figures.startswith("3 of 9 figures differ")
    assert "did not run with the original's own code" in code


def test_it_shows_an_edited_figure_and_the_other_version(npz, hpca):
    run_study(npz, {})
    with edit_json(Path("out/trials/a.seed0.json")) as record:
        record["accuracy"] -= 12.5
        record["environment"]["torch"] = "1.0"
    output = hpca("rerun", "out", "--out", "again").out
    assert "+12.5" in output
    assert "1 of 4 figures differ" in output
    assert "torch was 1.0 and" in output


def test_moved_data_must_be_given_and_must_be_the_same(npz, hpca):
    run_study(npz, {})
    Path("elsewhere").mkdir()
    npz.rename("elsewhere/moved.npz")
    assert "give it as --data" in hpca("rerun", "out", "--out", "again").refusal()
    save_npz("other.npz", x_test=stripes(30, seed=9)[0])
    assert "does not hold the images" in hpca("rerun", "out", "--out", "again", "--data", "other.npz").refusal()
    assert "All 4 figures equal" in hpca("rerun", "out", "--out", "again", "--data", "elsewhere/moved.npz").out


def test_a_copy_of_the_folder_cannot_pass_for_a_rerun(npz, hpca):
    run_study(npz, {})
    shutil.copytree("out", "copy")
    for out in ("out", "copy"):
        assert "holds a run already" in hpca("rerun", "out", "--out", out).refusal()


def test_a_class_from_a_module_is_stored_and_a_local_function_must_be_passed(npz):
    def local(patches, activity, weight):
        return activity.T @ patches

    run_study(npz, {}, {"a": {"rule": local}, "b": {"learner": SmallLearner}}, only=["a", "b"])
    with pytest.raises(hpca_mode.HpcaError, match="local was defined in a script or a notebook"):
        hpca_mode.rerun("out", "again", trust_code=True)
    table = hpca_mode.rerun("out", "again", trust_code=True, code=[local])
    assert table.attrs["summary"] == ["All 4 figures equal the original's in every seed that both have."]


def test_the_tuned_values_are_kept(npz):
    study = {"conditions": {"a": {"network.channels": [4], "readout.epochs": 1}}}
    study["tune"] = {"trials": 2, "conditions": {"a": {"hebbian.rate": [0.01, 0.1]}}}
    hpca_mode.run(study, data=npz, seeds=1, backend="builtin", out="out")
    summary = hpca_mode.rerun("out", "again").attrs["summary"]
    assert summary[0].startswith("All 4 figures equal")
    assert summary[1].startswith("The tuning was not repeated")
