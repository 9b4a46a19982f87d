"""Which conditions a run includes."""

import numpy as np
import pytest

from hpca_mode.errors import HpcaError
from hpca_mode.runs.describe import plan_notes
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from tests.helpers.samples import stripes, written

THREE_KERNELS = ["network.kernel=[5,3,3]"]


@pytest.mark.medium
def test_a_study_replaces_a_condition_of_the_one_that_it_extends():
    study = written("mine.yaml", "extends: softhebb\nconditions:\n  softhebb: {network.channels: [7]}\n")
    plan = make_plan(Request(study, "paper"))
    assert plan.conditions["softhebb-hpca"].layers[0].channels == 7
    assert plan.scale == "custom"


def test_a_list_for_three_layers_still_runs_the_conditions_that_it_fits():
    plan = make_plan(Request("beyond", "paper", changes=THREE_KERNELS))
    assert "hpca-wide" in plan.names
    assert "hpca-fast" not in plan.names
    assert "hpca-fast is left out: --set: network.kernel has 3 values for 4 layers" in "".join(plan_notes(plan))


def test_a_condition_that_is_asked_for_is_never_left_out():
    with pytest.raises(HpcaError, match="3 values for 4 layers"):
        make_plan(Request("beyond", only=["hpca-fast"], changes=THREE_KERNELS))


@pytest.mark.parametrize(("side", "image_size"), [(8, None), (12, 8)])
def test_small_images_still_run_the_conditions_that_fit_them(side, image_size):
    x_train, y_train = stripes(30, side=side)
    x_test, y_test = stripes(9, seed=1, side=side)
    np.savez("small.npz", x_train=x_train, y_train=y_train, x_test=x_test, y_test=y_test)
    plan = make_plan(Request("beyond", "paper", data="small.npz", image_size=image_size))
    assert "lc-sparse" in plan.names
    assert "lc-sparse-two-layers" not in plan.names
    assert "lc-sparse-two-layers is left out: images of 8×8 are too small" in "".join(plan_notes(plan))
