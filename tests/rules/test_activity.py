"""The forms of competition between units."""

import torch

from hpca_mode.rules.activity import keep_top_fraction, keep_winner, signed_softmax

TIED_RESPONSE = torch.tensor([[1.0, 2, 2]])


def test_the_winner_of_a_tie_is_the_first_unit():
    assert keep_winner(TIED_RESPONSE).tolist() == [[0, 2, 0]]


def test_the_signed_softmax_is_positive_only_at_the_first_of_tied_units():
    assert signed_softmax(TIED_RESPONSE, temperature=1).sign().tolist() == [[-1, 1, -1]]


def test_the_tails_of_the_softmax_are_far_from_denormal():
    activity = signed_softmax(torch.arange(0.0, -200, -1)[None], temperature=1)
    assert activity.abs().min() > 1e10 * torch.finfo(torch.float32).tiny


def test_a_sparse_activity_keeps_at_least_one_response_and_rectifies_it():
    response = torch.tensor([[1.0, 3, 2], [-2, -1, -3]])
    assert keep_top_fraction(response, 0.02).tolist() == [[0, 3, 0], [0, 0, 0]]
