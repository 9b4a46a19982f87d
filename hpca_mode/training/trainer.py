"""From settings, training images and a seed to an encoder. It is a plain function of the three."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace
from typing import cast

import torch
from torch import Tensor

from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Split
from hpca_mode.data.inputs import Inputs
from hpca_mode.data.preprocessing import Preprocessing, fit_preprocessing
from hpca_mode.data.views import Views
from hpca_mode.layers.interface import Reported
from hpca_mode.learners.adapter import LearnerAdapter
from hpca_mode.learners.base import Network, NotResumable, Trainable
from hpca_mode.learners.batches import Batches, Stage, batches_in_an_epoch, check_order
from hpca_mode.learners.controls import Blind, Matched, Untrained
from hpca_mode.learners.layer_list import LayerList
from hpca_mode.learners.learner import Trial
from hpca_mode.learners.synapse_controls import BlindSynapses, FixedSynapses
from hpca_mode.learners.weight_change import Movement, Start
from hpca_mode.migrations import checkpoints
from hpca_mode.support import console
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.counting import StageCost, stage_cost
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.flop_counter import StageFlopCounter
from hpca_mode.training.loop import train_stage
from hpca_mode.training.progress import CURVE_POINTS, Progress, Recalls
from hpca_mode.training.runtime import Runtime

#: The ends of this many classes' turns, at most, are probed.
MOST_TURNS = 10
#: After each step, it hears the stage, and the share of all stages that is done.
Watch = Callable[[int, float], None]


@dataclass
class Learned:
    moved: list[Movement] = field(default_factory=list)
    seconds: float = 0.0
    #: None after a checkpoint that did not keep it.
    progress: Progress | None = field(default_factory=Progress)

    @property
    def weight_change(self) -> list[float]:
        return [layer.change for layer in self.moved]


class Trainer:
    """One learner on its way from its start to an encoder."""

    def __init__(
        self, settings: Settings, train: Split, seed: int, machine: Runtime, classes: int = 0, condition: str = ""
    ) -> None:
        self.settings = settings
        self.seed = seed
        self.machine = machine
        self.classes = classes or int(train.labels.max()) + 1
        device = torch.device(machine.device)
        outline = machine.outline(settings, train.shape, self.classes)
        preprocessing = fit_preprocessing(settings, train).to(device)
        inputs = self._inputs(train, preprocessing)
        steps = settings.hebbian.epochs * batches_in_an_epoch(inputs, settings)
        trial = Trial(condition, seed, settings.control_kind, steps)
        learner = machine.build(settings, train.shape, trial, self.classes)
        self.encoder = Encoder(
            settings, train.shape, preprocessing, learner, outline, device, machine.precision, room=machine.room
        )
        self.stages, self.steps = learner.training_stages(settings), 0
        #: Whether to count operations and memory, and what to ask at the end of each class's turn.
        self.counting = False
        self.probe: Callable[[Encoder], Recalls] | None = None
        self._use(inputs)

    def _inputs(self, train: Split, preprocessing: Preprocessing) -> Inputs:
        """Return the images to learn from. A supervised condition gets only those whose labels its readout gets."""
        settings = self.settings
        check_order(settings, train)
        device = torch.device(self.machine.device)
        augment = settings.hebbian.augment
        inputs = Inputs(train, settings.learning_images, preprocessing, settings, self.seed, augment, device)
        return inputs.few(settings.learning_labels_per_class)

    def _use(self, inputs: Inputs) -> None:
        views = Views(self.settings, inputs.split.shape[1:], self.machine.library)
        # The chunk groups the random draws, so here it must not follow the free memory.
        self.batches = Batches(inputs, self.settings, self.encoder.outline.cpu_chunk, views)

    def use(self, train: Split) -> None:
        """Set the images that `run` will learn from."""
        self._use(self._inputs(train, self.encoder.preprocessing))

    def release(self) -> None:
        """Let go of the images, until the next `use`."""
        del self.batches

    def fresh(self) -> Network:
        """Build a copy of the network as it was at the start."""
        learner = self.encoder.learner
        if isinstance(learner, LearnerAdapter):
            return learner.fresh_copy()
        return self.machine.build(self.settings, self.encoder.shape, self.seed, self.classes)

    def _driver(self, matched: list[Tensor] | None) -> Trainable:
        """Return the network itself, or the control that wraps it."""
        learner = self.encoder.learner
        if matched or not self.settings.plastic:
            return _without_learning(learner, matched)
        if self.settings.control != "blind":
            return learner
        if isinstance(learner, LearnerAdapter):
            return BlindSynapses(learner, replace(self.batches, inputs=self.batches.inputs.as_resampled_noise()))
        noise = replace(self.batches, inputs=self.batches.inputs.as_noise())
        return Blind(cast(LayerList, learner), cast(LayerList, self.fresh()), noise)

    def _snapshot(self, stages: list[Stage]) -> Encoder:
        """Copy the network as it is now, and take the statistics and the whitening of these stages."""
        encoder = replace(self.encoder, learner=self.fresh(), scaling={})
        encoder.learner.load_model_state(self.encoder.learner.model_state())
        driver = _without_learning(encoder.learner)
        for remaining in stages:
            with train_stage(encoder.learner, driver, self.batches, remaining):
                pass
        return encoder

    def _resume(self, driver: Trainable, checkpoint: Checkpoint) -> tuple[int, Learned]:
        """Load the checkpoint, and return the number of finished stages with their results."""
        if not (saved := checkpoint.load()):
            return 0, Learned()
        tensors, facts = checkpoints.upgraded(*saved, [rule.name for rule in self.settings.rules])
        try:
            driver.load_training_state(tensors)
        except NotResumable:
            return 0, Learned()
        progress = Progress(**facts["progress"]) if facts.get("progress") else None
        return facts["stages"], Learned([Movement(*layer) for layer in facts["moved"]], facts["seconds"], progress)

    def _turns(self, stage: Stage, steps: int) -> dict[int, int]:
        """Only the layers that learn last are probed, since the network has no features before them."""
        if not (self.probe and self.settings.by_class) or stage.layers != self.stages[-1].layers:
            return {}
        turns = list(self.batches.turns(stage, steps * stage.epochs).items())
        return dict(turns[::-1][:: -(-len(turns) // MOST_TURNS)])

    def _operations_below(self, stage: Stage) -> int:
        """For one image, of the frozen layers that a list of layers passes it through before a step."""
        learner, encoder = self.encoder.learner, self.encoder
        if not (self.counting and stage.layers[0]) or learner.folds_at_stage_end:
            return 0
        return self.settings.views * (encoder.operations(stage.layers[0]) or 0)

    @contextmanager
    def _stage(self, number: int, driver: Trainable, learned: Learned, watch: Watch) -> Iterator[None]:
        """Takes its steps, and notes their progress. The time that measuring takes is not the learner's."""
        learner, stage, progress = self.encoder.learner, self.stages[number], learned.progress or Progress()
        steps = learner.steps_in_stage(self.batches)
        images = learner.images_in_stage(self.batches) if self.settings.plastic else 0
        turns = self._turns(stage, steps)
        reports: list[Reported] = []
        tally = StageFlopCounter(self.counting and learner.takes_layers)
        cost: StageCost | None = StageCost(0, 0)
        if self.counting and self.settings.plastic and isinstance(learner, LearnerAdapter):
            cost = stage_cost(learner, self.batches, stage)
        began, stride = time.perf_counter(), -(-steps * stage.epochs // CURVE_POINTS)

        def after_step(taken: int, reported: Reported) -> None:
            advance(1)
            reports.append(reported)
            if taken % stride == 0 or taken == steps:
                progress.add_point(progress.images + images * taken // steps, reports)
                reports.clear()
            paused = time.perf_counter()
            if self.probe and (label := turns.get(stage.epoch * steps + taken)) is not None:
                snapshot = self._snapshot([stage] if learner.folds_at_stage_end else [])
                progress.by_class.append((label, self.probe(snapshot)))
            watch(number, (number + taken / steps) / len(self.stages))
            learned.seconds -= time.perf_counter() - paused

        with (
            console.task(f"Hebbian stage {number + 1} of {len(self.stages)}", steps) as advance,
            train_stage(learner, driver, self.batches, stage, after_step, self.steps, tally),
        ):
            yield
        learned.seconds += time.perf_counter() - began
        if learner.takes_layers:
            cost = StageCost(tally.operations + images * self._operations_below(stage), tally.peak_bytes)
        progress.images += images
        if cost is None or progress.operations is None:
            progress.operations = None
        else:
            progress.peak_bytes = max(progress.peak_bytes, cost.peak_bytes)
            progress.operations += cost.operations if self.settings.plastic else 0

    def _learn(self, checkpoint: Checkpoint, matched: list[Tensor] | None, watch: Watch) -> Learned:
        learner, stages = self.encoder.learner, self.stages
        start = Start(learner.weight_matrices(), learner.kernel_matrices(), learner.folds_at_stage_end)
        driver, steps = self._driver(matched), learner.steps_in_stage(self.batches)
        done, learned = self._resume(driver, checkpoint)

        def measure_up_to(count: int) -> None:
            weights, kernels = learner.weight_matrices(), learner.kernel_matrices()
            learned.moved += [start.movement(n, weights[n], kernels[n]) for n in range(len(learned.moved), count)]

        for number, stage in enumerate(stages[done:], done):
            with self._stage(number, driver, learned, watch):
                if stage.epoch + 1 == stage.epochs:
                    measure_up_to(stage.layers.stop)
            progress = learned.progress and asdict(learned.progress)
            facts = {"stages": number + 1, "seconds": learned.seconds, "moved": learned.moved, "progress": progress}
            checkpoint.offer(driver.training_state, facts)
        measure_up_to(len(start.weights))
        self.steps += steps * self.settings.hebbian.epochs
        return learned

    @torch.no_grad()
    def run(
        self,
        checkpoint: Checkpoint | None = None,
        matched: list[Tensor] | None = None,
        shares: Sequence[float] = (),
        show: Callable[[float, Encoder], None] = lambda share, encoder: None,
    ) -> Learned:
        """A matched control needs its condition's kernel lengths. `show` gets a snapshot at each of `shares`."""
        waiting = sorted(shares)

        def watch(stage: int, done: float) -> None:
            while self.settings.plastic and waiting and waiting[0] <= done and waiting[0] < 1:
                # Once a user's learner has taken a step, it has its own statistics for all of its layers.
                has_statistics = done > 0 and not self.encoder.learner.takes_layers
                snapshot = self._snapshot([] if has_statistics else self.stages[stage:])
                snapshot.fit_scaling(self.batches.inputs)
                show(waiting.pop(0), snapshot)

        with self.encoder.arithmetic():
            watch(0, 0)
            learned = self._learn(checkpoint or Checkpoint(), matched, watch)
        self.encoder.fit_scaling(self.batches.inputs)
        for share in waiting:
            show(share, self.encoder)
        return learned


def _without_learning(learner: Network, lengths: list[Tensor] | None = None) -> Trainable:
    """Return the control that keeps the network's weights as they are, or gives them these lengths."""
    if isinstance(learner, LearnerAdapter):
        return FixedSynapses(learner, lengths)
    layers = cast(LayerList, learner)
    return Matched(layers, lengths) if lengths else Untrained(layers)


def learn_encoder(
    settings: Settings, train: Split, seed: int, machine: Runtime, checkpoint: Checkpoint | None = None
) -> tuple[Encoder, Learned]:
    trainer = Trainer(settings, train, seed, machine)
    return trainer.encoder, trainer.run(checkpoint)
