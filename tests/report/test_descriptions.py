"""What a report says of the networks, the labels and the controls behind its figures."""

from pathlib import Path

import pytest

from hpca_mode.config.evaluations import OWN, EvalSpec
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.report import descriptions, evaluation_plots, formatting, tables
from hpca_mode.runs.records import Attempt, Measurement, Tuned
from hpca_mode.runs.tables import measurements
from tests.helpers.made_up_trials import BACKPROP, BASE, LEARNER, WHITENED, folder_of, section_in, trials, with_controls
from tests.helpers.samples import layered


def with_labels(settings, count):
    return settings.model_copy(update={"readout": ReadoutSettings(labels_per_class=count)})


def one_rule(settings, *kinds, points=(), version=5, **more):
    """Write a folder with the rule `a` and these controls, each measured at the points."""
    conditions = with_controls("a", settings, *kinds)
    records = [record for name in conditions for record in trials(name, [60, 61], version=version)]
    for record in records:
        record.measurements = [Measurement(point=point, accuracy=70 + record.seed) for point in points]
    return folder_of("out", conditions, records, **more)


def test_a_network_of_layers_is_described():
    layers = {"channels": 8, "kernel": 5, "pool": "max2"}, {"channels": 16}, {"kind": "dense", "channels": 1000}
    result = section_in(one_rule(layered(*layers, network__whiten=True, hebbian__epochs=2))).results["a"]
    assert descriptions.network(result) == (
        "2 convolutional layers of 8 and 16 channels (5×5 and 3×3 kernels), then 1 fully connected layer of 1,000 "
        "units, with batch normalisation, the triangle activation and pooling."
    )
    assert descriptions.training(result) == (
        "Trained with the rule hpca on whitened patches of the images for 2 epochs, using no labels."
    )


def test_the_page_names_the_study_and_the_learner_and_keeps_users_text_as_text(hpca):
    learner = LEARNER.learner.model_copy(update={"options": {"mode": "<i>"}})
    conditions = with_controls("a", LEARNER.model_copy(update={"learner": learner}), title="<b>Mine")
    folder_of("out", conditions, trials("a", [60, 61]), study="<u>study")
    hpca("report", "out")
    page = Path("out/report/index.html").read_text()
    for text in ("<h1>Study: &lt;u&gt;study", "The model mine.py:Net", "mode=&lt;i&gt;", "&lt;b&gt;Mine."):
        assert text in page


def test_the_page_defines_the_controls_that_appear_and_both_accuracies(hpca):
    one_rule(WHITENED, "matched", "plain")
    hpca("report", "out")
    page = Path("out/report/index.html").read_text()
    terms = "-matched", "-plain", "-blind", "-none", "Accuracy", "Balanced, by ridge"
    assert [term for term in terms if f"<dt>{term}</dt>" not in page] == ["-blind", "-none"]


def test_few_labels_are_stated_in_the_heading_the_page_and_the_captions(hpca):
    one_rule(with_labels(BASE, 10), "matched")
    assert "10 labels per class" in hpca("report", "out").out.strip().splitlines()[0]
    assert "with only 10 labels per class" in Path("out/report/index.html").read_text()
    for name in ("summary.md", "summary.tex", "verdicts.md", "verdicts.tex"):
        assert "10 labels per class" in Path("out/report", name).read_text().splitlines()[0]


def test_few_labels_in_some_conditions_name_those():
    conditions = with_controls("a", BASE) | with_controls("few", with_labels(BASE, 1), "matched")
    heading = formatting.heading(section_in(folder_of("out", conditions, [])))
    assert "quick scale. The readout has only 1 label per class in few." in heading


@pytest.mark.parametrize(
    ("version", "name", "seen"),
    [(4, "a (supervised, features saw all labels)", "all labels"), (5, "a (supervised)", "2 labels per class")],
)
def test_an_earlier_supervised_trial_saw_all_labels(version, name, seen):
    folder = one_rule(with_labels(BACKPROP, 2), version=version)
    section = section_in(folder)
    assert tables.summary_text(section)[0]["Condition"] == name
    assert descriptions.training(section.results["a"]).endswith(f"using {seen}.")
    assert measurements(folder.manifest(), folder.records()).saw_more_labels.tolist() == [version == 4] * 2


@pytest.mark.parametrize(
    ("settings", "marks"),
    [(BASE, ["", ""]), (BACKPROP, ["all labels"] * 2), (with_labels(BACKPROP, 5), ["5 labels per class", ""])],
    ids=["unsupervised", "all labels", "five labels"],
)
def test_a_few_label_evaluation_is_marked_if_the_features_saw_more(settings, marks):
    points = [EvalSpec(evaluation="few", readout="ridge", labels_per_class=count) for count in (2, 5)]
    folder = one_rule(settings, points=points)
    section = section_in(folder)
    assert [row.get("Features saw", "") for row in tables.evaluation_text(section)] == marks

    table = measurements(folder.manifest(), folder.records()).query("evaluation == 'few' and seed == 0")
    assert table.saw_more_labels.tolist() == list(map(bool, marks))

    ((*_, figure),) = evaluation_plots.evaluations(section)
    assert ("features saw" in figure.legends[0].get_texts()[0].get_text()) == any(marks)


@pytest.mark.plots
def test_a_learners_own_predictions_are_an_evaluation(hpca):
    folder = one_rule(LEARNER, "matched", points=[EvalSpec(evaluation=OWN, readout=OWN)])
    row = tables.evaluation_text(section_in(folder))[0]
    assert (row["Evaluation"], row["Readout"], row["Accuracy (%)"]) == (
        "own",
        "its own predictions",
        "70.50 ± 0.71",
    )

    table = measurements(folder.manifest(), folder.records()).query("condition == 'a' and evaluation == 'own'")
    assert table.accuracy.tolist() == [70, 71]
    assert "its own predictions" in hpca("report", "out").out


@pytest.mark.parametrize(("objective", "score"), [("ridge", "balanced accuracy, by ridge"), ("protocol", "accuracy")])
def test_the_tuning_table_says_what_its_score_is(objective, score):
    tuned = Tuned(key="", space={}, trials=[Attempt(values={}, accuracy=50)], objective=objective)
    assert tables.tuning_text(section_in(one_rule(BASE, tuning={"a": tuned})))[0]["Score"] == score
