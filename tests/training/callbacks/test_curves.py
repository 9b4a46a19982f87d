"""The learning curves in a trial's record."""

import pytest
import torch

import hpca_mode
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import learn_encoder
from tests.helpers.samples import split, tiny
from tests.helpers.trials import read_record, run_conditions

pytestmark = pytest.mark.medium


class Counting(hpca_mode.Learner):
    """Returns from `learn` the number of its steps, in the form that its option `returns` asks for."""

    returns: str = "named"

    def build(self, shape, classes):
        self.register_buffer("weight", torch.ones(1, 1))
        self.steps = 0

    def features(self, images):
        return [images.flatten(1) * self.weight]

    def learn(self, views, labels):
        self.steps += 1
        if self.returns == "number":
            return torch.tensor(self.steps)
        if self.returns == "matrix":
            return {"responses": self.features(views[0])[0]}
        return {"step": self.steps, "infinite": float("inf")}


def run_counting(npz, returns="named", only="a"):
    learner = {"name": Counting, "returns": returns}
    condition = {"learner": learner, "hebbian.epochs": 2, "hebbian.batch_size": 10, "readout.epochs": 1}
    run_conditions({"a": condition}, npz, only=only)
    return read_record("a").learning


def test_named_values_are_recorded_against_the_images_seen(npz):
    curves = run_counting(npz)
    assert curves["step"] == [(10 * step, step) for step in range(1, 13)]
    assert curves["infinite"][0] == (10, None)


def test_a_single_number_is_recorded_as_the_loss(npz):
    assert run_counting(npz, returns="number")["loss"][:2] == [(10, 1), (20, 2)]


def test_a_matched_control_has_no_curves(npz):
    run_counting(npz, only=["a", "a-matched"])
    assert read_record("a-matched").learning == {}


def test_a_value_that_is_not_a_single_number_raises_an_error(npz):
    with pytest.raises(hpca_mode.HpcaError, match=r"responses.* is a Tensor"):
        run_counting(npz, returns="matrix")


@pytest.mark.parametrize(
    ("rule", "curve_names"),
    [("forward-forward", ["loss of layer 1", "loss of layer 2"]), ("backprop", ["loss"]), ("hpca", [])],
)
def test_the_loss_of_a_rule_falls_over_forty_points(rule, curve_names):
    settings = tiny("softhebb", rule=rule, hebbian__epochs=20, hebbian__batch_size=10)
    _, result = learn_encoder(settings, split(60), 0, Runtime())

    assert list(result.history.curves) == curve_names
    for layers_trained, curve in enumerate(result.history.curves.values(), start=1):
        _, first_loss = curve[0]
        images_seen, last_loss = curve[-1]
        assert len(curve) == 40
        assert images_seen == 20 * 60 * layers_trained
        assert last_loss < first_loss
