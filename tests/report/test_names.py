"""Supervised conditions are marked wherever their features saw more labels than a row or a curve states."""

import pytest

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.report.plots.evaluations import plot_evaluations
from hpca_mode.report.tables.accuracy import build_summary_table
from hpca_mode.report.tables.evaluations import build_evaluation_table
from hpca_mode.runs.tables import measurement_table
from tests.helpers.made_up_trials import (
    BACKPROP,
    BUILTIN_RULE,
    load_section,
    with_label_limit,
    write_single_rule_folder,
)


@pytest.mark.parametrize(
    ("run_format", "name"), [(4, "a (supervised, features saw all labels)"), (5, "a (supervised)")]
)
def test_supervised_features_saw_all_labels_before_format_5(run_format, name):
    folder = write_single_rule_folder(with_label_limit(BACKPROP, 2), run_format=run_format)
    assert build_summary_table(load_section(folder)).to_text()[0]["Condition"] == name

    measurements = measurement_table(folder.read_spec(), folder.read_records())
    assert measurements.saw_more_labels.tolist() == [run_format == 4] * 2


@pytest.mark.parametrize(
    ("settings", "marks"),
    [
        (BUILTIN_RULE, ["", ""]),
        (BACKPROP, ["all labels", "all labels"]),
        (with_label_limit(BACKPROP, 5), ["5 labels per class", ""]),
    ],
    ids=["unsupervised", "all labels", "five labels"],
)
def test_evaluations_with_two_and_five_labels_are_marked_if_the_features_saw_more(settings, marks):
    eval_specs = [EvalSpec(evaluation="few", readout="ridge", labels_per_class=count) for count in (2, 5)]
    folder = write_single_rule_folder(settings, eval_specs=eval_specs)
    section = load_section(folder)
    assert [row.get("Features saw", "") for row in build_evaluation_table(section).to_text()] == marks

    measurements = measurement_table(folder.read_spec(), folder.read_records())
    first_seed = measurements.query("evaluation == 'few' and seed == 0")
    assert first_seed.saw_more_labels.tolist() == [bool(mark) for mark in marks]

    (plot,) = plot_evaluations(section)
    legend_label = plot.figure.legends[0].get_texts()[0].get_text()
    assert ("features saw" in legend_label) == any(marks)
