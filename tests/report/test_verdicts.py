"""The controls, and the verdict that rests on them."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from sklearn.metrics import confusion_matrix, recall_score
from torch.testing import assert_close

from hpca_mode import load_model
from hpca_mode.config.changes import changes
from hpca_mode.config.tree import resolve
from hpca_mode.learners.weight_change import lengths, movement
from hpca_mode.plugins.registry import Registry
from hpca_mode.report import tables
from hpca_mode.report.verdicts import verdicts
from hpca_mode.runs.folder import RunFolder
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer, learn_encoder
from tests.helpers.made_up_trials import LEARNER, OWN, WHITENED, section_of
from tests.helpers.paths import PROJECT
from tests.helpers.runs import OUT, results
from tests.helpers.samples import save_image, save_npz, split, stripes, tiny, written

STORED = PROJECT / "tests/stored"


@pytest.mark.parametrize(
    ("accuracies", "wanted", "reason"),
    [
        ({"rule": [60, 61, 62], "matched": [50, 50, 52]}, "learns", ""),
        ({"rule": [50, 50, 52], "matched": [60, 61, 62]}, "harms", ""),
        ({"rule": [50.1, 50, 49.9], "matched": [50, 50, 50]}, "no-gain", "a gain of 1 is ruled out"),
        ({"rule": [50, 60], "matched": [50, 60]}, "no-gain", "ties in every seed"),
        ({"rule": [53, 50, 52], "matched": [50, 50, 50]}, "undecided", "about 13 seeds"),
        ({"rule": [90], "matched": [60]}, "undecided", "one seed has no spread"),
        ({"rule": [90, 91]}, "undecided", "--only r0-matched"),
        ({"rule": [60, 61, 62], "none": [50, 50, 52]}, "undecided", "needs --only r0-matched"),
        ({"rule": [60, 61, 62], "none": [50, 50, 52], "matched": [60, 61.1, 62]}, "no-gain", ""),
    ],
)
def test_the_verdict(accuracies, wanted, reason):
    (verdict,) = verdicts(section_of(accuracies))
    assert verdict.verdict == wanted and reason in verdict.reason
    assert (verdict.seeds_needed is not None) == ("seeds would settle it" in verdict.reason)


def test_one_image_that_every_seed_wins_is_no_finding_and_more_seeds_are_not_advised():
    (verdict,) = verdicts(section_of({"rule": [90] * 10, "matched": [86.7] * 10}, images=30))
    assert (verdict.verdict, verdict.seeds_needed) == ("undecided", None) and "more scored images" in verdict.reason


@given(st.lists(st.tuples(st.integers(480, 580), st.integers(490, 510)), min_size=2, max_size=12), st.integers(0, 3))
def test_the_interval_and_the_p_that_are_shown_are_those_that_decided(pairs, others):
    rule, matched = np.array(pairs).T / 10
    section = section_of(
        {"rule": rule, "matched": matched}, *[{"rule": [50, 51], "matched": [50, 50]}] * others, images=4000
    )
    verdict = verdicts(section)[0]
    low, high = verdict.interval
    assert verdict.verdict == ("learns" if low > 0 else "harms" if high < 0 else "no-gain" if high < 1 else "undecided")
    assert (verdict.p is not None and verdict.p < 0.05) == (verdict.verdict in ("learns", "harms"))


@pytest.mark.parametrize(
    ("blind", "wanted", "control", "gain"),
    [
        (None, "undecided", "r0-matched", 10.33),
        ([60, 61, 62], "no-gain", "r0-blind", 0),
        ([70, 71, 73], "no-gain", "r0-blind", -10.33),
        ([59, 64, 58], "undecided", "r0-blind", 0.67),
        ([51, 51, 52], "learns", "r0-blind", 9.67),
    ],
)
def test_an_own_rule_must_beat_its_blind_control_too_and_a_row_has_one_control(blind, wanted, control, gain):
    accuracies = {"rule": [60, 61, 62], "matched": [50, 50, 52]} | ({"blind": blind} if blind else {})
    (verdict,) = verdicts(section_of(accuracies, settings=OWN))
    assert (verdict.verdict, verdict.control, verdict.gain) == (wanted, control, pytest.approx(gain, abs=0.01))
    assert (verdict.p is not None and verdict.p < 0.05) == (abs(gain) > 5)


@pytest.mark.parametrize(
    ("plain", "wanted", "kind"),
    [
        ([70, 71, 73], "no-gain", "plain"),
        ([59, 64, 58], "undecided", "plain"),
        ([52, 53, 54], "learns", "plain"),
        ([40, 41, 41], "learns", "matched"),
    ],
)
def test_a_rule_that_whitens_must_beat_its_plain_control_too(plain, wanted, kind):
    accuracies = {"rule": [60, 61, 62], "matched": [50, 50, 52], "plain": plain}
    (verdict,) = verdicts(section_of(accuracies, settings=WHITENED))
    assert (verdict.verdict, verdict.control_kind, verdict.control) == (wanted, kind, f"r0-{kind}")


def test_harm_is_shown_against_the_matched_control_alone():
    accuracies = {"rule": [50, 50, 52], "matched": [60, 61, 62], "plain": [70, 71, 73]}
    (verdict,) = verdicts(section_of(accuracies, settings=WHITENED))
    assert (verdict.verdict, verdict.control) == ("harms", "r0-matched")


@pytest.mark.parametrize(
    ("version", "wanted", "reason"),
    [(5, "undecided", "needs --only r0-plain"), (4, "learns", "no plain control was run")],
)
def test_a_missing_plain_control_is_needed_from_format_5_on(version, wanted, reason):
    accuracies = {"rule": [60, 61, 62], "matched": [50, 50, 52]}
    (verdict,) = verdicts(section_of(accuracies, settings=WHITENED, version=version))
    assert (verdict.verdict, verdict.reason) == (wanted, reason)


@pytest.mark.parametrize("seeds", [1, 3])
@pytest.mark.parametrize(
    ("matched", "blind", "kind"),
    [
        ([60, 61, 62], [60, 61, 62], "matched"),
        ([60, 61, 62], [70, 71, 73], "matched"),
        ([50, 50, 52], [60, 61, 62], "blind"),
        ([70, 71, 73], [60, 61, 62], "blind"),
    ],
)
def test_an_exact_tie_with_any_control_is_no_gain(matched, blind, kind, seeds):
    accuracies = {"rule": [60, 61, 62][:seeds], "matched": matched, "blind": blind}
    (verdict,) = verdicts(section_of(accuracies, settings=LEARNER))
    assert (verdict.verdict, verdict.control_kind, verdict.gain) == ("no-gain", kind, 0)
    assert verdict.reason == "ties in every seed"


def test_a_learner_without_synapses_gets_a_verdict():
    section = section_of({"rule": [60, 61], "matched": [60, 61], "blind": [60, 61]}, settings=LEARNER)
    for record in section.results["r0"].done:
        record.weight_change = []
        record.angle = []
        record.linear = True
    assert verdicts(section)[0].verdict == "no-gain"


def test_an_older_record_is_judged_by_what_it_had_and_says_so():
    (verdict,) = verdicts(section_of({"rule": [60, 61, 62], "none": [50, 50, 52]}, version=2))
    assert (verdict.verdict, verdict.control) == ("learns", "r0-none")
    assert "unmatched" in verdict.reason and "the protocol's accuracy, over seeds alone" in verdict.reason
    (verdict,) = verdicts(section_of({"rule": [90, 95], "matched": [60, 65]}, version=3))
    assert (verdict.verdict, verdict.seeds_needed) == ("undecided", None) and "no spread" in verdict.reason


def test_kernels_that_did_not_turn_never_learn():
    (verdict,) = verdicts(section_of({"rule": [52.11, 52.1, 52.09], "matched": [50] * 3}, angle=1e-5))
    assert verdict.verdict == "undecided" and "did not turn" in verdict.reason


def test_verdicts_are_corrected_for_their_number():
    borderline, idle = {"rule": [53.3, 54, 54.7], "matched": [50] * 3}, {"rule": [45, 50, 56], "matched": [50] * 3}
    assert [verdicts(section_of(borderline, *[idle] * n))[0].verdict for n in (0, 9)] == ["learns", "undecided"]


def test_a_table_has_one_floor_which_is_its_best_untrained_network():
    section = section_of({"rule": [67], "matched": [62]}, {"rule": [66], "matched": [50]})
    bound = section_of({"rule": [72], "matched": [61]}, settings=tiny("softhebb", rule="backprop"))
    section.results |= {f"bound-{name}": result for name, result in bound.results.items()}
    assert [verdict.share_of_bound for verdict in verdicts(section)] == pytest.approx([0.5, 0.4, 1])


def test_each_difference_shows_its_own_n():
    assert tables.summary_text(section_of({"rule": [53, 54, 55], "matched": [50]}))[0]["vs control"] == "+3.00 (n = 1)"


@given(st.floats(0, 180), st.floats(0.01, 100))
def test_the_angle_and_the_length_ratio(degrees, ratio):
    angle = np.radians(degrees)
    found = movement(torch.tensor([[2.0, 0]]), 2 * ratio * torch.tensor([[np.cos(angle), np.sin(angle)]]))
    assert (found.angle, found.length_ratio) == pytest.approx((degrees, ratio), abs=1e-4)


@pytest.mark.parametrize("name", ["softhebb", "modular-bcm", "specific-2", "lc-per-sample", "hpca-sparse"])
def test_a_matched_control_has_the_starting_directions_at_the_learned_lengths(name):
    learned, start = (
        learn_encoder(one, split(60), 0, Runtime())[0].learner for one in (tiny(name), tiny(f"{name}-none"))
    )
    matched = Trainer(tiny(f"{name}-matched"), split(60), 0, Runtime())
    matched.run(matched=list(map(lengths, learned.weight_matrices())))
    found = matched.encoder.learner
    assert_close(list(map(lengths, found.weight_matrices())), list(map(lengths, learned.weight_matrices())))
    assert (
        movement(start.weight_matrices()[0], found.weight_matrices()[0]).angle
        < 1e-3
        < movement(start.weight_matrices()[0], learned.weight_matrices()[0]).angle
    )
    if name in ("softhebb", "specific-2"):  # Its statistics are its own.
        assert not torch.allclose(found.parts[1].norm.running_var, start.parts[1].norm.running_var, rtol=0.01)


def test_a_matched_control_needs_no_second_hebbian_stage_now_or_later(tiny_run, backend, monkeypatch):
    plastic, run = [], Trainer.run
    monkeypatch.setattr(Trainer, "run", lambda self, *more: plastic.append(self.settings.plastic) or run(self, *more))
    flags = "softhebb", "--backend", backend, "--only=softhebb-matched"
    tiny_run(*flags, "--only=softhebb", "--out=together")
    tiny_run(*flags[:3], "--only=softhebb")
    tiny_run(*flags)
    assert plastic == [True, False] * 2
    tiny_run(*flags, "--out=alone")
    assert results() == results(Path("together")) and results(Path("alone")).items() < results().items()


@pytest.mark.parametrize("schedule", ["successive", "consecutive", "patches"])
@pytest.mark.parametrize("placebo", ["shrink", "wander"])
def test_a_rule_that_ignores_the_data_ties_with_its_blind_control_exactly(placebo, schedule):
    more = {
        "hebbian__schedule": schedule,
        "patches__steps": 3,
        "augmentation": "crop-flip",
        "network__standardise": True,
    }
    settings = tiny("softhebb-common", rule=f"tests.helpers.placebos:{placebo}", **more)
    ours, blind = (learn_encoder(one, split(60), 0, Runtime())[0] for one in (settings, settings.as_control("blind")))
    assert torch.equal(ours.embed(split(5).images), blind.embed(split(5).images))


def test_a_blind_rule_sees_noise_of_the_datas_mean_and_variance():
    seen, rules, data = [], Registry(), split(200)
    data.stored[:, 0] //= 4
    spy = rules.enter(lambda patches, activity, weight: seen.append(patches) or weight)
    layers = [{"channels": 2, "norm": "none", "padding": "none", "rule": spy}]
    learn_encoder(
        resolve([changes({"layers": layers}, "")], library=rules).settings.as_control("blind"),
        data,
        0,
        Runtime(library=rules),
    )
    patches, pixels = torch.cat(seen), torch.from_numpy(data.images) / 255
    assert_close(torch.std_mean(patches[:, :3], 0), torch.std_mean(pixels, (0, 2, 3)), atol=0.01, rtol=0)
    assert (patches.T.corrcoef() - torch.eye(27)).abs().max() < 0.05


def test_the_controls_run_by_default_and_not_under_only(tiny_run, hpca):
    study = written("s.yaml", "conditions: {ours: {}, own: {rule: 'tests.helpers.placebos:shrink', hebbian.rate: 0.3}}")
    outcome = tiny_run(study, "--seeds=2")
    assert [name for name, seed in results() if not seed] == ["ours", "ours-matched", "own", "own-matched", "own-blind"]
    own = hpca("report", OUT, "--json").json()["verdicts"][1]
    assert (own["condition"], own["verdict"], own["n"], len(own["controls"])) == ("own", "no-gain", 2, 2)
    assert "0.0°, 0.0°" in outcome.out and max(RunFolder(OUT).record("own", 0).length_ratio) < 0.9
    tiny_run(study, "--only=own", "--out=only")
    assert list(results(Path("only"))) == [("own", 0)]


GAINS = """import torch, hpca_mode
from torch.nn.functional import normalize

