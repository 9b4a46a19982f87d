"""Code as a notebook would define it: in `__main__`, with no file behind it."""

import sys
from types import ModuleType

CELL = """
import torch
import hpca_mode

RATE = 0.1
OPTIONS = {"decay": 0.5}
losses = []
calls = 0

def helper(rows):
    return rows.relu()

class Mine(hpca_mode.Learner):
    units: int = 5

    def build(self, shape, classes):
        self.weight = torch.nn.Parameter(torch.randn(self.units, shape[0] * shape[1] * shape[2]))

    def features(self, images):
        return [helper(images.flatten(1) @ self.weight.T)]

    def learn(self, views, labels):
        global calls
        calls += 1
        self.weight.data += RATE * (views[0].flatten(1).mean(0) - OPTIONS["decay"] * self.weight.data)

def hebb(patches, activity, weight):
    return RATE * activity.T @ patches

class Shrink(hpca_mode.Rule):
    share: float = 0.5

    def update(self, views, weight, state):
        return -self.share * weight, state
"""


def run_cell(monkeypatch, text=CELL):
    """Run the text as the first cell of a restarted notebook, and return the notebook's module."""
    module = ModuleType("__main__")
    monkeypatch.setitem(sys.modules, "__main__", module)
    exec(text, vars(module))
    return module
