"""A study's `tune` section, through the real command."""

from pathlib import Path

import numpy as np
import pytest

from hpca_mode.runs.folder import RunFolder
from tests.helpers.runs import OUT, command, interrupt_third_job, results
from tests.helpers.samples import save_npz, stripes, written

STUDY = """settings: {data.validation_share: 0.4}
conditions:
  a: {rule: {name: krotov}}
  b: {rule: hpca, hebbian.epochs: 3}
  plain: {}
tune:
  trials: 5
  conditions:
    a: {rule.delta: [0.1, 0.2, 0.4], hebbian.rate: {log: [1e-3, 1]}}
    b: {hebbian: {step: [plain, scaled], batch_size: {int: [5, 20]}}}
"""


def read_tuning(folder=OUT):
    return RunFolder(Path(folder)).read_spec().tuning


@pytest.mark.medium
def test_trials_are_scored_on_validation_data_and_the_best_runs_on_fresh_seeds(tiny_run):
    outcome = tiny_run(written("s.yaml", STUDY))
    assert outcome.status == 0, outcome.err
    assert [len(result.trials) for result in read_tuning().values()] == [5, 5]
    assert len((OUT / "report/tuning.csv").read_text().splitlines()) == 11
    for condition in RunFolder(OUT / "tuning").read_spec().conditions.values():
        assert condition.settings.data.split == "validation"
        assert condition.seeds == [1000]

    final = RunFolder(OUT).read_spec().conditions
    assert list(final) == ["a", "a-matched", "b", "b-matched", "plain", "plain-matched"]
    for condition in final.values():
        assert condition.settings.data.split == "test"
        assert condition.seeds == [0]
    result = read_tuning()["a"]
    assert result.best.accuracy == max(trial.accuracy for trial in result.trials)
    assert final["a"].settings.layers[1].rate == result.best.values["hebbian.rate"]
    assert final["a-matched"].settings.layers[1].rate == result.best.values["hebbian.rate"]


@pytest.mark.medium
def test_a_trial_that_diverges_is_recorded_and_never_chosen(tiny_run):
    assert tiny_run(written("s.yaml", STUDY), "--only=b").status == 0
    result = read_tuning()["b"]
    assert None in [trial.accuracy for trial in result.trials]  # Plain steps diverge.
    assert result.best.values["hebbian.step"] == "scaled"


@pytest.mark.medium
def test_a_folder_keeps_its_tuning_until_the_ranges_are_edited(tiny_run):
    study = STUDY.replace("trials: 5", "trials: 2")
    assert "Tuning on" in tiny_run(written("s.yaml", study), "--only=a").err
    assert "Tuning on" not in tiny_run("s.yaml", "--only=a", "--seeds=2").err
    assert "edited" in tiny_run(written("s.yaml", study.replace("0.2, ", "")), "--only=a").refusal()


@pytest.mark.medium
def test_other_test_images_or_an_interruption_leave_the_choice_unchanged(tiny_run, monkeypatch):
    arguments = (written("s.yaml", STUDY), "--only=a")
    noise = np.random.RandomState(0).randint(0, 256, (30, 12, 12, 3), np.uint8)
    tiny_run(*arguments, "--data", save_npz("other.npz", x_test=noise), "--out=other")

    started_jobs = interrupt_third_job(monkeypatch)
    assert tiny_run(*arguments).status == 130
    assert tiny_run(*arguments).status == 0
    assert len(started_jobs) == 7  # Five tuning trials, the interrupted one again, and the final trial.
    assert read_tuning() == read_tuning("other")
    assert results() != results(Path("other"))


@pytest.mark.slow
def test_the_number_of_jobs_leaves_the_choice_unchanged(npz, hpca):
    for out, jobs in (("one", 1), ("two", 2)):
        flags = [word for word in command(npz, out, "--only=a", "--seeds=1", f"--jobs={jobs}") if word.startswith("--")]
        assert hpca("run", written("s.yaml", STUDY), *flags).status == 0
    assert read_tuning("one") == read_tuning("two")


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("0.2, ", "-1, ", "delta is '-1'"),
        ("rule.delta", "rule.detla", "did you mean 'delta'"),
        ("[5, 20]", "[0, 20]", "batch_size is 0"),
        ("rule.delta: [0.1, 0.2, 0.4]", "network.kernel: [3, 99]", "too small"),
    ],
)
def test_an_impossible_range_is_refused_before_anything_runs(old, new, message, tiny_run):
    assert message in tiny_run(written("s.yaml", STUDY.replace(old, new))).refusal()
    assert not OUT.exists()


def test_a_tuned_key_cannot_be_set_by_a_flag(tiny_run):
    assert "the study tunes this key" in tiny_run(written("s.yaml", STUDY), "--set=hebbian.rate=1").refusal()
    assert not OUT.exists()


@pytest.mark.medium
def test_a_pruned_trial_learns_only_from_fewer_images_and_the_last_round_passes_the_range(tiny_run, npz):
    # On few, clean stripes, or from SoftHebb's long kernels, most trials would tie, and a tie is never pruned.
    images, labels = stripes(600)
    noise = np.random.RandomState(0).normal(0, 150, images.shape)
    save_npz(npz, x_train=(images + noise).clip(0, 255).astype(np.uint8), y_train=labels)
    study = STUDY.replace("trials: 5", "trials: 8\n  prune: true\n  widen: true")
    study = study.replace("{name: krotov}", "{name: krotov}, network.start: uniform")
    assert tiny_run(written("s.yaml", study), "--only=a").status == 0

    result = read_tuning()["a"]
    expected_images = {}
    for number, trial in enumerate(result.trials):
        expected_images[f"a.{result.key}.t{number}.screen"] = 360 // 4
        if not trial.pruned:
            expected_images[f"a.{result.key}.t{number}"] = 5000
    conditions = RunFolder(OUT / "tuning").read_spec().conditions
    assert {name: condition.settings.data.train_images for name, condition in conditions.items()} == expected_images
    assert 4 <= sum(trial.pruned for trial in result.trials) < 8
    assert not result.trials[0].pruned
    assert not result.best.pruned
    beyond_range = [n for n, trial in enumerate(result.trials) if not 1e-3 <= trial.values["hebbian.rate"] <= 1]
    assert beyond_range == [4, 5]

    assert "Tuning on" not in tiny_run("s.yaml", "--only=a").err
    assert "edited" in tiny_run(written("s.yaml", study.replace("prune: true", "")), "--only=a").refusal()


@pytest.mark.medium
def test_the_first_trial_takes_the_conditions_own_values_if_they_are_in_range(tiny_run):
    study = STUDY.replace("trials: 5", "trials: 1")
    study = study.replace("{name: krotov}", "{name: krotov, delta: 0.2}, hebbian.rate: 0.0123")
    study = study.replace("hebbian.epochs: 3", "hebbian.batch_size: 50")
    tiny_run(written("s.yaml", study), "--only=a", "--only=b")
    assert read_tuning()["a"].trials[0].values == {"rule.delta": "0.2", "hebbian.rate": 0.0123}
    assert read_tuning()["b"].trials[0].values["hebbian.batch_size"] <= 20


@pytest.mark.medium
def test_the_report_flags_a_choice_at_the_end_of_its_range(tiny_run):
    study = "conditions: {a: {hebbian.rate: 0.01}}\ntune: {trials: 1, others: {hebbian.rate: {log: [0.01, 1]}}}"
    outcome = tiny_run(written("s.yaml", study), "--only=a")
    remark = "hebbian.rate is at the low end of its range"
    assert remark in " ".join(outcome.out.split())
    assert remark in (OUT / "report/index.html").read_text("utf-8")
