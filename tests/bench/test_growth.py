"""The benchmarks of growth do the work that they name."""

import pytest

from hpca_mode.bench import growth
from hpca_mode.evaluation.evaluator import Evaluator
from tests.helpers.samples import CPU


@pytest.mark.slow
def test_the_large_benchmark_measures_a_real_command(monkeypatch):
    monkeypatch.setattr(growth, "IMAGE_COUNTS", (50, 500))
    peak_gib = growth.benchmark_large_data(CPU)["anonymous_gib"]
    assert min(peak_gib["50"], peak_gib["500"]) > 0.1  # Importing torch alone takes more.


@pytest.mark.slow
def test_six_distinct_evaluations_are_timed_against_one(monkeypatch):
    evaluated = set()
    measure_accuracy = Evaluator.measure_accuracy

    def record(evaluator, spec, readout):
        evaluated.add((spec.layer, spec.labels_per_class))
        return measure_accuracy(evaluator, spec, readout)

    monkeypatch.setattr(Evaluator, "measure_accuracy", record)
    growth.benchmark_evaluations(1, CPU, images=100)
    assert len(evaluated) == 7
