"""Chooses ridge's penalty for a supervised condition, on labelled images that its features were not trained on.

Features that were trained on some labels predict those labels too well, so validation on the same images picks far
too small a penalty. A second copy of the condition therefore learns from four fifths of the labelled images, and the
last fifth chooses the penalty. The condition itself still learns from all of them.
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
from hpca_mode.data.loader import sample_per_class
from hpca_mode.errors import DivergenceError, HpcaError
from hpca_mode.evaluation.evaluator import Evaluator
from hpca_mode.evaluation.readouts.ridge.fitting import select_penalty_on_test_images
from hpca_mode.training.callbacks import Snapshots
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.runtime import Runtime
from hpca_mode.training.trainer import Trainer

HELD_OUT_SHARE = 0.2
#: The number of images whose features show whether training has changed a layer.
_NUM_COMPARED_IMAGES = 8


@dataclass
class HeldOutPenaltySelector:
    """The `PenaltySelector` of one trial. It trains its copy of the condition when a penalty is first needed."""

    #: The condition's settings.
    settings: Settings
    data: Dataset
    seed: int
    runtime: Runtime
    #: The measurements that may ask for a penalty. The copy keeps a snapshot for each of their values of `at`.
    specs: Collection[EvalSpec] = ()
    #: Where the copy's training saves its progress, if anywhere.
    checkpoint_path: Path | None = None

    def __call__(self, evaluator: Evaluator, spec: EvalSpec, balanced: bool, classes: Tensor | None) -> float | None:
        """Return the penalty for the features that `spec` reads, or None to let ridge choose it as usual.

        It is None if those features were not trained on the readout's labels, and if the copy cannot be trained or
        scored.

        Args:
            evaluator: The evaluator of the condition itself.
            spec: The measurement.
            balanced: Whether every class has the same weight.
            classes: The classes to fit, or None for all of them.
        """
        if spec.data or spec.at == 0 or not self._training_changed_features(evaluator, spec):
            return None
        data = self._held_out_data
        if data is None:
            return None
        if classes is not None and not torch.isin(torch.from_numpy(data.test.labels), classes).any():
            return None
        snapshot = self._snapshots.get(spec.at or 1.0)
        if snapshot is None:
            return None
        runtime = replace(self.runtime, feature_bytes=evaluator.features.allocator.budget)
        with Evaluator(snapshot, data, self.seed, runtime) as copy_evaluator:
            held_out_labels = copy_evaluator.test_loader.labels
            return select_penalty_on_test_images(copy_evaluator.probe_data(spec), held_out_labels, balanced, classes)

    @cached_property
    def _held_out_data(self) -> Dataset | None:
        """The labelled images that the trial learns from, with a fifth of them held out as the test split.

        It is None if no class has an image to spare.
        """
        labelled = self.data.train.labelled()
        labels_per_class = self.settings.learning_labels_per_class
        if labels_per_class:
            indices = sample_per_class(torch.from_numpy(labelled.labels), labels_per_class, self.seed)
            labelled = labelled[indices.numpy()]
        try:
            train, held_out = labelled.hold_out(HELD_OUT_SHARE)
        except HpcaError:
            return None
        return Dataset(self.data.name, self.data.classes, train, held_out)

    @cached_property
    def _snapshots(self) -> dict[float, Encoder]:
        """The copy's encoder after each fraction of its training. It is empty if the copy diverges."""
        assert self._held_out_data is not None
        early_fractions = {spec.at for spec in self.specs if spec.readout == "ridge" and spec.at and spec.at < 1}
        # A resumed copy would miss the early snapshots, so a copy that takes any has no checkpoint.
        checkpoint = Checkpoint(None if early_fractions else self.checkpoint_path)
        trainer = Trainer(self.settings, self._held_out_data.train, self.seed, self.runtime, len(self.data.classes))
        snapshots: dict[float, Encoder] = {}
        try:
            trainer.run(checkpoint, callbacks=[Snapshots([*early_fractions, 1.0], on_snapshot=snapshots.__setitem__)])
        except DivergenceError:
            return {}
        return snapshots

    @torch.no_grad()
    def _training_changed_features(self, evaluator: Evaluator, spec: EvalSpec) -> bool:
        """Return whether the features that `spec` reads would differ if the weights had kept their initial values.

        Training that changes only a classifier on top of those features does not count.
        """
        trained = evaluator.encoder
        trial = replace(trained.learner.context.trial, condition="", seed=self.seed)
        network = self.runtime.build(self.settings, trained.shape, trial, len(self.data.classes))
        # The new network takes the trained one's other state, such as its normalisation statistics.
        initial_weights = [weight.clone() for weight in network.live_weights()]
        network.load_model_state(trained.learner.model_state())
        for weight, initial_weight in zip(network.live_weights(), initial_weights, strict=True):
            weight.copy_(initial_weight)
        untrained = replace(trained, learner=network)

        loader = evaluator.train_loader.unaugmented()
        images = loader.load(loader.sample_for_statistics()[:_NUM_COMPARED_IMAGES])
        pooled_layer = evaluator.pooled_layer(spec)
        return not torch.equal(
            trained.make_extractor(pooled_layer)(images), untrained.make_extractor(pooled_layer)(images)
        )
