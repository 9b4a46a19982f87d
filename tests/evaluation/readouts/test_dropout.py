import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st

from hpca_mode.data.inputs import Inputs
from hpca_mode.evaluation.readouts import dropout
from hpca_mode.evaluation.readouts import head as readout
from hpca_mode.training import checkpoint
from hpca_mode.training.checkpoint import Checkpoint
from tests.helpers.samples import dataset, tiny
from tests.helpers.trials import trial


def seeded(seed=0):
    return torch.Generator().manual_seed(seed)


@pytest.mark.parametrize("drop", [dropout.dropped, dropout.dropped_in_place])
@pytest.mark.parametrize("share", [0.5, 0.1])
def test_dropout_is_unbiased_in_every_column(drop, share):
    mask = drop(torch.ones(4001, 64), share, seeded())
    assert mask.unique().tolist() == pytest.approx([0, 1 / (1 - share)], rel=1e-4)
    assert (mask.mean(0) - 1).abs().max() < 0.07 and (mask.T.corrcoef() - torch.eye(64)).abs().max() < 0.08


@given(st.integers(1, 9), st.integers(1, 9), st.floats(0, 0.9), st.sampled_from(["rows", "columns", "gaps"]))
def test_each_value_is_dropped_or_scaled_in_any_layout(rows, columns, share, layout):
    values = torch.arange(1.0, 2 * rows * columns + 1).view(rows, -1)[:, ::2]
    held = {"rows": values.clone(), "columns": values.T.clone(memory_format=torch.contiguous_format).T}
    wanted = values / (1 - share)
    found = dropout.dropped_in_place(held.get(layout, values), share, seeded())
    torch.testing.assert_close(found, wanted * (found != 0), rtol=1e-4, atol=0)


def test_a_mask_follows_the_generator_and_not_the_size_of_the_blocks(monkeypatch):
    monkeypatch.setenv("HPCA_PLAIN", "1")
    generator = seeded()
    first, second = (dropout.dropped_in_place(torch.ones(33, 31), 0.1, generator) for _ in range(2))
    monkeypatch.setattr(dropout, "_BLOCK", 16)
    assert torch.equal(first, dropout.dropped_in_place(torch.ones(33, 31), 0.1, seeded()))
    assert not torch.equal(first, second)


def linear_lc(**changes):
    return tiny("lc", readout__hidden=0, readout__batch_size=50, readout__drop_last=False, **changes)


def take_parts(monkeypatch):
    monkeypatch.setattr(readout, "_LARGE_BATCH", 1)
    monkeypatch.setattr(readout, "CPU_IMAGES", 16)


def weights(settings, **options):
    return trial(settings, **options)[2].output.weight


def test_a_batch_in_parts_learns_what_it_does_whole(monkeypatch):
    settings = linear_lc(readout__dropout=0, readout__input_dropout=0)
    whole, sizes, forward = weights(settings), set(), readout.Head.logits
    take_parts(monkeypatch)
    monkeypatch.setattr(readout.Head, "logits", lambda *given: sizes.add(given[1].shape[0]) or forward(*given))
    torch.testing.assert_close(weights(settings), whole, rtol=1e-4, atol=1e-5)
    assert {16, 2} <= sizes and 50 not in sizes


@pytest.mark.parametrize("where", ["dropout", "input_dropout"])
def test_a_batch_in_parts_keeps_its_dropout(where, monkeypatch):
    take_parts(monkeypatch)
    none = {"readout__dropout": 0, "readout__input_dropout": 0}
    assert not torch.allclose(weights(linear_lc(**none | {f"readout__{where}": 0.3})), weights(linear_lc(**none)))


def test_views_that_are_kept_give_the_numbers_of_views_that_are_prepared_again(monkeypatch):
    take_parts(monkeypatch)
    settings, loads, load = linear_lc(readout__input_dropout=0.3, readout__epochs=3), [], Inputs.load
    monkeypatch.setattr(Inputs, "load", lambda *given: loads.append(len(given[1])) or load(*given))
    kept, once = weights(settings), sum(loads)
    assert torch.equal(kept, weights(settings, feature_bytes=0))
    assert sum(loads) - 2 * once == 2 * 4 * len(dataset().train)


def test_a_readout_in_parts_resumes_with_the_same_numbers(tmp_path, monkeypatch):
    take_parts(monkeypatch)
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)

    def after(epochs):
        settings = linear_lc(readout__input_dropout=0.3, readout__epochs=epochs)
        return weights(settings, checkpoints=lambda stage: Checkpoint(tmp_path / stage))

    assert not torch.equal(after(1), after(3))
    assert torch.equal(after(3), weights(linear_lc(readout__input_dropout=0.3, readout__epochs=3)))
