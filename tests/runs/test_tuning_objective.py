"""The figure that tuning maximises."""

from pathlib import Path

import numpy as np
import pytest

import hpca_mode
from hpca_mode.runs.folder import RunFolder
from tests.helpers.samples import stripes


@pytest.mark.medium
def test_tuning_maximises_the_balanced_accuracy_of_ridge():
    images, directions = stripes(300, side=8)
    is_rare_class = (directions == 2) & (np.arange(300) < 150)
    study = {
        "conditions": {"a": {"rule": "none"}},
        "settings": {"readout.epochs": 1, "network.channels": [4, 6]},
        "tune": {"trials": 2, "conditions": {"a": {"network.power": [1, 3]}}},
    }
    data = {"x_train": images, "y_train": is_rare_class.astype(int)}
    hpca_mode.run(study, data=data, out="out", backend="builtin", seeds=1)

    result = RunFolder(Path("out")).read_spec().tuning["a"]
    records = sorted(RunFolder(Path("out/tuning")).read_records(), key=lambda record: record.condition)
    balanced_accuracies = [record.ridge.balanced_accuracy for record in records]
    assert result.objective == "ridge"
    assert [trial.accuracy for trial in result.trials] == balanced_accuracies
    assert all(trial.accuracy != trial.protocol_accuracy for trial in result.trials)
    assert result.best.accuracy == max(balanced_accuracies)
