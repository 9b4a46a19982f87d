"""`tune:` and the league, through the real command."""

import json
from pathlib import Path

import numpy as np
import pytest
from hypothesis import example, given
from hypothesis import strategies as st

from hpca_mode import learners
from hpca_mode.config.tuning import space_of
from hpca_mode.report.edges import edges
from hpca_mode.rules import BUILTIN
from hpca_mode.runs import proposals
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.records import Attempt, Tuned
from hpca_mode.runs.request import Request
from hpca_mode.runs.trial import JobRun
from tests.helpers.runs import OUT, command, results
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


def tuned(folder=OUT):
    return RunFolder(Path(folder)).manifest().tuning


def test_it_tries_on_validation_data_and_scores_the_best_once_on_fresh_seeds(tiny_run):
    outcome = tiny_run(written("s.yaml", STUDY))
    assert outcome.status == 0 and [len(one.trials) for one in tuned().values()] == [5, 5]
    tried, final = (RunFolder(path).manifest().conditions for path in (OUT / "tuning", OUT))
    assert {(one.settings.data.split, *one.seeds) for one in tried.values()} == {("validation", 1000)}
    assert [(name, one.settings.data.split, one.seeds) for name, one in final.items()] == [
        (name + end, "test", [0]) for name in ("a", "b", "plain") for end in ("", "-matched")
    ]
    best = tuned()["a"].best
    assert best.accuracy == max(trial.accuracy for trial in tuned()["a"].trials)
    assert (
        final["a"].settings.layers[1].rate == final["a-matched"].settings.layers[1].rate == best.values["hebbian.rate"]
    )
    # Plain steps diverge. Such trials are recorded, and never chosen.
    assert (
        None in [trial.accuracy for trial in tuned()["b"].trials]
        and tuned()["b"].best.values["hebbian.step"] == "scaled"
    )
    assert len((OUT / "report/tuning.csv").read_text().splitlines()) == 11
    assert "Tuning on" not in tiny_run("s.yaml", "--only=a", "--seeds=2").err
    assert "edited" in tiny_run(written("s.yaml", STUDY.replace("0.2, ", "")), "--only=a").refusal()


def test_other_test_images_or_a_stop_leave_the_choice_unchanged(tiny_run, monkeypatch):
    flags, calls, call = (written("s.yaml", STUDY), "--only=a"), [], JobRun.__call__
    other = save_npz("other.npz", x_test=np.random.RandomState(0).randint(0, 256, (30, 12, 12, 3), np.uint8))
    tiny_run(*flags, "--data", other, "--out=other")

    def breaking(self):
        calls.append(1)
        if len(calls) == 3:
            raise KeyboardInterrupt
        call(self)

    monkeypatch.setattr(JobRun, "__call__", breaking)
    assert (tiny_run(*flags).status, tiny_run(*flags).status, len(calls)) == (130, 0, 5 + 1 + 1)
    assert tuned() == tuned("other") and results() != results(Path("other"))


@pytest.mark.slow
def test_jobs_leave_the_choice_unchanged(npz, hpca):
    for out, jobs in (("one", 1), ("two", 2)):
        words = command(npz, out, "--only=a", "--seeds=1", f"--jobs={jobs}")[5:]
        assert hpca("run", written("s.yaml", STUDY), *words).status == 0
    assert tuned("one") == tuned("two")


@pytest.mark.parametrize(
    ("old", "new", "flag", "message"),
    [
        ("0.2, ", "-1, ", "--seeds=1", "delta is '-1'"),
        ("rule.delta", "rule.detla", "--seeds=1", "did you mean 'delta'"),
        ("[5, 20]", "[0, 20]", "--seeds=1", "batch_size is 0"),
        ("rule.delta: [0.1, 0.2, 0.4]", "network.kernel: [3, 99]", "--seeds=1", "too small"),
        ("", "", "--set=hebbian.rate=1", "the study tunes this key"),
    ],
)
def test_an_impossible_range_is_refused_before_anything_runs(old, new, flag, message, tiny_run):
    assert message in tiny_run(written("s.yaml", STUDY.replace(old, new)), flag).refusal()
    assert not OUT.exists()


