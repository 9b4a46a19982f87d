"""The benchmark of the locally connected layer, through the command."""

import pytest

from hpca_mode.bench import timing


@pytest.mark.medium
def test_the_json_gives_how_many_times_faster_our_layer_is(hpca, monkeypatch):
    def time_call(function, device):
        """Pretend that the masked dense layer takes twelve times as long as ours."""
        forward = function.args[0]
        return 12 if "MaskedDense" in getattr(forward, "__qualname__", "") else 1

    monkeypatch.setattr(timing, "time_call", time_call)
    result = hpca("bench", "--only=local", "--rounds=1", "--device=cpu", "--json").json()["local"]

    assert result["ratio"] == 12
    assert result["ratio_pooled"] == 12
