"""The settings of a condition, which is one method with everything that determines its result.

These classes define the keys of study files and of `--set`, and the settings reference is generated from them.

Stored runs and models are read through these classes too. So a new setting must default to the behaviour from before
it existed, or a migration must give that behaviour to what was stored without it.
"""

from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
)

from hpca_mode.config import builtin_names
from hpca_mode.config.base import Dropout, OneOrMore, SettingsModel, Shape, setting
from hpca_mode.config.layers import BlockSettings, LayerCost, LayerSettings, LearnerChoice, RuleChoice
from hpca_mode.errors import HpcaError, describe_unknown_name

MAX_LAYERS = 64
#: The `zca_floor` that a condition gets unless it sets one, or is run as in the paper.
ZCA_FLOOR = 0.5
#: The largest image size that a message will suggest.
_MAX_SUGGESTED_SIDE = 4096
#: SoftHebb calls the schedule `together` "consecutive".
_ACCEPT_CONSECUTIVE = BeforeValidator(lambda value: "together" if value == "consecutive" else value)
_DROP_LAST_DESCRIPTION = "Whether an incomplete last batch is dropped, unless it is the only batch."


def _check_view_name(name: str) -> str:
    if name not in builtin_names.VIEWS and not builtin_names.is_user_code(name):
        raise ValueError(describe_unknown_name("view", name, builtin_names.VIEWS))
    return name


ViewName = Annotated[str, AfterValidator(_check_view_name)]


class DataSettings(SettingsModel):
    """The `data` section, which selects the images that a condition trains on and is scored on."""

    image_size: PositiveInt | None = setting(None, "The height and width that images are resized to first.")
    train_images: PositiveInt | None = setting(None, "Train on a stratified sample of this many images.")
    test_images: PositiveInt | None = setting(None, "Score a stratified sample of this many images.")
    split: Literal["test", "validation"] = setting("test", "The split that is scored; tune on `validation` only.")
    validation_share: Annotated[float, Field(gt=0, lt=1)] = setting(
        0.1, "The fraction of the training images that is held out, if the data has no validation split."
    )
    order: Literal["given", "content"] = setting(
        "given", "With `content`, images are sorted first, so that every copy of a data set gives the same samples."
    )


class NetworkSettings(SettingsModel):
    """The `network` section, which says what is done to the features between the network and the readout."""

    mirror: bool = setting(False, "Whether an image's features are averaged with those of its mirror image.")
    standardise: bool = setting(False, "Whether the features are centred and divided by twice their overall SD.")


class HebbianSettings(SettingsModel):
    """The `hebbian` section, for the stage in which the features are learned, by any rule or learner."""

    schedule: Annotated[Literal["successive", "together", "patches"], _ACCEPT_CONSECUTIVE] = setting(
        "successive",
        "Whether layers learn one after another, all at once (SoftHebb's name `consecutive` works too), "
        "or one after another on sampled patches.",
    )
    epochs: PositiveInt = setting(1, "The number of passes over the images.")
    count: PositiveInt | None = setting(None, "End each epoch after this many images.")
    batch_size: PositiveInt = setting(10, "The number of images per update, or of patches on the `patches` schedule.")
    drop_last: bool = setting(False, _DROP_LAST_DESCRIPTION)
    order: Literal["shuffled", "by-class"] = setting(
        "shuffled", "Whether the classes are mixed, or shown one after another as in continual learning."
    )
    images: Literal["all", "labelled", "unlabelled"] = setting("all", "The training images that features learn from.")
    augment: bool = setting(True, "Whether the augmentation applies while the features learn, as well as afterwards.")
    views: OneOrMore[ViewName] = setting(
        ("shift",), "The transforms that are applied to an image, in order, to make each view after the first."
    )
    shift: PositiveInt = setting(2, "The largest distance, in pixels, by which the view `shift` moves an image.")


