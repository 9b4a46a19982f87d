"""Sweeps, from the study file to the tables and the plots."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from hypothesis import given
from hypothesis import strategies as st

import hpca_mode
from hpca_mode.config.study_file import load_study
from hpca_mode.config.sweeps import name_cell, to_typed_value
from hpca_mode.report.loading import find_run_folders, load_sections
from hpca_mode.report.plots.sweeps import plot_sweeps
from hpca_mode.runs.folder import RunFolder
from tests.helpers.evaluation_studies import TINY_RUN_OPTIONS
from tests.helpers.samples import written
from tests.helpers.small_learner import SmallLearner

GRID = {"hebbian.rate": [0.003, 0.03, 0.3], "hebbian.batch_size": [10, 30]}


def run_sweep(npz, grid, condition=None, **options):
    study = {"conditions": {"a": condition or {"rule": "oja"}}, "sweep": {"a": grid} if grid else {}}
    return hpca_mode.run(study, data=npz, **(TINY_RUN_OPTIONS | options))


def draw_sweep():
    (section,) = load_sections(find_run_folders([Path("out")]))
    (named_figure,) = plot_sweeps(section)
    return named_figure.figure


@pytest.mark.medium
def test_each_cell_has_its_values_in_the_tables_and_the_result_of_those_settings(npz):
    table = run_sweep(npz, GRID)
    cells = table.dropna(subset=list(GRID))
    assert len(cells) == 6
    for path in ("runs.csv", "measurements.csv", "report/summary.csv"):
        stored = pd.read_csv(f"out/{path}").set_index("condition").loc[cells.condition]
        assert stored[list(GRID)].to_numpy().tolist() == cells[list(GRID)].to_numpy().tolist()

    name = cells.query("`hebbian.rate` == 0.3 and `hebbian.batch_size` == 30").condition.item()
    run_sweep(npz, None, {"rule": "oja", "hebbian": {"rate": 0.3, "batch_size": 30}}, only="a", out="alone")
    cell = RunFolder(Path("out")).read_record(name, 0)
    assert cell.curves == RunFolder(Path("alone")).read_record("a", 0).curves


@pytest.mark.medium
def test_cells_get_no_verdict_and_widen_no_interval(npz):
    (with_sweep,) = run_sweep(npz, {"hebbian.rate": [0.003, 0.3]}, seeds=2).attrs["verdicts"]
    (without,) = run_sweep(npz, None, seeds=2, out="alone").attrs["verdicts"]
    assert with_sweep == without


@pytest.mark.medium
def test_a_control_that_cells_share_runs_once_and_a_longer_grid_adds_only_its_new_cells(npz, learnings):
    table = run_sweep(npz, GRID)
    controls = [name for name in table.condition if name.endswith("-none")]
    assert controls == ["a-none", "a_batch_size-30_rate-0.003-none"]
    assert len(learnings) == 2 + 6 + 2

    run_sweep(npz, {"hebbian": {"batch_size": [10, 30], "rate": ["3e-3", 0.01, 0.03, 0.3]}})
    assert len(learnings) == 10 + 2


@pytest.mark.medium
def test_a_learners_option_is_swept_and_drawn_as_a_line(npz):
    table = run_sweep(npz, {"learner.width": [4, 2]}, {"learner": SmallLearner}, set={"readout.epochs": 1})
    cells = table.dropna(subset="learner.width").sort_values("learner.width")
    (axes,) = draw_sweep().axes
    assert axes.get_xlabel() == "learner.width"
    assert axes.lines[0].get_xydata().tolist() == cells[["learner.width", "accuracy"]].to_numpy().tolist()


@pytest.mark.medium
def test_two_keys_are_drawn_as_a_heat_map(npz):
    table = run_sweep(npz, GRID)
    expected = table.pivot_table("accuracy", "hebbian.rate", "hebbian.batch_size")
    axes, _ = draw_sweep().axes
    assert (axes.get_ylabel(), axes.get_xlabel()) == tuple(GRID)
    assert np.array_equal(axes.images[0].get_array(), expected.to_numpy())


@pytest.mark.slow
def test_parallel_workers_give_the_same_table(npz):
    grid = {"hebbian.rate": [0.003, 0.3]}
    pd.testing.assert_frame_equal(run_sweep(npz, grid, jobs=2), run_sweep(npz, grid, out="serial"))


@given(st.lists(st.one_of(st.floats(), st.text(max_size=90), st.lists(st.integers(0, 99))), min_size=2, max_size=2))
def test_different_values_give_different_names_that_a_study_accepts(values):
    names = [name_cell("a", {"learner.x": value}) for value in values]
    if to_typed_value(values[0]) != to_typed_value(values[1]):
        assert names[0].lower() != names[1].lower()
    assert list(load_study({"conditions": {names[0]: {"rule": "oja"}}}).entries) == names[:1]


@pytest.mark.parametrize(
    ("sweep", "flags", "cause"),
    [
        ("{b: {hebbian.rate: [1, 2]}}", [], "unknown condition 'b'"),
        ("{a: {hebbian.rates: [1, 2]}}", [], "did you mean 'hebbian.rate'"),
        ("{a: {hebbian.rate: 0.1}}", [], "takes a list of values"),
        ("{a: {hebbian.rate: [0.1, 1e-1]}}", [], "lists a value twice"),
        ("{a: {hebbian.rate: [0.1, -1]}}", [], "sweep of a, layer 1: hebbian.rate"),
        ("{a: {hebbian.temperature: [1, 2]}}", [], "differ only in hebbian.temperature, which has no effect"),
        ("{a: {hebbian.rate: [1, 2]}}", ["--set=hebbian.rate=3"], "the study sweeps this key"),
        ("{a: {hebbian.rate: [1, 2]}}", ["--seeds=501"], "2 combinations with 501 seeds each are over the limit"),
        (f"{{a: {{hebbian: {{rate: &n {list(range(1, 999))}, epochs: *n, count: *n}}}}}}", [], "over the limit"),
    ],
    ids=range(9),
)
def test_a_bad_sweep_is_refused_before_anything_runs(tiny_run, sweep, flags, cause):
    study = written("study.yaml", f"conditions: {{a: {{rule: oja}}}}\nsweep: {sweep}")
    assert cause in tiny_run(study, *flags).refusal()
    assert not Path("out").exists()
