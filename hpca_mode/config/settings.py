"""Every setting of a condition, typed once. Study files, `--set` and docs/settings.md follow from this.

Stored runs and models are read through these classes. So a new setting's default is the behaviour before it, or
a migration gives that behaviour to what was stored without it.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import AfterValidator, BeforeValidator, Field, NonNegativeInt, PositiveFloat, PositiveInt

from hpca_mode import learners
from hpca_mode.config.base import Dropout, OneOrMore, SettingsModel, Shape, setting
from hpca_mode.config.layers import BlockSettings, Cost, Layer, LearnerChoice, RuleChoice
from hpca_mode.errors import HpcaError, unknown

MOST_LAYERS = 64
_LARGEST_SIDE = 4096
#: SoftHebb's word for it is `consecutive`.
_TOGETHER = BeforeValidator(lambda value: "together" if value == "consecutive" else value)
#: data/views.py makes them.
VIEWS = "shift", "noise", "resized-crop", "jitter", "grey", "blur", "flip"


def _known_view(name: str) -> str:
    if name not in VIEWS and ":" not in name:
        raise ValueError(unknown("view", name, VIEWS))
    return name


View = Annotated[str, AfterValidator(_known_view)]


class DataSettings(SettingsModel):
    image_size: PositiveInt | None = setting(None, "Resize to this side first")
    train_images: PositiveInt | None = setting(None, "Use a stratified sample of this many training images")
    test_images: PositiveInt | None = setting(None, "Score a stratified sample of this many images")
    split: Literal["test", "validation"] = setting("test", "What is scored; tune on `validation` only")
    validation_share: Annotated[float, Field(gt=0, lt=1)] = setting(
        0.1, "Held out of the training split, where the data has no validation split of its own"
    )
    order: Literal["given", "content"] = setting(
        "given", "`content` sorts the images first, so that every copy of a data set gives the same samples"
    )


class NetworkSettings(SettingsModel):
    mirror: bool = setting(False, "An image's features are the mean of its own and its mirror image's")
    standardise: bool = setting(False, "Centre the features and divide them by twice their overall SD")


class HebbianSettings(SettingsModel):
    schedule: Annotated[Literal["successive", "together", "patches"], _TOGETHER] = setting(
        "successive", "Layer by layer; all layers at once; or layer by layer on sampled patches"
    )
    epochs: PositiveInt = setting(1, "Passes over the images")
    count: PositiveInt | None = setting(None, "End each pass after this many images")
    batch_size: PositiveInt = setting(10, "Images to an update (patches, on that schedule)")
    drop_last: bool = setting(False, "Drop a last, short batch, unless it is the only one")
    order: Literal["shuffled", "by-class"] = setting("shuffled", "All classes at once, or one class after another")
    images: Literal["all", "labelled", "unlabelled"] = setting("all", "Training images to learn features from")
    augment: bool = setting(True, "Apply the augmentation in this stage too")
    views: OneOrMore[View] = setting(("shift",), "What is done to an image, in turn, for each view after the first")
    shift: PositiveInt = setting(2, "The view `shift` moves the image by up to this many pixels")


class PatchSettings(SettingsModel):
    images: PositiveInt = setting(2000, "Images to sample from")
    count: PositiveInt = setting(100_000, "Patches to sample, at most")
    steps: PositiveInt = setting(150, "Updates of each layer")


class ReadoutSettings(SettingsModel):
    epochs: PositiveInt = setting(50, "Passes over the labelled images")
    batch_size: PositiveInt = setting(64, "Images to an update")
    rate: PositiveFloat = setting(1e-3, "Adam's initial rate")
    schedule: Literal["softhebb", "modular", "linear", "smooth", "constant", "switch"] = setting(
        "softhebb", "A benchmark's halvings; a steady fall by epoch or by step; none; or SGD once the loss stalls"
    )
    hidden: NonNegativeInt = setting(0, "GELU units; 0 is a linear readout")
    dropout: Dropout = setting(0.5, "Before the last linear layer")
    input_dropout: Dropout = setting(0.0, "On the input pixels; features are then recomputed every epoch")
    smoothing: Dropout | None = setting(None, "The share of each label that is spread over all the classes")
    start: Literal["default", "modular", "glorot"] = setting(
        "default", "Weights in ±1/√inputs, in (0, 0.110485), or Glorot's with zero biases"
    )
    drop_last: bool = setting(False, "Drop a last, short batch, unless it is the only one")
    patience: PositiveInt = setting(10, "`switch`: epochs without a 1% fall of the loss")
    sgd_rate: PositiveFloat = setting(0.01, "`switch`: the rate of SGD, with momentum 0.9")
    labels_per_class: PositiveInt | None = setting(None, "Train the readout on this many images of each class")


class Settings(SettingsModel):
    benchmark: str = setting("softhebb", "The preset that gives the other settings their values")
    layers: tuple[Layer, ...] = Field((), max_length=MOST_LAYERS, description="The network, input first")
    #: A whole model, in place of the layers.
    learner: LearnerChoice | None = None
    #: Set by the suffix of a control's name, never by a key.
    control: Literal["matched", "blind", "shuffled"] | None = None
    preprocessing: Literal["none", "common", "zca"] = setting("none", "Applied to the pixels, once they are on 0–1")
    zca_epsilon: PositiveFloat = setting(1e-3, "ε of ZCA")
    zca_images: NonNegativeInt = setting(10, "ZCA whitens at most one direction for so many images; 0 is no limit")
    augmentation: Literal["none", "flip", "crop", "crop-flip", "noise", "threefold", "fourfold"] = setting(
        "none", "Of training images, after preprocessing"
    )
    noise_sd: PositiveFloat = setting(0.1, "SD of the `noise` augmentation and view")
    stratified: bool = setting(False, "Every batch holds the classes in their overall proportions")
    data: DataSettings = DataSettings()
    network: NetworkSettings = NetworkSettings()
    hebbian: HebbianSettings = HebbianSettings()
    patches: PatchSettings = PatchSettings()
    readout: ReadoutSettings = ReadoutSettings()

    @property
    def learner_name(self) -> str:
        if self.learner:
            return self.learner.name
        return learners.of_layers([rule.name for rule in self.rules], self.hebbian.schedule)

    @property
    def mirrors(self) -> bool:
        """Whether any image is seen in a mirror."""
        in_views = self.views > 1 and "flip" in self.hebbian.views
        return in_views or self.network.mirror or self.augmentation in ("flip", "crop-flip", "fourfold")

    @property
    def rules(self) -> list[RuleChoice]:
        return [layer.rule for layer in self.layers]

    @property
    def choices(self) -> list[RuleChoice]:
        """The learner, or each layer's rule."""
        return [self.learner] if self.learner else self.rules

    @property
    def own_code(self) -> list[str]:
        """The names of the user's rules, learner and views."""
        views = self.hebbian.views if self.views > 1 else ()
        return sorted(name for name in {*(choice.name for choice in self.choices), *views} if ":" in name)

    @property
    def _learning(self) -> list[RuleChoice]:
        """Those of them that move any weight."""
        if self.learner and not self.learner.frozen:
            return [self.learner]
        return [layer.rule for layer in self.layers if layer.learns]

    @property
    def _stepping(self) -> list[RuleChoice]:
        """The rules or the learner whose step runs. A learner's `learn` runs in its controls too."""
        return [self.learner] if self.learner else self._learning

    @property
    def has_rule(self) -> bool:
        """False where the network stays as it started by design: in a `-none` control, or under `rule: none`."""
        untrained = self.without_learning()
        return self.control is not None or (self.layers, self.learner) != (untrained.layers, untrained.learner)

    @property
    def has_own_rule(self) -> bool:
        return any(choice.own for choice in self._learning)

    @property
    def is_control(self) -> bool:
        return self.control is not None or not self.has_rule

    @property
    def control_kind(self) -> str | None:
        """Which control it is, if any. A plain control counts as `none`."""
        return self.control if self.has_rule else "none"

    @property
    def plastic(self) -> bool:
        """Whether any weight moves."""
        return self.control != "matched" and bool(self._learning)

    @property
    def supervised(self) -> bool:
        return any(choice.supervised for choice in self._stepping)

    @property
    def views(self) -> int:
        return max((choice.views for choice in self._stepping), default=1)

    @property
    def by_class(self) -> bool:
        """Whether the classes come in turn."""
        return self.hebbian.order == "by-class" and self.control != "shuffled"

    def in_shuffled_order(self) -> Self:
        return self.model_copy(update={"hebbian": self.hebbian.model_copy(update={"order": "shuffled"})})

    @property
    def learning_images(self) -> str:
        return "labelled" if self.supervised else self.hebbian.images

    @property
    def learning_labels_per_class(self) -> int | None:
        """The labels per class that the features learn from, or None where they see all labels or none."""
        return self.readout.labels_per_class if self.supervised else None

    @property
    def whitens(self) -> bool:
        """Whether the images, or the patches of any layer, are whitened."""
        on_patches = self.hebbian.schedule == "patches"
        blocks = [layer for layer in self.layers if isinstance(layer, BlockSettings) and layer.whitening != "none"]
        return self.preprocessing == "zca" or any(block.whiten or on_patches for block in blocks)

    def without_learning(self) -> Self:
        """The `-none` control."""
        unused = {} if self.learner else {"shift": HebbianSettings().shift, "views": HebbianSettings().views}
        hebbian = self.hebbian.model_copy(update=unused | {"images": self.learning_images})
        layers = tuple(layer.frozen() for layer in self.layers)
        learner = self.learner and self.learner.model_copy(update={"frozen": True})
        return self.model_copy(update={"layers": layers, "learner": learner, "hebbian": hebbian, "control": None})

    def without_whitening(self) -> Self:
        """Return the `-plain` control: the untrained network, with no whitening and no response of a rule's own."""
        untrained = self.without_learning()
        layers = []
        for layer in untrained.layers:
            plain: dict[str, Any] = {"rule": RuleChoice()}
            if isinstance(layer, BlockSettings):
                plain |= {"whiten": False, "whitening": "none"}
            layers.append(layer.model_copy(update=plain))
        preprocessing = "none" if self.preprocessing == "zca" else self.preprocessing
        return untrained.model_copy(update={"layers": tuple(layers), "preprocessing": preprocessing})

    def as_control(self, kind: str | None) -> Self:
        """Return the control `none`, `plain`, `matched`, `blind` or `shuffled`.

        None gives the condition that one of the last three belongs to.
        """
        if kind == "none":
            return self.without_learning()
        if kind == "plain":
            return self.without_whitening()
        return self.model_copy(update={"control": kind})

    def feature_settings(self) -> dict[str, Any]:
        """Return the settings that the features depend on, which leave out the readout's."""
        settings = self.model_dump(mode="json", exclude={"readout"}, exclude_defaults=True)
        if self.learning_labels_per_class:
            settings["labels_per_class"] = self.learning_labels_per_class
        return settings

    def shapes(self, shape: Shape) -> list[Shape]:
        """The input of each layer, then the last one's output."""
        shapes = [shape]
        for layer in self.layers:
            shapes.append(layer.output(shapes[-1]))
        return shapes

    def costs(self, shape: Shape) -> list[Cost]:
        return [layer.cost(inputs) for layer, inputs in zip(self.layers, self.shapes(shape), strict=False)]

    def check_shape(self, shape: Shape) -> None:
        def starved(shape: Shape) -> int:
            return next((number for number, output in enumerate(self.shapes(shape)) if min(output) < 1), 0)

        if layer := starved(shape):
            side = next((side for side in range(1, _LARGEST_SIDE + 1) if not starved((shape[0], side, side))), None)
            remedy = (
                f"the smallest size that works is {side}×{side} (--image-size {side})"
                if side
                else "no size of image would do, since its input has too few positions for its kernel or pool"
            )
            raise HpcaError(f"images of {shape[1]}×{shape[2]} are too small for layer {layer}: {remedy}")
