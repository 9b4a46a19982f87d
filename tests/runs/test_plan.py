"""Plans of the bundled league, and of studies that extend it and reuse its shipped results."""

from pathlib import Path

import pytest

from hpca_mode.config import builtin_names
from hpca_mode.runs import proposals
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from tests.helpers.report_folders import edit_json
from tests.helpers.runs import OUT, results
from tests.helpers.samples import written


@pytest.fixture(scope="module")
def league():
    return make_plan(Request("league", backend="builtin"))


def league_rules(league):
    """Return the settings of the league's tuned conditions that train a list of layers."""
    return {name: league.conditions[name] for name in league.tuned if league.conditions[name].layers}


@pytest.mark.medium
def test_the_league_has_every_rule(league):
    rule_names = {settings.rules[0].name for settings in league_rules(league).values()}
    assert rule_names == set(builtin_names.RULES) - {"none", "hpca-mean", "hpca-per-sample", "simclr"}


def test_the_league_has_every_learner(league):
    learner_names = {league.conditions[name].learner_name for name in league.tuned}
    assert learner_names == {"layerwise", "backprop", *builtin_names.LEARNERS}


def test_the_league_gives_every_rule_the_same_network(league):
    assert len({tuple(settings.shapes((3, 32, 32))) for settings in league_rules(league).values()}) == 1


def test_the_league_offers_every_rule_the_same_choices_and_at_most_two_of_its_own(league):
    for name in league_rules(league).keys() - {"backprop"}:
        space = league.study.search_space(name)
        shared = {key: key_range for key, key_range in space.items() if not key.startswith("rule.")}
        assert shared == league.study.default_search_space
        assert len(space) <= len(shared) + 2


def test_the_league_offers_every_entry_the_same_epochs(league):
    assert len({league.study.search_space(name)["hebbian.epochs"] for name in league.tuned}) == 1


def test_the_shipped_results_are_those_of_the_current_league():
    plan = make_plan(Request(written("mine.yaml", "extends: league\nconditions: {mine: {rule: oja}}")))
    shipped = plan.recorded_folder.read_spec()
    assert plan.names == ["mine", "mine-matched", "mine-plain"]
    assert plan.scale == "quick"
    assert shipped.scale == "quick"
    for name, values in shipped.chosen.items():
        assert plan.study.resolve(name, plan.context, values).settings == shipped.conditions[name].settings


@pytest.mark.medium
def test_a_users_rule_joins_the_shipped_results_without_running_them(tiny_run, hpca, monkeypatch, tmp_path):
    flags = ("--seeds=2", "--set=network.channels=[4,4,4]")
    monkeypatch.setattr("hpca_mode.runs.folder.ROOT", tmp_path)
    monkeypatch.setattr(proposals, "TRIALS_PER_ROUND", 2)
    short_league = "extends: league\ntune: {trials: 2}\n"
    tiny_run(written("s.yaml", short_league), *flags, "--only=oja", "--only=oja-matched", "--out=results/league/league")
    for path in Path("results/league/league/trials").iterdir():
        with edit_json(path) as record:
            record["environment"] = {"hardware": "an abacus"}

    written("rules.py", "def hebb(patches, activity, weight):\n    return activity.T @ patches\n")
    study = written("s.yaml", short_league + "quick: [oja, mine]\nconditions: {mine: {rule: 'rules.py:hebb'}}")
    outcome = tiny_run(study, *flags)

    tuning = RunFolder(OUT).read_spec().tuning["mine"]
    expected_names = {"mine", "mine-matched", "mine-blind"}
    if tuning.best.values["network.whiten"]:
        expected_names.add("mine-plain")
    assert {name for name, _ in results()} == expected_names
    assert len(tuning.trials) == 2
    assert outcome.out.count("Verdict") == 1
    assert "ran on an abacus" in outcome.out
    assert "different hardware" in outcome.out
    verdicts = hpca("report", OUT, "--json").json()["verdicts"]
    assert [verdict["condition"] for verdict in verdicts] == ["oja", "mine"]
