"""Bundled augmentations never flip or crop data that they could harm, unless the user asks."""

import numpy as np
import pytest

from hpca_mode.config.study_file import bundled_studies
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.plan import make_plan
from hpca_mode.runs.request import Request
from tests.helpers.runs import OUT
from tests.helpers.samples import save_npz


def mirroring_conditions(study, data, **options):
    plan = make_plan(Request(study, "paper", data=str(data), **options))
    return {name for name, settings in plan.conditions.items() if settings.mirrors}


@pytest.mark.medium
@pytest.mark.parametrize("study", bundled_studies())
def test_no_bundled_condition_mirrors_unknown_data_or_house_numbers(study, npz):
    assert not mirroring_conditions(study, npz)
    assert not mirroring_conditions(study, "svhn")
    assert not mirroring_conditions(study, save_npz("cifar100.npz"))


@pytest.mark.medium
@pytest.mark.parametrize("study", bundled_studies())
def test_allowing_flips_mirrors_unknown_data_as_it_does_cifar10(study, npz):
    expected = mirroring_conditions(study, "cifar10") - {
        "lc-sparse-two-layers"
    }  # The test images are too small for it.
    assert mirroring_conditions(study, npz, allow_flips=True) >= expected


@pytest.mark.parametrize("data", ["cifar10", "cifar10-5k", "cifar100", "stl10", "fashion-mnist"])
def test_data_that_is_known_to_allow_it_is_mirrored(data):
    assert "hpca-fast" in mirroring_conditions("beyond", data)


@pytest.mark.medium
def test_digits_are_flipped_only_where_the_paper_flips_them():
    assert not mirroring_conditions("beyond", "mnist")
    assert not mirroring_conditions("modular", "mnist")
    assert {"lc", "fc"} <= mirroring_conditions("local", "mnist")


@pytest.mark.medium
@pytest.mark.parametrize(
    ("flags", "line"),
    [
        ([], "Flips and mirror averaging are off"),
        (["--allow-flips"], "are allowed, by --allow-flips"),
        (["--set=augmentation=flip"], "are on in modular-bcm, as you asked"),
        (["--set=network.mirror=true"], "are on in modular-bcm, as you asked"),
    ],
)
def test_a_run_says_first_whether_it_flips(flags, line, tiny_run):
    outcome = tiny_run("modular", "--scale=paper", "--only=modular-bcm", *flags)
    assert line in outcome.err.split("trials to run")[0]
    assert RunFolder(OUT).read_spec().conditions["modular-bcm"].settings.mirrors == bool(flags)


@pytest.mark.medium
def test_allowing_flips_changes_the_default_folder(npz):
    without_flips = make_plan(Request("beyond", data=str(npz)))
    with_flips = make_plan(Request("beyond", data=str(npz), allow_flips=True))
    assert with_flips.path != without_flips.path


@pytest.mark.parametrize(
    ("side", "options", "expected"),
    [
        (28, {}, "crop"),
        (27, {}, "none"),
        (27, {"allow_flips": True}, "flip"),
        (32, {"changes": ["data.image_size=16"]}, "none"),
        (16, {"changes": ["data.image_size=32"]}, "crop"),
        (16, {"changes": ["augmentation=crop"]}, "crop"),
    ],
)
def test_small_images_are_cropped_only_if_the_user_asks(side, options, expected):
    images = np.random.default_rng(0).integers(0, 256, (40, side, side, 3), dtype=np.uint8)
    np.savez("small.npz", x_train=images[:30], y_train=np.arange(30) % 2, x_test=images[30:], y_test=np.arange(10) % 2)
    names = ["modular-hpca", "modular-hpca-matched"]
    request = Request("modular", "paper", data="small.npz", only=names, backend="builtin", **options)
    assert [settings.augmentation for settings in make_plan(request).conditions.values()] == [expected, expected]