class PatchSettings(SettingsModel):
    """The `patches` section, which applies when `hebbian.schedule` is `patches`."""

    images: PositiveInt = setting(2000, "The number of images that patches are sampled from.")
    count: PositiveInt = setting(100_000, "The largest number of patches that is sampled.")
    steps: PositiveInt = setting(150, "The number of updates of each layer.")


class ReadoutSettings(SettingsModel):
    """The `readout` section, for the classifier that is trained on the frozen features."""

    epochs: PositiveInt = setting(50, "The number of passes over the labelled images.")
    batch_size: PositiveInt = setting(64, "The number of images per update.")
    rate: PositiveFloat = setting(1e-3, "Adam's initial learning rate.")
    schedule: Literal["softhebb", "modular", "linear", "smooth", "constant", "switch"] = setting(
        "softhebb",
        "The learning rate schedule: either benchmark's halvings, a steady fall by epoch or by step, "
        "a constant, or a switch to SGD once the loss stalls.",
    )
    hidden: NonNegativeInt = setting(0, "The number of hidden GELU units, where 0 gives a linear readout.")
    dropout: Dropout = setting(0.5, "The dropout probability before the last linear layer.")
    input_dropout: Dropout = setting(
        0.0, "The dropout probability on the input pixels; above 0, the features are recomputed in every epoch."
    )
    smoothing: Dropout | None = setting(None, "The fraction of each label that is spread over all the classes.")
    start: Literal["default", "modular", "glorot", "zero"] = setting(
        "default",
        "The initial weights: uniform in ±1/√inputs, uniform in (0, 0.110485), Glorot's with zero biases, "
        "or zero in the last linear layer.",
    )
    drop_last: bool = setting(False, _DROP_LAST_DESCRIPTION)
    patience: PositiveInt = setting(10, "The schedule `switch` waits this many epochs for the loss to fall by 1%.")
    sgd_rate: PositiveFloat = setting(0.01, "The learning rate of SGD, with momentum 0.9, on the schedule `switch`.")
    labels_per_class: PositiveInt | None = setting(None, "Train the readout on this many images per class.")


