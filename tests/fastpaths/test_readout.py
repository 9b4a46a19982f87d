"""The C routines of the readout, its Adam step and its dropout, agree with the plain code."""

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch.testing import assert_close

from hpca_mode import fastpaths
from hpca_mode.config.settings import ReadoutSettings
from hpca_mode.evaluation.readouts.dropout import dropout_in_place
from hpca_mode.evaluation.readouts.head import ReadoutHead
from hpca_mode.evaluation.readouts.head_training import train_batch, training_state
from hpca_mode.training import checkpoint
from tests.helpers.fastpaths import (
    SIZES,
    SMALL_OR_LARGE_SIZES,
    allocate_guarded,
    fast_and_plain,
    guarded_randn,
    random_lazy_rows,
)
from tests.helpers.samples import tiny
from tests.helpers.trials import run_trial

pytestmark = pytest.mark.usefixtures("instruction_set")


@pytest.mark.medium
@given(SIZES, SIZES, SMALL_OR_LARGE_SIZES, st.integers(2, 16), st.booleans(), st.sampled_from([None, 0.2]))
def test_the_fused_step_is_that_of_torchs_adam(batch_size, part_size, width, classes, dropped, smoothing):
    def train_three_steps():
        head = ReadoutHead(ReadoutSettings(smoothing=smoothing), width, classes, 0)
        optimizer = torch.optim.Adam(head.parameters(), 0.01, eps=1e-4, fused=True)
        logits = allocate_guarded(batch_size, classes)
        for step, scaled in enumerate([False, True, False]):
            labels = (torch.arange(batch_size) + step) % classes

            def read_rows(items, scaled=scaled):
                return random_lazy_rows(len(items), width, scaled, dropped)

            train_batch(head, optimizer, read_rows, torch.arange(batch_size), labels, logits, part_size)
        return logits, training_state(head, optimizer)

    fast, plain = fast_and_plain(train_three_steps, "readout")
    assert_close(fast, plain, rtol=1e-3, atol=1e-4)


@pytest.mark.medium
def test_a_fused_readout_resumes_exactly(tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoint, "INTERVAL", 0)

    def make_checkpoint(stage):
        return checkpoint.Checkpoint(tmp_path / stage)

    def weight_after(epochs, **options):
        settings = tiny("softhebb", readout__epochs=epochs, readout__schedule="constant")
        return run_trial(settings, **options).head.output.weight

    uninterrupted = weight_after(3)
    interrupted = weight_after(1, checkpoints=make_checkpoint)
    fastpaths.used.clear()
    resumed = weight_after(3, checkpoints=make_checkpoint)
    assert "readout" in fastpaths.used
    assert not torch.equal(interrupted, uninterrupted)
    assert torch.equal(resumed, uninterrupted)


@given(SIZES, SIZES, st.sampled_from([0.1, 0.5, 0.99]))
def test_dropout_draws_the_masks_of_numpys_generator(count, width, probability):
    def apply_dropout():
        return dropout_in_place(guarded_randn(count, width), probability, torch.Generator().manual_seed(count))

    fast, plain = fast_and_plain(apply_dropout, "dropout")
    assert torch.equal(fast, plain)
