"""Fingerprints of the weights that a `Learner` starts from, which may come from a file that can be replaced."""

from collections.abc import Callable

import torch
from torch import Tensor

from hpca_mode.support.tensors import compute_checksum

_ANY_MACHINE = "any machine"


def fingerprint_starting_weights(build: Callable[[int], dict[str, Tensor]]) -> dict[str, str]:
    """Return two fingerprints, each under a description of the machines on which it can be compared.

    One covers the tensors that are the same for every seed, as pretrained weights are. The other covers all that
    seed 0 starts from. Random weights are rounded differently by other software, so it holds only where it was taken.

    Args:
        build: A function from a seed to the tensors of a newly built learner.
    """
    first = build(0)
    repeatable = _select_equal(first, build(0))  # A learner may draw from a generator that no seed reaches.
    shared = _select_equal(repeatable, build(1))
    # A computed constant, such as a Gabor filter, may differ in its last bits from one processor to another.
    rounded = {name: tensor.bfloat16() if tensor.is_floating_point() else tensor for name, tensor in shared.items()}
    capability = torch.backends.cpu.get_cpu_capability()
    this_machine = f"torch {torch.__version__}, {capability}, threads: {torch.get_num_threads()}"
    return {_ANY_MACHINE: _fingerprint(rounded), this_machine: _fingerprint(repeatable)}


def _select_equal(tensors: dict[str, Tensor], others: dict[str, Tensor]) -> dict[str, Tensor]:
    dense = {name: tensor for name, tensor in tensors.items() if tensor.layout == torch.strided}
    return {name: tensor for name, tensor in dense.items() if name in others and torch.equal(tensor, others[name])}


def _fingerprint(tensors: dict[str, Tensor]) -> str:
    return compute_checksum(tensors, {})[:16]