def test_proposals_stay_in_range_do_not_repeat_and_close_in_on_the_best():
    space, tried = space_of({"hebbian.rate": {"log": ["1e-4", "1"]}}, ""), []
    for _ in range(6):
        proposed = proposals.propose(space, tried, 4)
        tried += [Attempt(values=one, accuracy=90 - abs(np.log10(one["hebbian.rate"]) + 1)) for one in proposed]
    rates, misses = [one.values["hebbian.rate"] for one in tried], [90 - one.accuracy for one in tried]
    assert (
        len(set(rates)) == 24
        and 1e-4 <= min(rates) <= max(rates) <= 1
        and min(misses) < 0.1
        and np.median(misses[12:]) < 0.8
    )
    few = space_of({"hebbian.rate": ["1", "2", "3"]}, "")
    assert sorted(one["hebbian.rate"] for one in proposals.propose(few, [], 3)) == ["1", "2", "3"]


@given(st.integers(1, 4), st.integers(1, 3))
@example(2, 2)
def test_no_combination_is_tried_twice_while_another_is_untried(rates, steps):
    space = space_of({"hebbian.rate": list(range(rates)), "patches.steps": list(range(steps))}, "")
    assert len({tuple(one.values()) for one in proposals.propose(space, [], rates * steps)}) == rates * steps


def test_pruning_keeps_the_best_third_and_never_all_or_none():
    assert proposals.choose_pruned([], [50, 70, 60, 40]) == [True, False, True, True]
    assert proposals.choose_pruned([10, 20, 30, 40, 50, 60], [15, 65, 62, 35]) == [True, False, False, True]


def test_probes_pass_the_nearer_end_of_each_range():
    written = {"hebbian": {"rate": {"log": [1e-4, 1]}, "epochs": {"int": [1, 5]}, "step": ["unit"]}}
    best = {"hebbian.rate": 2e-4, "hebbian.epochs": 4, "hebbian.step": "unit"}
    moved = [dict(one.items() - best.items()) for one in proposals.propose_beyond_range(space_of(written, ""), best)]
    assert moved == [{"hebbian.rate": 3.16e-5}, {"hebbian.epochs": 6}, {"hebbian.rate": 1e-5}]


def test_a_pruned_trial_learns_from_fewer_images_alone_and_the_last_ones_go_past_the_range(tiny_run, npz):
    # On few, clean stripes, or from SoftHebb's long kernels, most trials would tie, and a tie is never pruned.
    images, labels = stripes(600)
    noise = np.random.RandomState(0).normal(0, 150, images.shape)
    save_npz(npz, x_train=(images + noise).clip(0, 255).astype(np.uint8), y_train=labels)
    text = STUDY.replace("trials: 5", "trials: 8\n  prune: true\n  widen: true")
    text = text.replace("{name: krotov}", "{name: krotov}, network.start: uniform")
    assert tiny_run(written("s.yaml", text), "--only=a").status == 0
    folder, trials = RunFolder(OUT / "tuning"), tuned()["a"].trials
    ran = {name.split(".", 2)[2]: one.settings.data.train_images for name, one in folder.manifest().conditions.items()}
    assert ran == {f"t{n}.screen": 360 // 4 for n in range(8)} | {
        f"t{n}": 5000 for n, one in enumerate(trials) if not one.pruned
    }
    assert 4 <= sum(one.pruned for one in trials) < 8 and not (trials[0].pruned or tuned()["a"].best.pruned)
    assert [not 1e-3 <= one.values["hebbian.rate"] <= 1 for one in trials] == [*[False] * 4, True, True, False, False]
    assert "Tuning on" not in tiny_run("s.yaml", "--only=a").err
    assert "edited" in tiny_run(written("s.yaml", text.replace("prune: true", "")), "--only=a").refusal()


def test_the_first_trial_takes_the_values_that_the_condition_states_if_they_are_in_range(tiny_run):
    text = STUDY.replace("{name: krotov}", "{name: krotov, delta: 0.2}, hebbian.rate: 0.0123")
    tiny_run(written("s.yaml", text.replace("hebbian.epochs: 3", "hebbian.batch_size: 50")), "--only=a", "--only=b")
    assert tuned()["a"].trials[0].values == {"rule.delta": "0.2", "hebbian.rate": 0.0123}
    assert tuned()["b"].trials[0].values["hebbian.batch_size"] <= 20


