"""How `--backend` chooses between the upstreams' code and our own."""

import pytest

from hpca_mode.errors import HpcaError
from hpca_mode.runs.backends import choose_backend
from hpca_mode.upstream.patching.checkout import Upstream
from tests.helpers.samples import condition

unsupported = pytest.mark.parametrize(
    ("name", "precision", "reason"),
    [
        ("lc", "float32", "neither upstream"),
        ("hpca-sparse", "float32", "activity=sparse"),
        ("softhebb", "bfloat16", "float32 only"),
    ],
)


@pytest.mark.medium
def test_auto_takes_vendor_if_the_upstreams_can_run_every_condition(vendor):
    conditions = [condition("softhebb-none"), condition("modular-bcm-none")]
    assert choose_backend("auto", conditions, "float32") == "vendor"


@unsupported
def test_auto_says_in_one_line_why_it_takes_builtin(name, precision, reason, capsys):
    assert choose_backend("auto", [condition(name)], precision) == "builtin"
    (line,) = capsys.readouterr().err.splitlines()
    assert reason in line


@unsupported
def test_vendor_raises_an_error_with_the_same_reason(name, precision, reason):
    with pytest.raises(HpcaError, match=reason):
        choose_backend("vendor", [condition(name)], precision)


def test_auto_says_how_to_get_a_missing_upstream(monkeypatch, capsys):
    monkeypatch.setattr(Upstream, "is_checked_out", False)
    assert choose_backend("auto", [condition("softhebb")], "float32") == "builtin"
    assert "hpca patches checkout" in capsys.readouterr().err