class Gain(hpca_mode.Rule):
    def init(self, shape, generator):
        return {"gain": torch.ones(shape.units, 1)}

    def kernels(self, weight, state):
        return normalize(weight, dim=-1) * state["gain"]

    def update(self, views, weight, state):
        return torch.zeros_like(weight), {"gain": state["gain"] * torch.linspace(0.9, 1.3, len(weight))[:, None]}

class Turn(Gain):
    def kernels(self, weight, state):
        return weight + weight.flip(-1) * state["gain"].log()
"""


@pytest.mark.parametrize(
    "layer", ["{channels: 6}", "{kind: local, channels: 4, stride: 4}", "{kind: population, channels: 32, grid: 2}"]
)
def test_controls_and_angles_use_the_kernels_in_effect(layer, tiny_run, hpca):
    written("gains.py", GAINS)
    text = (
        f"settings: {{layers: [{layer}]}}\nconditions: {{gain: {{rule: gains.py:Gain}}, turn: {{rule: gains.py:Turn}}}}"
    )
    names = "--only=gain", "--only=gain-matched", "--only=turn"
    outcome = hpca(
        "run",
        written("s.yaml", text),
        "--data",
        save_npz("d.npz"),
        "--out=out",
        "--seeds=2",
        "--keep-models",
        "--set=readout.epochs=1",
        *names,
    )
    assert outcome.status == 0, outcome.err
    gain, turn = (RunFolder(OUT).record(name, 0) for name in ("gain", "turn"))
    assert gain.angle[0] < 1e-3 and gain.length_ratio[0] > 1.5 and turn.angle[0] > 10 and turn.weight_change == [0]
    ours, matched = (
        load_model(f"out/models/{name}.seed0.safetensors").embed(stripes(4)[0]) for name in ("gain", "gain-matched")
    )
    assert matched == pytest.approx(ours, rel=1e-3, abs=1e-3)
    assert hpca("report", OUT, "--json").json()["verdicts"][0]["verdict"] == "no-gain"


def test_the_verdict_takes_the_conditions_labels_and_ignores_its_readout(tiny_run):
    text = "conditions: {a: {}, stuck: {readout.rate: 1e-9}, few: {readout.labels_per_class: 1}}"
    tiny_run(
        written("s.yaml", text),
        "--only=a",
        "--only=stuck",
        "--only=few",
        "--set=network.standardise=true",
        tiny="patches",
    )
    a, stuck, few = (RunFolder(OUT).record(name, 0) for name in ("a", "stuck", "few"))
    assert a.ridge == stuck.ridge and a.curves != stuck.curves and few.ridge.predictions != a.ridge.predictions


def test_the_report_has_each_classs_recall_and_the_confusions(tiny_run):
    labels = stripes(30, seed=1)[1]
    labels[:6] = 0  # Two images of each other class now count as the first.
    data = save_npz("d.npz", y_test=labels, classes=np.array(["=rows", "<b>columns", "diagonal"]))
    tiny_run("softhebb", "--only=softhebb", "--only=softhebb-matched", "--data", data)
    record, recall = RunFolder(OUT).record("softhebb", 0), pd.read_csv(OUT / "report/recall.csv")
    wanted = 100 * recall_score(labels, record.ridge.predictions, average=None)
    assert recall.recall[:3].tolist() == pytest.approx(wanted) and recall["class"][0] == "'=rows"
    assert pd.read_csv(OUT / "runs.csv").ridge_balanced_accuracy[0] == pytest.approx(wanted.mean())
    cells, matrix = pd.read_csv(OUT / "report/confusion.csv"), confusion_matrix(labels, record.ridge.predictions)
    assert cells[cells.condition == "softhebb"].images.tolist() == matrix[matrix > 0].tolist()
    assert "&lt;b&gt;columns" in (OUT / "report/index.html").read_text()


def test_values_that_were_chosen_on_the_scored_images_get_no_verdict(tiny_run, hpca):
    text = """conditions: {a: {}, heir: {reference: a, preprocessing: common}, fixed: {rule: hpca}}
