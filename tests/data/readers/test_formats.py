"""Choosing the reader for a path."""

import pytest

from tests.helpers.samples import written


@pytest.mark.parametrize("name", ["a.npy", "a.mat", "a.7z", "a.csv"])
def test_a_file_in_an_unsupported_format_is_not_called_damaged(name, hpca):
    message = hpca("data", written(name, "label,pixel0\n1,0\n0,255\n")).refusal()
    assert "is not read" in message
    assert "damaged" not in message