class Settings(SettingsModel):
    """All the settings of one condition. It has either a list of `layers` or a `learner`."""

    benchmark: str = setting("softhebb", "The preset that gives the other settings their values.")
    layers: tuple[LayerSettings, ...] = Field(
        (), max_length=MAX_LAYERS, description="The layers of the network, starting at the input."
    )
    learner: LearnerChoice | None = setting(
        None, "A whole model in place of `rule` and `layers`, as a name or as `{name: …}` with options."
    )
    control: Literal["matched", "blind", "shuffled"] | None = setting(
        None, "The kind of control, which is set by the suffix of the condition's name and never by a key."
    )
    preprocessing: Literal["none", "common", "zca"] = setting(
        "none", "The transform that is applied to the pixels, once they are scaled to 0–1."
    )
    zca_epsilon: PositiveFloat = setting(1e-3, "The ε that regularises ZCA whitening.")
    zca_images: NonNegativeInt = setting(
        10, "ZCA whitens at most one direction per this many images, where 0 means no limit."
    )
    zca_floor: NonNegativeFloat = setting(
        0.0,
        "ZCA damps the pixels whose SD is below this fraction of a typical pixel's; unless it is set, it is "
        f"{ZCA_FLOOR:g} outside the paper's protocol.",
    )
    augmentation: Literal["none", "flip", "crop", "crop-flip", "noise", "threefold", "fourfold"] = setting(
        "none", "The augmentation of the training images, which follows the preprocessing."
    )
    noise_sd: PositiveFloat = setting(0.1, "The SD of the Gaussian noise in the augmentation and the view `noise`.")
    stratified: bool = setting(False, "Whether every batch holds the classes in their overall proportions.")
    data: DataSettings = setting(DataSettings(), "The selection of the images.")
    network: NetworkSettings = setting(NetworkSettings(), "The treatment of the features before the readout.")
    hebbian: HebbianSettings = setting(HebbianSettings(), "The stage in which the features are learned.")
    patches: PatchSettings = setting(PatchSettings(), "The sampling of patches, on the schedule `patches`.")
    readout: ReadoutSettings = setting(ReadoutSettings(), "The classifier that is trained on the frozen features.")

    # The rules or the learner.

    @property
    def learner_name(self) -> str:
        """The name of the learner, or of the builtin network that trains the layers."""
        if self.learner:
            return self.learner.name
        return builtin_names.choose_layer_network([rule.name for rule in self.rules], self.hebbian.schedule)

    @property
    def rules(self) -> list[RuleChoice]:
        """The rule of each layer. A condition with a learner has none."""
        return [layer.rule for layer in self.layers]

    @property
    def rules_or_learner(self) -> list[RuleChoice]:
        """The learner alone, or else the rule of each layer."""
        return [self.learner] if self.learner else self.rules

    @property
    def user_code_names(self) -> list[str]:
        """The sorted names of the user's own rules, learner and views that the condition uses."""
        names = {choice.name for choice in self.rules_or_learner}
        if self.views > 1:
            names.update(self.hebbian.views)
        return sorted(name for name in names if builtin_names.is_user_code(name))

    @property
    def has_fixed_features(self) -> bool:
        """Whether the learner is one of the builtin baselines, which learn nothing from the run's images."""
        return self.learner_name in builtin_names.BASELINES

    def _choices_that_learn(self) -> list[RuleChoice]:
        if self.learner and not self.learner.frozen and not self.has_fixed_features:
            return [self.learner]
        return [layer.rule for layer in self.layers if layer.learns]

    def _choices_that_are_called(self) -> list[RuleChoice]:
        """Return the rules or the learner whose update runs. A learner's `learn` runs even in its `none` control."""
        return [self.learner] if self.learner else self._choices_that_learn()

    @property
    def has_rule(self) -> bool:
        """False if the network is untrained by design: in a `none` or `plain` control, or under `rule: none`."""
        if self.control is not None:
            return True
        untrained = self.without_learning()
        return self.layers != untrained.layers or self.learner != untrained.learner

    @property
    def has_user_rule(self) -> bool:
        """Whether a rule or learner of the user's own changes any weight."""
        return any(choice.is_user_code for choice in self._choices_that_learn())

    @property
    def plastic(self) -> bool:
        """Whether learning changes any weight."""
        return self.control != "matched" and bool(self._choices_that_learn())

    @property
    def supervised(self) -> bool:
        """Whether the labels are used while the features learn."""
        return any(choice.supervised for choice in self._choices_that_are_called())

    # The images that the features learn from.

    @property
    def views(self) -> int:
        """The number of views of each image that learning needs."""
        return max((choice.views for choice in self._choices_that_are_called()), default=1)

    @property
    def mirrors(self) -> bool:
        """Whether any image is ever flipped horizontally."""
        flips_views = self.views > 1 and "flip" in self.hebbian.views
        return flips_views or self.network.mirror or self.augmentation in ("flip", "crop-flip", "fourfold")

    @property
    def by_class(self) -> bool:
        """Whether the classes are shown one after another."""
        return self.hebbian.order == "by-class" and self.control != "shuffled"

    def in_shuffled_order(self) -> Self:
        """Return the same settings with the classes mixed."""
        hebbian = self.hebbian.model_copy(update={"order": "shuffled"})
        return self.model_copy(update={"hebbian": hebbian})

    @property
    def learning_images(self) -> str:
        """The images that the features learn from: `hebbian.images`, or `labelled` if learning is supervised."""
        return "labelled" if self.supervised else self.hebbian.images

    @property
    def learning_labels_per_class(self) -> int | None:
        """The number of labels per class that the features learn from, or None if they see all labels or none."""
        return self.readout.labels_per_class if self.supervised else None

    @property
    def whitens(self) -> bool:
        """Whether the images, or the patches or the pooled channels of any layer, are whitened."""
        if self.preprocessing == "zca" or any(layer.whitens_pairs for layer in self.layers):
            return True
        samples_patches = self.hebbian.schedule == "patches"
        blocks = [layer for layer in self.layers if isinstance(layer, BlockSettings) and layer.whitening != "none"]
        return any(block.whiten or samples_patches for block in blocks)

    # Controls.

    @property
    def is_control(self) -> bool:
        """Whether this is a control of any kind."""
        return self.control is not None or not self.has_rule

    @property
    def control_kind(self) -> str | None:
        """The kind of control, or None if this is not one. A `plain` control counts as `none`."""
        return self.control if self.has_rule else "none"

    def without_learning(self) -> Self:
        """Return the `none` control, whose weights keep their initial values."""
        hebbian_changes: dict[str, Any] = {"images": self.learning_images}
        learner = None
        if self.learner:
            learner = self.learner.model_copy(update={"frozen": True})
        else:
            # Frozen layers take no views. They are reset, so that controls that behave alike are equal.
            defaults = HebbianSettings()
            hebbian_changes |= {"shift": defaults.shift, "views": defaults.views}
        hebbian = self.hebbian.model_copy(update=hebbian_changes)
        layers = tuple(layer.frozen() for layer in self.layers)
        return self.model_copy(update={"layers": layers, "learner": learner, "hebbian": hebbian, "control": None})

    def without_whitening(self) -> Self:
        """Return the `plain` control: the untrained network, with no whitening and no rule in its forward pass."""
        untrained = self.without_learning()
        layers = []
        for layer in untrained.layers:
            changes: dict[str, Any] = {"rule": RuleChoice()}
            if isinstance(layer, BlockSettings):
                changes |= {"whiten": False, "whitening": "none"}
            if layer.whitens_pairs:
                changes["pair_whitening"] = "none"
            layers.append(layer.model_copy(update=changes))
        preprocessing = "none" if self.preprocessing == "zca" else self.preprocessing
        return untrained.model_copy(update={"layers": tuple(layers), "preprocessing": preprocessing, "zca_floor": 0.0})

    def as_control(self, kind: str | None) -> Self:
        """Return the control `none`, `plain`, `matched`, `blind` or `shuffled`.

        With None, one of the last three controls gives the condition that it belongs to.
        """
        if kind == "none":
            return self.without_learning()
        if kind == "plain":
            return self.without_whitening()
        return self.model_copy(update={"control": kind})

    def feature_settings(self) -> dict[str, Any]:
        """Return the non-default settings that the features depend on. Conditions with equal ones share features."""
        values = self.model_dump(mode="json", exclude={"readout"}, exclude_defaults=True)
        if self.learning_labels_per_class:
            values["labels_per_class"] = self.learning_labels_per_class
        return values

    # Shapes.

    def shapes(self, image_shape: Shape) -> list[Shape]:
        """Return the input shape of each layer, followed by the output shape of the last."""
        shapes = [image_shape]
        for layer in self.layers:
            shapes.append(layer.output_shape(shapes[-1]))
        return shapes

    def costs(self, image_shape: Shape) -> list[LayerCost]:
        """Return each layer's size and its work on one image."""
        input_shapes = self.shapes(image_shape)[:-1]
        return [layer.cost(shape) for layer, shape in zip(self.layers, input_shapes, strict=True)]

    def _first_empty_layer(self, image_shape: Shape) -> int | None:
        """Return the number, counted from 1, of the first layer whose input is too small to give any output."""
        for number, output_shape in enumerate(self.shapes(image_shape)[1:], start=1):
            if min(output_shape) < 1:
                return number
        return None

    def check_shape(self, image_shape: Shape) -> None:
        """Raise HpcaError if images of this shape are too small for the layers."""
        number = self._first_empty_layer(image_shape)
        if number is None:
            return
        channels, height, width = image_shape
        problem = f"images of {height}×{width} are too small for layer {number}"
        for side in range(1, _MAX_SUGGESTED_SIDE + 1):
            if self._first_empty_layer((channels, side, side)) is None:
                raise HpcaError(f"{problem}: the smallest size that works is {side}×{side} (--image-size {side})")
        raise HpcaError(
            f"{problem}: no size of image would do, since its input has too few positions for its kernel or pool"
        )
