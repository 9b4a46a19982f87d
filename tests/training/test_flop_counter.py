"""Counting operations."""

import torch

from hpca_mode.fastpaths.products import sparse_matmul
from hpca_mode.training.flop_counter import FlopCounter

LEFT = torch.ones(3, 4)
RIGHT = torch.ones(4, 5)


def test_an_in_place_product_is_counted():
    with FlopCounter() as counter:
        torch.zeros(3, 5).addmm_(LEFT, RIGHT)
    assert counter.operations == 2 * 3 * 4 * 5


def test_a_product_with_a_vector_is_counted():
    with FlopCounter() as counter:
        LEFT @ RIGHT[:, 0]
    assert counter.operations == 2 * 3 * 4


def test_a_sparse_product_counts_as_the_dense_one_but_executes_less():
    with FlopCounter() as counter:
        sparse_matmul(torch.eye(3, 4), RIGHT)
    assert counter.operations == 2 * 3 * 4 * 5
    assert counter.executed_operations == 2 * 3 * 5  # Three entries are not zero.
