"""Callbacks, which observe training without changing it. `base.py` lists the hooks in the order of their calls.

A `Trainer` always runs `ProgressBar`, `LearningCurves` and `WeightChangeTracker`. Pass the others to `Trainer.run`.
"""

from hpca_mode.training.callbacks.base import Callback, CallbackList
from hpca_mode.training.callbacks.class_recall import ClassRecallProbe
from hpca_mode.training.callbacks.cost import CostCounter
from hpca_mode.training.callbacks.curves import LearningCurves
from hpca_mode.training.callbacks.progress_bar import ProgressBar
from hpca_mode.training.callbacks.snapshots import Snapshots
from hpca_mode.training.callbacks.weight_change import WeightChangeTracker

__all__ = [
    "Callback",
    "CallbackList",
    "ClassRecallProbe",
    "CostCounter",
    "LearningCurves",
    "ProgressBar",
    "Snapshots",
    "WeightChangeTracker",
]
