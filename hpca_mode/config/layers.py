"""The settings of one layer, and the choice of a rule or a learner.

Each kind of layer computes its own output shape and cost, so that a plan can be checked before any network is built.
"""

import json
from math import prod
from typing import Annotated, Any, Literal, NamedTuple, Self

from pydantic import (
    BeforeValidator,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from hpca_mode.config import builtin_names
from hpca_mode.config.base import SettingsModel, Shape, Share, setting
from hpca_mode.config.pairs import PairWindows


class PoolSpec(NamedTuple):
    """The arguments of a max or average pooling."""

    kind: Literal["max", "avg"]
    size: int
    stride: int
    padding: int


POOLS = {
    "max4": PoolSpec("max", size=4, stride=2, padding=1),
    "avg4": PoolSpec("avg", size=4, stride=2, padding=1),
    "max2": PoolSpec("max", size=2, stride=2, padding=0),
    "avg2": PoolSpec("avg", size=2, stride=2, padding=0),
}

Side = Annotated[int, Field(gt=0, lt=100)]
StepForm = Literal["adaptive", "scaled", "plain", "unit", "adam"]
_NULL_MEANS_NONE = BeforeValidator(lambda value: "none" if value is None else value)
_NULL_MEANS_ZERO = BeforeValidator(lambda value: value or 0)
_STEP_DESCRIPTION = "How the rule's update G and the learning rate give the change of the weights."


class RuleChoice(SettingsModel):
    """A rule's name and options, with the facts about it that a report needs without loading its code."""

    name: str = setting("none", "The name of a builtin, `file.py:NAME`, `package.module:NAME` or `python:NAME`.")
    options: dict[str, Any] = Field(default_factory=dict, description="The options, with their defaults filled in.")
    supervised: bool = setting(False, "Whether it learns from the labels.")
    responds: bool = setting(False, "Whether it changes the forward pass, so that controls and saved models need it.")
    views: int = setting(1, "The number of views of each image that it learns from.")

    def __hash__(self) -> int:
        return hash((self.name, json.dumps(self.options, sort_keys=True)))

    @property
    def is_user_code(self) -> bool:
        """Whether it is the user's own, and not a builtin."""
        return builtin_names.is_user_code(self.name)


class LearnerChoice(RuleChoice):
    """A learner's name and options, with the facts about it that a report needs without loading its code."""

    # A model file must not be able to say False here, since its learner would then be imported without any check.
    responds: Literal[True] = setting(True, "Always true, since a learner is the forward pass.")
    frozen: bool = setting(False, "Whether its synapses keep their initial values, as in the `none` control.")

    def __hash__(self) -> int:
        return super().__hash__()  # Without this, pydantic would hash the fields, and `options` is a dict.


class LayerCost(NamedTuple):
    """The size of a layer, and of its work on one image."""

    weights: int
    #: The number of positions at which the layer responds.
    positions: int
    #: The number of inputs of one unit.
    patch_size: int
    #: The number of responses, over all units and positions.
    responses: int
    #: The multiplications of pair pooling, with its whitening.
    pair_multiplications: int = 0
    #: The number of values that pair pooling holds: copies of its windows, and their products.
    pair_values: int = 0

    @property
    def multiplications(self) -> int:
        """The number of multiplications in the forward pass of one image."""
        return self.responses * self.patch_size + self.pair_multiplications


class _BaseLayerSettings(SettingsModel):
    channels: PositiveInt = Field(
        description="The number of units at each position, or in all for a `dense` or `population` layer."
    )
    rule: RuleChoice = setting(
        RuleChoice(), "The learning rule, as a name or as `{name: …}` with options; by default the condition's `rule`."
    )
    rate: NonNegativeFloat = setting(0.01, "The learning rate η, where 0 freezes the layer.")
    step: StepForm = setting("scaled", _STEP_DESCRIPTION)
    decay: Literal["none", "linear"] = setting("none", "Whether the learning rate falls to 0 while the layer learns.")

    @property
    def learns(self) -> bool:
        """Whether the layer has a rule and a learning rate above 0."""
        return self.rule.name != "none" and self.rate > 0

    def rate_at(self, progress: float) -> float:
        """Return the learning rate once this fraction of the layer's updates is done."""
        return self.rate * (1 - progress) if self.decay == "linear" else self.rate

    def unused_fields(self) -> set[str]:
        """Return the fields that have no effect, given the values of the others."""
        return set()

    def frozen(self) -> Self:
        """Return the layer with learning off. Fields that only learning reads are reset, so that controls are equal."""
        rule = self.rule if self.rule.responds else RuleChoice()
        return self.model_copy(update={"rule": rule, "rate": 0.0, "step": "scaled", "decay": "none"})


class BlockSettings(_BaseLayerSettings):
    """The settings of a `conv`, `local` or `dense` layer.

    The layer normalises its input, pads it, computes its response, applies the activation, pools, and divides by the
    contrast.
    """

    kind: Literal["conv", "local", "dense"] = setting(
        "conv", "Whether all positions share their kernels, each position has its own, or each unit sees every input."
    )
    kernel: Side = setting(3, "The height and width of a kernel.")
    stride: Side = setting(1, "The distance between neighbouring positions.")
    padding: Annotated[Literal["reflect", "zeros", "none"], _NULL_MEANS_NONE] = setting(
        "reflect", "Whether the input is padded by half a kernel with its mirror image, with zeros, or not at all."
    )
    norm: Annotated[Literal["batch", "sample", "none"], _NULL_MEANS_NONE] = setting(
        "batch", "Whether the input is standardised by BatchNorm or by each image's mean and SD, with no affine part."
    )
    bias: bool = setting(
        False, "Whether each unit has a bias, which is the weight of a constant input and starts at 0."
    )
    whiten: bool = setting(False, "Whether patches are whitened by their covariance when the layer starts to learn.")
    start: Literal["normal", "uniform"] = setting(
        "uniform", "The initial weights for D inputs: normal with SD 25/√D, or uniform in ±1/√D."
    )
    response: Literal["dot", "cosine"] = setting(
        "dot", "The response to a patch: SoftHebb's dot product, or the modular benchmark's cosine."
    )
    lateral: bool = setting(False, "Whether each channel of the response is filtered by a difference of Gaussians.")
    lateral_size: Side = setting(5, "The height and width of the lateral filter.")
    excitation: PositiveFloat = setting(1.2, "The SD σe of the lateral filter's excitatory Gaussian.")
    inhibition: PositiveFloat = setting(1.4, "The SD σi of the lateral filter's inhibitory Gaussian.")
    activation: Annotated[Literal["triangle", "relu", "abs", "none"], _NULL_MEANS_NONE] = setting(
        "triangle", "The activation function that is applied to the response."
    )
    power: PositiveFloat = setting(1.0, "The power q to which the activation is raised.")
    pool: Annotated[Literal["none", "max4", "avg4", "max2", "avg2", "pairs"], _NULL_MEANS_NONE] = setting(
        "none",
        "The pooling: a maximum or an average over 4×4 or 2×2 positions at stride 2, "
        "or the mean product of every two channels over a few large windows.",
    )
    pair_windows: Side = setting(2, "The number of windows of pair pooling along each side of the map.")
    pair_span: Share = setting(0.625, "The side of a window of pair pooling, as a fraction of the map's side.")
    pair_whitening: Annotated[Literal["eigen", "online", "none"], _NULL_MEANS_NONE] = setting(
        "eigen", "How the channels are whitened for pair pooling: by eigendecomposition, by a local rule, or not."
    )
    pair_epsilon: PositiveFloat = setting(1.0, "The ε of that whitening, (C + ε)^−½.")
    contrast: Annotated[float, Field(ge=0, le=1)] = setting(
        0.0,
        "After pooling, but before pair pooling, the channels at each position are divided by their norm "
        "raised to this power.",
    )
    tap: Annotated[NonNegativeInt, _NULL_MEANS_ZERO] = setting(
        0, "The side of the grid that this layer is averaged to for the readout; if all are 0, it reads the last layer."
    )
    whitening: Annotated[Literal["eigen", "learned", "none"], _NULL_MEANS_NONE] = setting(
        "eigen", "How patches are whitened: by eigendecomposition, by an anti-Hebbian rule, or not at all."
    )
    epsilon: PositiveFloat = setting(1.0, "The ε in the whitening matrix (C + ε)^−½, where C is the covariance.")
    coupling: Annotated[float, Field(ge=0, lt=1)] = setting(
        0.0, "While a `local` layer learns, this fraction of each response is its channel's mean over 3×3 positions."
    )
    keep: Share = setting(1.0, "The fraction of its window's pixels, the strongest, that a unit keeps after each step.")

    @model_validator(mode="after")
    def _check_combinations(self) -> Self:
        if self.kind == "dense":
            for name in ("kernel", "stride", "pool", "lateral"):
                if getattr(self, name) != BlockSettings.model_fields[name].default:
                    raise ValueError(f"a dense layer has one position, and takes no {name}")
        if self.coupling and self.kind != "local":
            raise ValueError("coupling joins the positions of a local layer, and needs kind: local")
        if self.kernel % 2 == 0 and self.padding != "none":
            raise ValueError(f"a kernel of {self.kernel} should be odd, or have padding: none")
        if self.response == "cosine" and (self.bias or self.whiten):
            raise ValueError("a bias and whitening need response: dot")
        if self.lateral_size % 2 == 0:
            raise ValueError(f"a lateral_size of {self.lateral_size} should be odd")
        if self.excitation == self.inhibition:
            raise ValueError("excitation and inhibition must differ")
        return self

    def unused_fields(self) -> set[str]:
        """Return the fields that have no effect, given the values of the others."""
        unused = set()
        if not self.lateral:
            unused |= {"lateral_size", "excitation", "inhibition"}
        if self.whitening == "none":
            unused |= {"epsilon", "whiten"}
        if self.activation == "none":
            unused.add("power")
        if self.pool != "pairs":
            unused |= {"pair_windows", "pair_span", "pair_whitening"}
        if not self.whitens_pairs:
            unused.add("pair_epsilon")
        return unused

    def frozen(self) -> Self:
        """Return the layer with learning off, and so without coupling."""
        return super().frozen().model_copy(update={"coupling": 0.0})

    @property
    def uses_data_statistics(self) -> bool:
        """Whether the layer estimates statistics from the training images, for BatchNorm or for whitening."""
        return self.norm == "batch" or self.whiten or self.whitens_pairs

    @property
    def whitens_pairs(self) -> bool:
        """Whether the layer ends in pair pooling, and whitens its channels for that."""
        return self.pool == "pairs" and self.pair_whitening != "none"

    @property
    def padding_size(self) -> int:
        """The number of pixels that are added on each side of the input."""
        if self.padding == "none" or self.kind == "dense":
            return 0
        return self.kernel // 2

    def window_size(self, input_shape: Shape) -> tuple[int, int]:
        """Return the height and width of the part of the input that one unit sees."""
        return input_shape[1:] if self.kind == "dense" else (self.kernel, self.kernel)

    def _count_positions(self, side: int, window_side: int) -> int:
        if self.padding == "reflect" and side <= self.padding_size:
            return 0  # torch cannot reflect more pixels than the input has.
        return (side + 2 * self.padding_size - window_side) // self.stride + 1

    def response_size(self, input_shape: Shape) -> tuple[int, int]:
        """Return the height and width of the response, before pooling."""
        _, height, width = input_shape
        window_height, window_width = self.window_size(input_shape)
        return self._count_positions(height, window_height), self._count_positions(width, window_width)

    def place_pair_windows(self, input_shape: Shape) -> PairWindows | None:
        """Return the windows of the layer's pair pooling, or None if it has another pooling."""
        if self.pool != "pairs":
            return None
        return PairWindows.cover(self.response_size(input_shape), self.pair_windows, self.pair_span)

    def output_shape(self, input_shape: Shape) -> Shape:
        """Return the shape C×H×W of the output. A side below 1 means that the input is too small."""
        windows = self.place_pair_windows(input_shape)
        if windows is not None:
            return self.channels * (self.channels + 1) // 2, len(windows.tops), len(windows.lefts)
        height, width = self.response_size(input_shape)
        pool_stride = 1 if self.pool == "none" else POOLS[self.pool].stride
        return self.channels, height // pool_stride, width // pool_stride

    def cost(self, input_shape: Shape) -> LayerCost:
        """Return the layer's size and its work on one input of this shape."""
        positions = prod(self.response_size(input_shape))
        patch_size = input_shape[0] * prod(self.window_size(input_shape))
        kernel_sets = positions if self.kind == "local" else 1
        cost = LayerCost(
            weights=self.channels * patch_size * kernel_sets,
            positions=positions,
            patch_size=patch_size,
            responses=positions * self.channels,
        )
        windows = self.place_pair_windows(input_shape)
        if windows is None:
            return cost
        window_count = len(windows.tops) * len(windows.lefts)
        window_positions = window_count * windows.height * windows.width
        return cost._replace(
            pair_multiplications=(positions + window_positions // 2) * self.channels**2,
            pair_values=2 * (2 * window_positions + window_count * self.channels) * self.channels,
        )


class PopulationSettings(_BaseLayerSettings):
    """The settings of the paper's fully connected (FC) or locally connected (LC) layer.

    Its units sit at random places on a grid, and each is normalised by the other units at its place.
    """

    kind: Literal["population"] = setting("population", "Selects the paper's fully or locally connected layer.")
    step: StepForm = setting("plain", _STEP_DESCRIPTION)
    kernel: PositiveInt = setting(5, "The height and width of a receptive field.")
    connectivity: Literal["local", "full"] = setting("local", "Whether a unit sees one receptive field or every input.")
    grid: Annotated[int, Field(gt=0, le=256)] = setting(18, "The number of places for units along each axis.")
    populations: Literal["places", "single"] = setting(
        "places", "Whether the units at each place normalise each other, or all units form one population."
    )
    beta: PositiveFloat = setting(1e-3, "The constant β of the divisive normalisation.")
    group: NonNegativeInt = setting(16, "The number of units per energy-pooling group, where 0 turns pooling off.")
    pool_epsilon: PositiveFloat = setting(1e-3, "The ε of the layer norm over the pooled energies.")

    # These properties let code treat both kinds of layer alike.

    @property
    def tap(self) -> int:
        """Always 0, since the output has no positions to average."""
        return 0

    @property
    def bias(self) -> bool:
        """Always False."""
        return False

    @property
    def whiten(self) -> bool:
        """Always False."""
        return False

    @property
    def whitens_pairs(self) -> bool:
        """Always False."""
        return False

    @property
    def uses_data_statistics(self) -> bool:
        """Always False."""
        return False

    def output_shape(self, input_shape: Shape) -> Shape:
        """Return the shape F×1×1 of the responses and pooled energies, or F×0×0 if the input is too small."""
        pooled_energies = self.channels // self.group if self.group else 0
        side = 1 if min(input_shape[1:]) >= self.kernel else 0
        return self.channels + pooled_energies, side, side

    def cost(self, input_shape: Shape) -> LayerCost:
        """Return the layer's size and its work on one input of this shape."""
        if self.connectivity == "local":
            patch_size = input_shape[0] * self.kernel**2
            positions = self.grid**2
        else:
            patch_size = prod(input_shape)
            positions = 1
        return LayerCost(
            weights=self.channels * patch_size, positions=positions, patch_size=patch_size, responses=self.channels
        )


#: The settings of a layer of any kind.
LayerSettings = Annotated[BlockSettings | PopulationSettings, Field(discriminator="kind")]
LAYER_KINDS: dict[str, type[BlockSettings] | type[PopulationSettings]] = {
    "conv": BlockSettings,
    "local": BlockSettings,
    "dense": BlockSettings,
    "population": PopulationSettings,
}
