"""`hebbian.views`: torchvision's transforms and the user's, seeded, with a draw for each image."""

import pytest
import torch
from torch.testing import assert_close

from hpca_mode.config.changes import changes
from hpca_mode.config.settings import VIEWS
from hpca_mode.config.tree import resolve
from hpca_mode.data.dataset import Split
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer
from tests.helpers.samples import split, written

OWN = """
import torch

def darken(images):
    return images * torch.rand(())

def shrink(images):
    return images[..., 1:]
"""


def batches(views, images, seed=0, **more):
    values = {"rule": "trace", "network.channels": [4], "hebbian.views": views, "hebbian.batch_size": 10} | more
    trainer = Trainer(resolve([changes(values, "test")]).settings, images, seed, Runtime())
    return [batch.views for batch in trainer.batches.of_images(trainer.stages[0], None)]


@pytest.mark.parametrize("name", VIEWS)
def test_a_view_changes_images_by_the_seed_alone(name):
    state, images = torch.get_rng_state(), split(30)
    first, again, other = (batches(name, images, seed) for seed in (0, 0, 1))
    assert_close(first, again, rtol=0, atol=0)
    assert all(plain.shape == view.shape and not torch.equal(plain, view) for plain, view in first)
    assert not torch.equal(first[0][1], other[0][1]) and torch.equal(state, torch.get_rng_state())


def test_each_image_of_a_batch_gets_a_draw_of_its_own_and_keeps_its_place():
    for plain, view in batches(f"{written('own.py', OWN)}:darken", split(25)):
        factors = view.sum((1, 2, 3)) / plain.sum((1, 2, 3))
        assert_close(view, plain * factors.view(-1, 1, 1, 1))
        assert len(factors.unique()) == len(factors)


def test_a_transform_comes_before_the_preprocessing():
    """`common` standardises each image, and so undoes the darkening."""
    for plain, view in batches(f"{written('own.py', OWN)}:darken", split(20), preprocessing="common"):
        assert_close(view, plain, rtol=0, atol=1e-3)


def test_grey_images_take_every_view():
    grey = Split(split(10).images[:, :1].copy(), split(10).labels)
    assert batches(list(VIEWS), grey)[0][1].shape == (10, 1, 12, 12)


def test_a_run_notices_an_edit_to_a_transform_and_refuses_a_bad_one(tiny_run):
    def run(view):
        return tiny_run(written("s.yaml", f"conditions: {{a: {{rule: trace, hebbian.views: [jitter, '{view}']}}}}"))

    written("own.py", OWN)
    assert "must take a tensor of N×C×H×W" in run("own.py:shrink").refusal()
    assert "did you mean 'blur'" in run("blurr").refusal()
    assert run("own.py:darken").status == 0
    written("own.py", OWN.replace("rand(())", "rand(()).sqrt()"))
    assert "was edited" in run("own.py:darken").refusal()
