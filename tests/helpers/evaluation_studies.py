"""Tiny studies that have evaluations, and references for what they measure."""

from pathlib import Path

import numpy as np
import torch

import hpca_mode
from hpca_mode.runs.folder import RunFolder
from tests.helpers.samples import TINY, stripes

ONE_RULE = {"a": {"rule": "hpca"}}
RULE_AND_BOUND = ONE_RULE | {"bound": {"rule": "backprop", "hebbian.epochs": 2}}
MANY_MEASURES = {
    "code": {"measure": "representation", "layer": [1, 2]},
    "orientation": {"measure": "orientation", "layer": 1},
    "alike": {"measure": "similarity", "to": "bound", "layer": [1, 2]},
    "noisy": {"readout": "ridge", "corruption": {"noise": [0.05, 0.1], "blur": [1.0], "contrast": [0.3]}},
    "attacked": {"readout": "ridge", "attack": {"pgd": 0.016}, "images": 6},
}
TINY_RUN_OPTIONS = {"seeds": 1, "out": "out", "set": TINY["conv"], "backend": "builtin"}


def run_study(data, evaluate, conditions=ONE_RULE, **options):
    """Run one seed of a tiny network into ./out, and return the table of measurements."""
    return hpca_mode.run({"conditions": conditions, "evaluate": evaluate}, data=data, **(TINY_RUN_OPTIONS | options))


def read_record(condition, folder="out"):
    """Return the record of a condition's seed 0."""
    return RunFolder(Path(folder)).read_record(condition, 0)


def select_value(table, query):
    """Return the value in the one row of a table of measurements that matches the query."""
    return table.query(query).value.item()


def faint_stripes(count, seed):
    """Return images and labels of stripes under so much noise that ridge needs a large penalty."""
    images, labels = stripes(count, seed, side=8)
    noise = np.random.RandomState(seed).normal(0, 70, images.shape)
    return (128 + 0.3 * (images - 128.0) + noise).clip(0, 255).astype(np.uint8), labels


def faint_dataset():
    """Return 90 training and 60 test images of faint stripes, as the arrays that `hpca_mode.run` takes."""
    x_train, y_train = faint_stripes(90, seed=0)
    x_test, y_test = faint_stripes(60, seed=1)
    return {"x_train": x_train, "y_train": y_train, "x_test": x_test, "y_test": y_test}


def literal_debiased_cka(left, right):
    """Return the CKA by equation 5 of Song et al. (2012), from the Gram matrices of features that are not centred."""
    n = len(left)
    ones = torch.ones(n, dtype=torch.float64)

    def hsic(x, y):
        first = (x.double() @ x.double().T).fill_diagonal_(0)
        second = (y.double() @ y.double().T).fill_diagonal_(0)
        totals_term = (ones @ first @ ones) * (ones @ second @ ones) / ((n - 1) * (n - 2))
        rows_term = 2 / (n - 2) * (ones @ first @ second @ ones)
        return ((first @ second).trace() + totals_term - rows_term) / (n * (n - 3))

    return float(hsic(left, right) / (hsic(left, left) * hsic(right, right)).sqrt())
