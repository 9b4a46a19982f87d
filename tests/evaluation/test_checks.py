"""`check_rule` and `hpca rules --check`, on a user's learner."""

import pytest

from hpca_mode import HpcaError, check_rule
from tests.helpers.notebook import CELL, run_cell
from tests.helpers.own_learners import MINE
from tests.helpers.paths import PROJECT
from tests.helpers.samples import written

pytestmark = pytest.mark.medium


@pytest.mark.parametrize("name", ["Greedy", "Scheduled", "Hebbian"])
def test_a_sound_learner_passes(name, hpca):
    written("mine.py", MINE)
    assert "passes the checks for a learner" in hpca("rules", "--check", f"mine.py:{name}").out


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("rows.relu()", "torch.nn.functional.dropout(rows)", "random in eval mode"),
        ("+= RATE *", "+= calls *", "from a checkpoint"),
        ("+= RATE *", "+= 0 *", "leaves its weights as they were"),
    ],
)
def test_a_learners_mistake_is_named(old, new, message, monkeypatch):
    learner_class = run_cell(monkeypatch, CELL.replace(old, new)).Mine
    with pytest.raises(HpcaError, match=message):
        check_rule(learner_class)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["Depthwise", "Residual"])
def test_the_upstreams_other_models_pass(name, hpca, vendor):
    assert hpca("rules", "--check", f"{PROJECT}/examples/modular_models.py:{name}").status == 0
