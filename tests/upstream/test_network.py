"""Our own layers learn as the upstreams' do."""

import json

import pytest
import torch

from tests.helpers.parity import CONDITIONS, RECORDED, digest_training, few_steps
from tests.helpers.samples import relative


def assert_backends_agree(name, **options):
    builtin = few_steps("builtin", name, **options)
    vendor = few_steps("vendor", name, **options)
    torch.testing.assert_close(builtin.initial_weights, vendor.initial_weights, rtol=0, atol=0)
    for builtin_change, vendor_change in zip(builtin.weight_changes, vendor.weight_changes, strict=True):
        if name.endswith("-none"):
            assert not builtin_change.any()
            assert not vendor_change.any()
        else:
            assert relative(builtin_change, vendor_change) < 1e-4
    assert relative(builtin.features, vendor.features) < 1e-4


@pytest.mark.medium
@pytest.mark.parametrize("name", CONDITIONS)
def test_builtin_learns_as_vendor_does(vendor, name):
    assert_backends_agree(name)


@pytest.mark.slow
@pytest.mark.parametrize("name", ["softhebb", "softhebb-hpca", "modular-bcm", "modular-hpca"])
def test_builtin_learns_as_vendor_does_at_full_width(vendor, name):
    assert_backends_agree(name, channels="[96,384,1536]")


@pytest.mark.parametrize("name", CONDITIONS)
def test_builtin_gives_the_numbers_recorded_from_vendor(name):
    recorded_digests = json.loads(RECORDED.read_text())[name]
    for digest, recorded in zip(digest_training("builtin", name), recorded_digests, strict=True):
        largest_magnitude = recorded[0]
        assert digest == pytest.approx(recorded, abs=1e-4 * largest_magnitude)
