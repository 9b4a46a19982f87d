"""The readout's classifier."""

import torch

from hpca_mode.evaluation.readouts.head import ReadoutHead
from hpca_mode.fastpaths.rows import LazyRows
from tests.helpers.samples import condition


def test_bfloat16_rounds_the_hidden_layers_products_only_in_training():
    settings = condition("lc", readout__hidden=1, readout__dropout=0).readout
    head = ReadoutHead(settings, num_features=2, num_classes=2, seed=0, training_dtype=torch.bfloat16)
    torch.nn.init.ones_(head.hidden.weight)
    features = LazyRows(torch.tensor([[257.0, 8.0]]))  # bfloat16 has 8 significant bits, so it rounds 257 to 256.

    assert head.output_layer_input(features).table.item() == 265
    hidden = head.output_layer_input(features, torch.Generator()).table
    assert hidden.item() == 264
    hidden.sum().backward()
    assert head.hidden.weight.grad.dtype == torch.float32
    assert head.hidden.weight.grad.tolist() == [[256, 8]]
