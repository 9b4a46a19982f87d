"""The views that `hebbian.views` makes, from torchvision's transforms and the user's."""

import pytest
import torch
from torch.testing import assert_close

from hpca_mode.config.builtin_names import VIEWS
from hpca_mode.config.settings import HebbianSettings
from hpca_mode.data.loader import ImageLoader
from hpca_mode.data.preprocessing import build_preprocessing
from hpca_mode.data.views import ViewMaker
from tests.helpers.samples import CPU, split, written

BATCH_SIZE = 10
USER_CODE = """
import torch

def darken(images):
    return images * torch.rand(())

def shrink(images):
    return images[..., 1:]
"""


def darken(images):
    return images * torch.rand(())


def make_two_views(steps, images, seed=0, method="none"):
    """Return all the images of a split after this preprocessing, and a second view of them."""
    preprocessing = build_preprocessing(method, images.values_per_image, zca_epsilon=1e-3, zca_images=0)
    preprocessing.fit(images)
    loader = ImageLoader(
        images,
        preprocessing,
        subset="all",
        augmentation="none",
        augment=False,
        noise_sd=0.1,
        stratified=False,
        seed=0,
        device=CPU,
    )
    view_maker = ViewMaker(
        HebbianSettings(views=steps, batch_size=BATCH_SIZE),
        num_views=2,
        noise_sd=0.1,
        image_size=images.shape[1:],
        find_transform=lambda name: darken,
    )
    items = torch.arange(len(images))
    return view_maker.make_views(loader, items, loader.load(items), 2, torch.Generator().manual_seed(seed))


@pytest.mark.parametrize("step", VIEWS)
def test_a_view_changes_every_batch(step):
    original, view = make_two_views([step], split(30))
    assert view.shape == original.shape
    for original_batch, view_batch in zip(original.split(BATCH_SIZE), view.split(BATCH_SIZE), strict=True):
        assert not torch.equal(view_batch, original_batch)


@pytest.mark.parametrize("step", VIEWS)
def test_a_view_depends_only_on_its_generator(step):
    global_state = torch.get_rng_state()
    _, view = make_two_views([step], split(30), seed=0)
    _, same_seed_view = make_two_views([step], split(30), seed=0)
    _, other_seed_view = make_two_views([step], split(30), seed=1)
    assert torch.equal(view, same_seed_view)
    assert not torch.equal(view, other_seed_view)
    assert torch.equal(torch.get_rng_state(), global_state)


def test_each_image_of_a_batch_gets_its_own_draw_and_keeps_its_position():
    original, view = make_two_views(["mine.py:darken"], split(25))
    factors = view.sum((1, 2, 3)) / original.sum((1, 2, 3))
    assert_close(view, original * factors.view(-1, 1, 1, 1))
    for batch_factors in factors.split(BATCH_SIZE):
        assert len(batch_factors.unique()) == len(batch_factors)


def test_a_transform_comes_before_the_preprocessing():
    """`common` standardises each image, which undoes the darkening."""
    original, view = make_two_views(["mine.py:darken"], split(20), method="common")
    assert_close(view, original, rtol=0, atol=1e-3)


def test_grey_images_take_every_step():
    _, view = make_two_views(list(VIEWS), split(10, channels=1))
    assert view.shape == (10, 1, 12, 12)


@pytest.fixture
def run_with_step(tiny_run):
    written("own.py", USER_CODE)

    def run(step):
        return tiny_run(written("s.yaml", f"conditions: {{a: {{rule: trace, hebbian.views: [jitter, '{step}']}}}}"))

    return run


@pytest.mark.medium
def test_a_run_refuses_a_transform_that_changes_the_shape(run_with_step):
    assert "must take a tensor of N×C×H×W" in run_with_step("own.py:shrink").refusal()


def test_a_run_suggests_the_nearest_name_for_an_unknown_step(run_with_step):
    assert "did you mean 'blur'" in run_with_step("blurr").refusal()


@pytest.mark.medium
def test_a_run_notices_an_edit_to_a_transform(run_with_step):
    assert run_with_step("own.py:darken").status == 0
    written("own.py", USER_CODE.replace("rand(())", "rand(()).sqrt()"))
    assert "was edited" in run_with_step("own.py:darken").refusal()