tune: {trials: 2, conditions: {a: {hebbian.rate: [0.01, 0.1]}}}"""
    outcome = tiny_run(written("s.yaml", text), "--set=data.split=validation", "--seeds=2")
    found = hpca("report", OUT, "--json").json()["verdicts"]
    assert [one["interval"] is None and "chosen on these images" in one["reason"] for one in found] == [
        True,
        True,
        False,
    ]
    assert "heir (chosen on these images)" in outcome.out


def test_lost_labels_of_the_scored_images_are_named_and_come_back(tiny_run, hpca):
    tiny_run("softhebb", "--only=softhebb")
    shutil.rmtree(OUT / "scored")
    assert "is missing" in hpca("report", OUT).refusal()
    assert tiny_run("softhebb", "--only=softhebb").status == 0


def test_a_shared_control_has_one_name(tiny_run, hpca):
    outcome = tiny_run("softhebb", "--only=softhebb-none", "--only=softhebb-hpca", "--only=softhebb-hpca-none")
    assert hpca("report", OUT, "--json").json()["verdicts"][0]["control"] == "softhebb-none"
    assert (
        ",softhebb-none," in (OUT / "report/summary.csv").read_text()
        and "softhebb-none" in outcome.out.split("Verdict")[1]
    )


@pytest.mark.parametrize("order", ["given", "content"])
def test_other_training_images_are_compared_and_other_test_images_are_not(order, tiny_run):
    text = """conditions:
  all:
  few: {reference: all, data.train_images: 30}
  brief: {reference: all, data.test_images: 9}
