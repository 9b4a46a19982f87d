"""On a processor without bfloat16, its matrix products are emulated."""

import torch

from hpca_mode.support import precision
from tests.helpers.samples import CPU


def test_the_emulation_rounds_the_operands_sums_in_float32_and_rounds_once(monkeypatch):
    """bfloat16 has 8 significant bits. It can hold 258, but neither 257 nor 1 + 2⁻⁹."""
    monkeypatch.setattr(precision, "has_bfloat16", lambda device: False)
    rows = torch.tensor([[256, 1, 1], [256, 1, 0], [1 + 2**-9, -1, 0]]).bfloat16()
    with precision.use_precision("bfloat16", CPU):
        row_sums = rows @ torch.ones(3, 1).bfloat16()
    assert row_sums.dtype == torch.bfloat16
    assert row_sums.flatten().tolist() == [258, 256, 0]
