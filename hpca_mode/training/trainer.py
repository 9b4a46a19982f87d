"""`Trainer`, which builds a condition's network and trains it.

The trained encoder depends on nothing but the settings, the training images and the seed.
"""

import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from dataclasses import replace

import torch
from torch import Tensor

from hpca_mode.config.settings import Settings
from hpca_mode.data.loader import ImageLoader
from hpca_mode.data.preprocessing import Preprocessing, fit_or_reuse_preprocessing
from hpca_mode.data.split import Split
from hpca_mode.data.views import ViewMaker
from hpca_mode.learners.base import Trainable
from hpca_mode.learners.batches import Batches, Stage, check_class_order, count_batches_per_epoch
from hpca_mode.learners.learner import Trial
from hpca_mode.training.callbacks import (
    Callback,
    CallbackList,
    LearningCurves,
    ProgressBar,
    WeightChangeTracker,
)
from hpca_mode.training.checkpoint import Checkpoint
from hpca_mode.training.encoder import Encoder
from hpca_mode.training.loop import train_stage
from hpca_mode.training.results import TrainingHistory, TrainingResult
from hpca_mode.training.resuming import Resumer
from hpca_mode.training.runtime import Runtime


class Trainer:
    """Trains the network of one condition or control, with one seed.

    The constructor fits the preprocessing and builds the network, which together are `encoder`. `run` then trains the
    network in place, in stages. A stage is one epoch of the layers that learn together.

    Args:
        settings: The condition's settings.
        train: The training images.
        seed: The seed of the initial weights, the order of the images and every other random draw.
        runtime: Where and how to compute.
        classes: The number of classes. By default it is one more than the largest label in `train`.
        condition: The condition's name, which a user's `Learner` can read from its `trial`.
    """

    # `run` sets these attributes, which the callbacks read.
    result: TrainingResult
    #: The index in `stages` of the current stage.
    stage_index: int
    steps_per_stage: int
    #: The images that the weights learn from in a stage. It is 0 for a control that does not learn.
    images_per_stage: int

    def __init__(
        self, settings: Settings, train: Split, seed: int, runtime: Runtime, classes: int = 0, condition: str = ""
    ) -> None:
        self.settings = settings
        self.seed = seed
        self.runtime = runtime
        self.device = torch.device(runtime.device)
        classes = classes or int(train.labels.max()) + 1

        summary = runtime.summarize(settings, train.shape, classes)
        preprocessing = _fit_preprocessing(settings, train).to(self.device)
        loader = self._make_loader(train, preprocessing)
        total_steps = settings.hebbian.epochs * count_batches_per_epoch(loader, settings.hebbian)
        trial = Trial(condition=condition, seed=seed, control=settings.control_kind, steps=total_steps)
        learner = runtime.build(settings, train.shape, trial, classes)

        self.encoder = Encoder(
            settings=settings,
            shape=train.shape,
            preprocessing=preprocessing,
            learner=learner,
            summary=summary,
            device=self.device,
            precision=runtime.precision,
            memory_budget=runtime.memory_budget,
        )
        self.stages = learner.training_stages()
        self.batches = self._make_batches(loader)
        #: The steps that each layer took in earlier calls of `run`.
        self._previous_steps = 0

    @torch.no_grad()
    def run(
        self,
        checkpoint: Checkpoint | None = None,
        matched_lengths: list[Tensor] | None = None,
        callbacks: Sequence[Callback] = (),
    ) -> TrainingResult:
        """Train the network through all its stages, and then fit the feature scaling.

        A second call continues from the trained weights, and the result then describes that call alone.

        Args:
            checkpoint: Where to save the state as it learns. If it holds a state already, training resumes from it.
            matched_lengths: For a matched control, the `unit_lengths()` of its condition's trained network.
            callbacks: Callbacks to run after the default ones.

        Raises:
            DivergenceError: If a weight is no longer finite.
        """
        learner = self.encoder.learner
        self.result = TrainingResult()
        self.steps_per_stage = learner.steps_in_stage(self.batches)
        self.images_per_stage = learner.images_in_stage(self.batches) if self.settings.plastic else 0
        callback = CallbackList([ProgressBar(), LearningCurves(), WeightChangeTracker(), *callbacks])
        callback.set_trainer(self)

        with self.encoder.use_precision():
            callback.on_train_begin()
            self._train_stages(checkpoint or Checkpoint(), matched_lengths, callback)
        self._previous_steps += self.steps_per_stage * self.settings.hebbian.epochs
        self.encoder.fit_scaling(self.batches.loader)
        callback.on_train_end()
        return self.result

    def _train_stages(self, checkpoint: Checkpoint, matched_lengths: list[Tensor] | None, callback: Callback) -> None:
        driver = self._make_driver(matched_lengths)
        resumer = Resumer(checkpoint, driver, callback)
        resumer.set_trainer(self)
        callback = CallbackList([callback, resumer])
        stages = resumer.resume()
        for index, stage in enumerate(stages, start=len(self.stages) - len(stages)):
            self.stage_index = index
            callback.on_stage_begin(stage)
            self._timer_start = time.perf_counter()
            with callback.around_stage(stage):
                train_stage(self.encoder.learner, driver, self.batches, stage, callback, self._previous_steps)
            self.result.seconds += time.perf_counter() - self._timer_start
            callback.on_stage_end(stage)

    def _make_driver(self, matched_lengths: list[Tensor] | None) -> Trainable:
        """Return what takes the training steps: the network itself, or the control that wraps it."""
        learner = self.encoder.learner
        if matched_lengths:
            return learner.matched_control(matched_lengths)
        if not self.settings.plastic:
            return learner.untrained_control()
        if self.settings.control == "blind":
            return learner.blind_control(self.batches)
        return learner

    # The training data.

    def set_data(self, train: Split) -> None:
        """Set the images that the next `run` learns from. The preprocessing is not fitted again."""
        self.batches = self._make_batches(self._make_loader(train, self.encoder.preprocessing))

    def release_data(self) -> None:
        """Drop the reference to the training images, until the next `set_data`."""
        del self.batches

    def _make_loader(self, train: Split, preprocessing: Preprocessing) -> ImageLoader:
        """Return the loader for learning. A supervised condition gets only the images that its readout gets."""
        settings = self.settings
        check_class_order(settings, train)
        loader = ImageLoader(
            train,
            preprocessing,
            subset=settings.learning_images,
            augmentation=settings.augmentation,
            augment=settings.hebbian.augment,
            noise_sd=settings.noise_sd,
            stratified=settings.stratified,
            seed=self.seed,
            device=self.device,
        )
        return loader.limit_per_class(settings.learning_labels_per_class)

    def _make_batches(self, loader: ImageLoader) -> Batches:
        settings = self.settings
        view_maker = ViewMaker(
            settings.hebbian,
            num_views=settings.views,
            noise_sd=settings.noise_sd,
            image_size=loader.split.shape[1:],
            find_transform=self.runtime.registry.find,
        )
        # Random numbers are drawn chunk by chunk. So the chunk size is the CPU's, whatever the device has free.
        return Batches(loader, settings, self.encoder.summary.cpu_chunk_size, view_maker)

    # Services for the callbacks.

    @property
    def history(self) -> TrainingHistory:
        """The history to record into. After a checkpoint without a history it would be partial, so it is not kept."""
        return self.result.history or TrainingHistory()

    @contextmanager
    def pause_timer(self) -> Iterator[None]:
        """Leave the time of the enclosed code, which runs during a stage, out of `result.seconds`."""
        self.result.seconds += time.perf_counter() - self._timer_start
        yield
        self._timer_start = time.perf_counter()

    def snapshot(self, unfinished_stages: Sequence[Stage]) -> Encoder:
        """Return a copy of the encoder as it is now, without feature scaling.

        The copy runs through `unfinished_stages` without learning, which gives their layers normalisation statistics
        and whitening.
        """
        copy = self.encoder.learner.fresh_copy()
        copy.load_model_state(self.encoder.learner.model_state())
        driver = copy.untrained_control()
        for stage in unfinished_stages:
            train_stage(copy, driver, self.batches, stage._replace(steps_done=0))
        return replace(self.encoder, learner=copy, scaling={})


def _fit_preprocessing(settings: Settings, train: Split) -> Preprocessing:
    return fit_or_reuse_preprocessing(
        settings.preprocessing,
        train,
        zca_epsilon=settings.zca_epsilon,
        zca_images=settings.zca_images,
        zca_floor=settings.zca_floor,
        labelled_only=settings.learning_images == "labelled",
    )


def learn_encoder(
    settings: Settings, train: Split, seed: int, runtime: Runtime, checkpoint: Checkpoint | None = None
) -> tuple[Encoder, TrainingResult]:
    """Build and train an encoder in one call, and return it with the result of its training."""
    trainer = Trainer(settings, train, seed, runtime)
    result = trainer.run(checkpoint)
    return trainer.encoder, result