compare: {sizes: [[few, all], [brief, all]]}"""
    outcome = tiny_run(
        written("s.yaml", text), "--only=all", "--only=few", "--only=brief", "--seeds=2", f"--set=data.order={order}"
    )
    compared = (OUT / "report/comparisons.csv").read_text()
    assert "few,all" in compared and "brief" not in compared and "different test images (9 and 30)" in outcome.out


def test_the_majority_rate_and_duplicates_are_said(tiny_run):
    flat = np.full((60, 12, 12, 3), 9, np.uint8)
    data = save_npz("flat.npz", x_train=flat, x_test=flat[:50], y_test=np.arange(50) == 0, y_train=np.arange(60) == 0)
    outcome = tiny_run("softhebb", "--only=softhebb", "--data", data)
    for text in (outcome.out, (OUT / "report/index.html").read_text(), (OUT / "report/summary.md").read_text()):
        assert (
            "is 98.00%" in text
            and "at or below the majority rate: softhebb" in text
            and "50 of the scored images are exact" in text
        )
    assert "duplicates" not in tiny_run("softhebb", "--only=softhebb", "--out=clean").out


def test_a_mix_of_revisions_is_said(hpca):
    path = Path(shutil.copytree(STORED / "run-format-3", "new"), "trials/krotov.seed1.json")
    assert "revisions" not in hpca("report", "new").out
    path.write_text(json.dumps(json.loads(path.read_text()) | {"revision": "0abc"}))
    assert "mix different revisions" in hpca("report", "new").out


def test_a_conditions_image_size_does_not_depend_on_the_others(tiny_run):
    for number in range(18):
        save_image(
            Path(f"photos/{number % 3}/{number}.png"), stripes(3, number, side=12 + number % 4 * 7)[0][number % 3]
        )
    flags = written("s.yaml", "conditions: {a: {data.image_size: 16}, b: {data.image_size: 24}}"), "--data=photos"
    tiny_run(*flags, "--only=a", "--only=b", "--out=both")
    assert tiny_run(*flags, "--only=b").status == tiny_run(*flags, "--only=a").status == 0
    assert results() == results(Path("both"))
