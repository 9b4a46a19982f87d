"""The tables of recalls and confusions."""

import numpy as np
import pandas as pd
import pytest
from sklearn.metrics import confusion_matrix, recall_score

from hpca_mode.runs.folder import RunFolder
from tests.helpers.runs import OUT
from tests.helpers.samples import save_npz, stripes


@pytest.mark.medium
def test_the_recalls_and_confusions_agree_with_scikit_learn(tiny_run):
    _, labels = stripes(30, seed=1)
    labels[:6] = 0  # Two images of each other class now count as the first class, so there are mistakes.
    data = save_npz("d.npz", y_test=labels, classes=np.array(["=rows", "<b>columns", "diagonal"]))
    tiny_run("softhebb", "--only=softhebb", "--only=softhebb-matched", "--data", data)
    predictions = RunFolder(OUT).read_record("softhebb", 0).ridge.predictions

    recalls = pd.read_csv(OUT / "report/recall.csv").query("condition == 'softhebb'")
    expected_recalls = 100 * recall_score(labels, predictions, average=None)
    assert recalls["recall"].tolist() == pytest.approx(expected_recalls)
    assert pd.read_csv(OUT / "runs.csv").ridge_balanced_accuracy[0] == pytest.approx(expected_recalls.mean())

    confusions = pd.read_csv(OUT / "report/confusion.csv").query("condition == 'softhebb'")
    expected_matrix = confusion_matrix(labels, predictions)
    assert confusions["images"].tolist() == expected_matrix[expected_matrix > 0].tolist()

    # The class names come from the user, so they must stay text.
    assert recalls["class"][0] == "'=rows"
    assert "&lt;b&gt;columns" in (OUT / "report/index.html").read_text()