def test_the_league_offers_every_rule_the_same_choices_in_one_network_and_has_every_learner():
    league = make_plan(Request("league"))
    entries = {name: league.conditions[name] for name in league.tuned}
    rules = {name: one for name, one in entries.items() if one.layers}
    assert {one.rules[0].name for one in rules.values()} == set(BUILTIN) - {"none", "hpca-mean", "hpca-per-sample"}
    assert {one.learner_name for one in entries.values()} == {"layerwise", "backprop", *learners.BUILTIN}
    assert len({tuple(one.shapes((3, 32, 32))) for one in rules.values()}) == 1
    for name in rules.keys() - {"backprop"}:
        shared = {key: span for key, span in league.study.space(name).items() if not key.startswith("rule.")}
        assert shared == league.study.other_space and len(league.study.space(name)) <= len(shared) + 2
    assert len({league.study.space(name)["hebbian.epochs"] for name in entries}) == 1


@pytest.mark.parametrize(
    ("rates", "remark"),
    [
        ([0.03, 0.001], None),
        ([0.0011, 0.5], "is at the low end of its range, and nothing beyond was tried"),
        ([0.9, 3, 1e-4], "is near the high end; a wider search, to 3, did no better"),
        ([1e-4, 0.001], "is still at the low end after a wider search, to 0.0001"),
    ],
)
def test_a_choice_at_the_end_of_its_range_is_flagged(rates, remark):
    space = space_of({"hebbian.rate": {"log": [1e-3, 1]}, "hebbian.epochs": [1, 3]}, "")
    trials = [
        Attempt(values={"hebbian.rate": rate, "hebbian.epochs": 3}, accuracy=9 - n) for n, rate in enumerate(rates)
    ]
    assert edges(Tuned(key="", space=space, trials=trials)) == ([f"hebbian.rate {remark}"] if remark else [])


def test_the_report_has_the_flag(tiny_run):
    study = "conditions: {a: {hebbian.rate: 0.01}}\ntune: {trials: 1, others: {hebbian.rate: {log: [0.01, 1]}}}"
    outcome, flag = tiny_run(written("s.yaml", study), "--only=a"), "hebbian.rate is at the low end of its range"
    assert flag in " ".join(outcome.out.split()) and flag in (OUT / "report/index.html").read_text("utf-8")


def test_an_own_rule_joins_the_recorded_rows_without_running_them(tiny_run, hpca, monkeypatch, tmp_path):
    flags = "--seeds=2", "--set=network.channels=[4,4,4]"
    monkeypatch.setattr("hpca_mode.runs.folder.ROOT", tmp_path)
    monkeypatch.setattr(proposals, "TRIALS_PER_ROUND", 2)
    study = written("s.yaml", "extends: league\ntune: {trials: 2}\n")
    tiny_run(study, *flags, "--only=oja", "--only=oja-matched", "--out=results/league/league")
    for path in Path("results/league/league/trials").iterdir():
        path.write_text(json.dumps(json.loads(path.read_text()) | {"environment": {"hardware": "an abacus"}}))
    written(
        "s.yaml", "extends: league\ntune: {trials: 2}\nquick: [oja, mine]\nconditions: {mine: {rule: 'rules.py:hebb'}}"
    )
    written("rules.py", "def hebb(patches, activity, weight):\n    return activity.T @ patches\n")
    outcome = tiny_run(study, *flags)
    plain = {"mine-plain"} if tuned()["mine"].best.values["network.whiten"] else set()
    assert {name for name, _ in results()} == {"mine", "mine-matched", "mine-blind", *plain}
    assert len(tuned()["mine"].trials) == 2
    assert (
        outcome.out.count("Verdict") == 1 and "ran on an abacus" in outcome.out and "different hardware" in outcome.out
    )
    assert [one["condition"] for one in hpca("report", OUT, "--json").json()["verdicts"]] == ["oja", "mine"]


def test_the_shipped_record_is_todays_league():
    mine = make_plan(Request(written("mine.yaml", "extends: league\nconditions: {mine: {rule: oja}}")))
    recorded = mine.recorded_folder.manifest()
    assert (mine.names, mine.scale, recorded.scale) == (["mine", "mine-matched", "mine-plain"], "quick", "quick")
    for name, values in recorded.chosen.items():
        assert mine.study.resolve(name, mine.context, values).settings == recorded.conditions[name].settings
