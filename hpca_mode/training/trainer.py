"""From settings, training images and a seed to an encoder. It is a plain function of the three."""

import time
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager
from dataclasses import asdict, dataclass, field, replace

import torch
from torch import Tensor

from hpca_mode.config.settings import Settings
from hpca_mode.data.dataset import Split
from hpca_mode.data.preprocessing import fit_preprocessing
from hpca_mode.data.views import Views
from hpca_mode.errors import HpcaError
from hpca_mode.layers.interface import Reported
from hpca_mode.learners.base import Learner
from hpca_mode.learners.batches import Batches, Stage, check_order
from hpca_mode.learners.controls import Blind, Matched, Untrained
from hpca_mode.learners.movement import Movement, Start
from hpca_mode.migrations import checkpoints
from hpca_mode.support import console
from hpca_mode.support.precision import arithmetic
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.loop import train_stage
from hpca_mode.training.machine import Machine
from hpca_mode.training.progress import CURVE_POINTS, Progress, Recalls
from hpca_mode.training.tally import StageTally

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

    def __init__(self, settings: Settings, train: Split, seed: int, machine: Machine, classes: int = 0) -> None:
        self.settings, self.seed, self.machine = settings, seed, machine
        self.classes, device = classes or int(train.labels.max()) + 1, torch.device(machine.device)
        outline = machine.outline(settings, train.shape, self.classes)
        learner = machine.build(settings, train.shape, seed, self.classes)
        preprocessing = fit_preprocessing(settings, train).to(device)
        self.encoder = Encoder(
            settings, train.shape, preprocessing, learner, outline, device, machine.precision, room=machine.room
        )
        self.stages, self.steps = learner.training_stages(settings), 0
        #: Whether to count operations and memory, and what to ask at the end of each class's turn.
        self.counting = False
        self.probe: Callable[[Encoder], Recalls] | None = None
        self.use(train)

    def use(self, train: Split) -> None:
        """The images that `run` will learn from."""
        settings = self.settings
        check_order(settings, train)
        inputs = self.encoder.inputs(train, settings.learning_images, self.seed, settings.hebbian.augment)
        # The chunk groups the random draws, so here it must not follow the free memory.
        self.batches = Batches(
            inputs, settings, self.encoder.outline.cpu_chunk, Views(settings, train.shape[1:], self.machine.library)
        )

    def release(self) -> None:
        """Let go of the images, until the next `use`."""
        del self.batches

    def fresh(self) -> Learner:
        """As it was at the start."""
        return self.machine.build(self.settings, self.encoder.shape, self.seed, self.classes)

    def _driver(self, matched: list[Tensor] | None) -> Learner:
        """The learner itself, or the control that wraps it."""
        learner = self.encoder.learner
        if matched:
            return Matched(learner, matched)
        if not self.settings.plastic:
            return Untrained(learner)
        if self.settings.control == "blind":
            return Blind(learner, self.fresh(), replace(self.batches, inputs=self.batches.inputs.as_noise()))
        return learner

    def _snapshot(self, stages: list[Stage]) -> Encoder:
        """The learner as it is now, with the statistics and the whitening of these stages taken."""
        encoder = replace(self.encoder, learner=self.fresh(), scaling={})
        encoder.learner.load_model_state(self.encoder.learner.model_state())
        for remaining in stages:
            with train_stage(encoder.learner, Untrained(encoder.learner), self.batches, remaining):
                pass
        return encoder

    def _resume(self, driver: Learner, checkpoint: Checkpoint) -> tuple[int, Learned]:
        """With the number of stages that are done."""
        if not (saved := checkpoint.load()):
            return 0, Learned()
        tensors, facts = checkpoints.upgraded(*saved, [rule.name for rule in self.settings.rules])
        driver.load_training_state(tensors)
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
        if not (self.counting and learner.takes_layers and stage.layers[0]) or learner.folds_at_stage_end:
            return 0
        return self.settings.views * encoder.operations(stage.layers[0])

    @contextmanager
    def _stage(self, number: int, driver: Learner, learned: Learned, watch: Watch) -> Iterator[None]:
        """Takes its steps, and notes their progress. The time that measuring takes is not the learner's."""
        learner, stage, progress = self.encoder.learner, self.stages[number], learned.progress or Progress()
        steps = learner.steps_in_stage(self.batches)
        images = learner.images_in_stage(self.batches) if self.settings.plastic else 0
        turns, tally, reports = self._turns(stage, steps), StageTally(self.counting), list[Reported]()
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
        progress.peak_bytes = max(progress.peak_bytes, tally.peak_bytes)
        if self.settings.plastic:
            progress.images += images
            progress.operations += tally.operations + images * self._operations_below(stage)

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
                snapshot = self._snapshot(self.stages[stage:])
                snapshot.fit_scaling(self.batches.inputs)
                show(waiting.pop(0), snapshot)

        with arithmetic(self.encoder.precision, self.encoder.device):
            watch(0, 0)
            learned = self._learn(checkpoint or Checkpoint(), matched, watch)
        self.encoder.fit_scaling(self.batches.inputs)
        for share in waiting:
            show(share, self.encoder)
        return learned

    @torch.no_grad()
    def check_features(self) -> None:
        """Raises unless an image's features follow from the model's tensors and that image alone."""
        learner, inputs, again = self.encoder.learner, self.batches.inputs.unaugmented(), self.fresh()
        again.load_model_state(learner.model_state())
        images, name = inputs.load(inputs.sample()[:8]), type(learner).__name__

        def features(model: Learner, size: int) -> Tensor:
            return torch.cat(
                [self.encoder.outline.read(model.frozen_features()(part), [None])[0] for part in images.split(size)]
            )

        with arithmetic("float32", self.encoder.device):
            wanted = features(learner, len(images))
            faults = {
                "are random in eval mode": features(learner, len(images)),
                "depend on the other images in its batch": features(learner, -(-len(images) // 2)),
                "depend on something that is no parameter or buffer; register it as one": features(again, len(images)),
            }
        for fault, found in faults.items():
            if (found - wanted).abs().max() > 1e-3 * wanted.abs().max():
                raise HpcaError(f"under the learner {name}, an image's features {fault}")


def learn_encoder(
    settings: Settings, train: Split, seed: int, machine: Machine, checkpoint: Checkpoint | None = None
) -> tuple[Encoder, Learned]:
    trainer = Trainer(settings, train, seed, machine)
    return trainer.encoder, trainer.run(checkpoint)
