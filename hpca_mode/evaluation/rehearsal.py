"""Chooses ridge's penalty for a supervised condition, on labelled images that its features were not fitted to.

Features that have learned the labels predict them too well, so validation on those images picks far too small a
penalty. A second copy of the condition therefore learns from four fifths of its labelled images, and the last fifth
chooses. The condition itself still learns from all of them.
"""

from collections.abc import Collection
from dataclasses import dataclass, replace
from functools import cached_property
from pathlib import Path

import torch
from torch import Tensor

from hpca_mode.config.evaluations import EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Dataset
from hpca_mode.data.inputs import few_of_each_class
from hpca_mode.errors import Diverged, HpcaError
from hpca_mode.evaluation.evaluator import Readouts
from hpca_mode.evaluation.readouts import ridge
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer

HELD_OUT_SHARE = 0.2
_COMPARED_IMAGES = 8


@dataclass
class Rehearsal:
    """The second copy of one trial. It is trained when a penalty is first asked for."""

    settings: Settings
    data: Dataset
    seed: int
    machine: Runtime
    #: The evaluations that may ask for a penalty.
    points: Collection[EvalSpec] = ()
    checkpoint: Path | None = None

    @cached_property
    def _held_out(self) -> Dataset | None:
        """The labelled images that the trial learns from, in two parts, or None if no class has an image to spare."""
        labelled = self.data.train.labelled()
        if per_class := self.settings.learning_labels_per_class:
            labelled = labelled[few_of_each_class(torch.from_numpy(labelled.labels), per_class, self.seed).numpy()]
        try:
            kept, held = labelled.hold_out(HELD_OUT_SHARE)
        except HpcaError:
            return None
        return Dataset(self.data.name, self.data.classes, kept, held)

    @cached_property
    def _encoders(self) -> dict[float, Encoder]:
        """The copy after each share of its learning. It is empty if the copy diverges, though the trial did not."""
        assert self._held_out is not None
        shares = {point.at for point in self.points if point.readout == "ridge" and point.at and point.at < 1}
        copy = Trainer(self.settings, self._held_out.train, self.seed, self.machine, len(self.data.classes))
        encoders: dict[float, Encoder] = {}
        try:
            copy.run(Checkpoint(None if shares else self.checkpoint), shares=[*shares, 1.0], show=encoders.__setitem__)
        except Diverged:
            return {}
        return encoders

    @torch.no_grad()
    def _has_learned(self, readouts: Readouts, point: EvalSpec) -> bool:
        """Return whether these features would be others with the starting weights. A head alone does not count."""
        encoder = readouts.encoder
        trial = replace(encoder.learner.setup.trial, condition="", seed=self.seed)
        reset = self.machine.build(self.settings, encoder.shape, trial, len(self.data.classes))
        starts = [weight.clone() for weight in reset.live_weights()]
        reset.load_model_state(encoder.learner.model_state())
        for weight, start in zip(reset.live_weights(), starts, strict=True):
            weight.copy_(start)
        plain = readouts.train.unaugmented()
        images = plain.load(plain.sample()[:_COMPARED_IMAGES])
        tap = readouts.tap(point)
        return not torch.equal(encoder.extractor(tap)(images), replace(encoder, learner=reset).extractor(tap)(images))

    def penalty(self, readouts: Readouts, point: EvalSpec, balanced: bool, classes: Tensor | None) -> float | None:
        """Return the penalty for these features, or None if they have fitted no label and ridge may choose as usual."""
        if point.data or point.at == 0 or not self._has_learned(readouts, point) or self._held_out is None:
            return None
        if classes is not None and not torch.isin(torch.from_numpy(self._held_out.test.labels), classes).any():
            return None
        if (encoder := self._encoders.get(point.at or 1.0)) is None:
            return None
        machine = replace(self.machine, feature_bytes=readouts.stores.budget)
        of_copy = Readouts(encoder, self._held_out, self.seed, machine)
        with of_copy.stores:
            return ridge.held_out_penalty(of_copy.problem(point), of_copy.held_out.labels, balanced, classes)
