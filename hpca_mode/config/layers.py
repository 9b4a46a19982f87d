"""One layer's settings. Each kind tells its own output shape and cost, so a plan is checked with no network built."""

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

from hpca_mode.config.base import SettingsModel, Shape, Share, setting

#: Name → (kind, side, stride, padding).
POOLS = {"max4": ("max", 4, 2, 1), "avg4": ("avg", 4, 2, 1), "max2": ("max", 2, 2, 0), "avg2": ("avg", 2, 2, 0)}
Side = Annotated[int, Field(gt=0, lt=100)]
StepForm = Literal["adaptive", "scaled", "plain", "unit", "adam"]
_NULL_IS_NONE = BeforeValidator(lambda value: "none" if value is None else value)


class RuleChoice(SettingsModel):
    """A rule with its options, and the facts about it that a report needs without loading it."""

    name: str = "none"
    options: dict[str, Any] = Field(default_factory=dict)
    supervised: bool = False
    #: It has a say in the forward pass, so its controls and saved models need it too.
    responds: bool = False
    views: int = 1

    def __hash__(self) -> int:
        return hash((self.name, json.dumps(self.options, sort_keys=True)))

    @property
    def own(self) -> bool:
        return ":" in self.name


class LearnerChoice(RuleChoice):
    """The same for a whole model, which always has a say in the forward pass."""

    #: A model file cannot say otherwise, and so cannot have a module imported unasked.
    responds: Literal[True] = True
    #: In a `-none` control.
    frozen: bool = False

    def __hash__(self) -> int:
        return super().__hash__()


class Cost(NamedTuple):
    weights: int
    #: For one image: the positions at which the layer responds, the inputs of a unit, and all the responses.
    positions: int
    patch: int
    responses: int

    @property
    def products(self) -> int:
        """Multiplications in one image's forward pass."""
        return self.responses * self.patch


class _Layer(SettingsModel):
    channels: PositiveInt = Field(description="Units at each position; in a `dense` or `population` layer, all of them")
    rule: RuleChoice = setting(RuleChoice(), "A name, or `{name: …}` with options. By default, the condition's `rule`")
    rate: NonNegativeFloat = setting(0.01, "The learning rate η; 0 freezes the layer")
    step: StepForm = setting("scaled", "How a rule's G moves the weights")
    decay: Literal["none", "linear"] = setting("none", "Whether the rate falls to 0 while the layer learns")

    @property
    def learns(self) -> bool:
        return self.rule.name != "none" and self.rate > 0

    def rate_at(self, share: float) -> float:
        """The rate once this share of the layer's updates is done."""
        return self.rate * (1 - share) if self.decay == "linear" else self.rate

    def unused_fields(self) -> set[str]:
        """Those that have no effect, given the others."""
        return set()

    def frozen(self) -> Self:
        """With learning off. What only learning reads is reset, so that equal controls are equal."""
        rule = self.rule if self.rule.responds else RuleChoice()
        return self.model_copy(update={"rule": rule, "rate": 0.0, "step": "scaled", "decay": "none"})


class BlockSettings(_Layer):
    """normalise → pad → respond → activate → pool → divide by the contrast."""

    kind: Literal["conv", "local", "dense"] = setting(
        "conv", "One set of kernels for all positions, one set for each, or units that see everything"
    )
    kernel: Side = setting(3, "The side of a kernel")
    stride: Side = setting(1, "The distance between two positions")
    padding: Annotated[Literal["reflect", "zeros", "none"], _NULL_IS_NONE] = setting(
        "reflect", "By half a kernel, with the mirrored image or with zeros; or not at all"
    )
    norm: Annotated[Literal["batch", "sample", "none"], _NULL_IS_NONE] = setting(
        "batch", "Standardise the input by BatchNorm, or each image by its own mean and SD; neither has an affine part"
    )
    bias: bool = setting(False, "Give each unit a weight from one more input, which is always 1. It starts at 0")
    whiten: bool = setting(False, "Whiten the patches, by their covariance when the layer starts to learn")
    start: Literal["normal", "uniform"] = setting("uniform", "Initial weights: 25/√D × normal, or uniform in ±1/√D")
    response: Literal["dot", "cosine"] = setting("dot", "SoftHebb's response or the modular one")
    lateral: bool = setting(False, "Filter each channel of the response with a difference of Gaussians K")
    lateral_size: Side = setting(5, "The side m of K")
    excitation: PositiveFloat = setting(1.2, "σe of K")
    inhibition: PositiveFloat = setting(1.4, "σi of K")
    activation: Annotated[Literal["triangle", "relu", "abs", "none"], _NULL_IS_NONE] = setting(
        "triangle", "Applied to the response"
    )
    power: PositiveFloat = setting(1.0, "The activation is raised to this power q")
    pool: Annotated[Literal["none", "max4", "avg4", "max2", "avg2"], _NULL_IS_NONE] = setting(
        "none", "Maximum or average over 4×4 or 2×2, at stride 2"
    )
    contrast: Annotated[float, Field(ge=0, le=1)] = setting(
        0.0, "After pooling, divide each position's channels by their length to this power"
    )
    tap: Annotated[NonNegativeInt, BeforeValidator(lambda value: value or 0)] = setting(
        0, "Read this layer out, averaged to a grid of this side. With 0, only the last layer is read, whole"
    )
    whitening: Annotated[Literal["eigen", "learned", "none"], _NULL_IS_NONE] = setting(
        "eigen", "Of the patches: by eigendecomposition, by an anti-Hebbian rule, or not at all"
    )
    epsilon: PositiveFloat = setting(1.0, "ε of the whitening (C + ε)^−½")
    coupling: Annotated[float, Field(ge=0, lt=1)] = setting(
        0.0, "While a `local` layer learns, this share of a response is its channel's mean over the 3×3 places around"
    )
    keep: Share = setting(1.0, "The share of its window's pixels that a unit keeps: after each step, the strongest")

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.kind == "dense":
            for name in ("kernel", "stride", "pool", "lateral"):
                if getattr(self, name) != BlockSettings.model_fields[name].default:
                    raise ValueError(f"a dense layer has one position, and takes no {name}")
        if self.coupling and self.kind != "local":
            raise ValueError("coupling joins the places of a local layer, and needs kind: local")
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
        unused = set()
        if not self.lateral:
            unused |= {"lateral_size", "excitation", "inhibition"}
        if self.whitening == "none":
            unused |= {"epsilon", "whiten"}
        if self.activation == "none":
            unused.add("power")
        return unused

    def frozen(self) -> Self:
        return super().frozen().model_copy(update={"coupling": 0.0})

    @property
    def normalises(self) -> bool:
        """Whether it takes statistics from the images."""
        return self.norm == "batch" or self.whiten

    @property
    def pad(self) -> int:
        return self.kernel // 2 if self.padding != "none" and self.kind != "dense" else 0

    def window(self, shape: Shape) -> tuple[int, int]:
        return shape[1:] if self.kind == "dense" else (self.kernel, self.kernel)

    def places(self, shape: Shape) -> tuple[int, int]:
        mirrored = self.pad if self.padding == "reflect" else 0
        rows, columns = (
            (side + 2 * self.pad - window) // self.stride + 1 if side > mirrored else 0
            for side, window in zip(shape[1:], self.window(shape), strict=True)
        )
        return rows, columns

    def output(self, shape: Shape) -> Shape:
        """A side below 1 means that the input is too small."""
        (rows, columns), shrink = self.places(shape), 1 if self.pool == "none" else 2
        return self.channels, rows // shrink, columns // shrink

    def cost(self, shape: Shape) -> Cost:
        positions, patch = prod(self.places(shape)), shape[0] * prod(self.window(shape))
        weights = self.channels * patch * (positions if self.kind == "local" else 1)
        return Cost(weights, positions, patch, positions * self.channels)


class PopulationSettings(_Layer):
    """The paper's FC and LC layer: units at random places, each normalised by the others at its place."""

    kind: Literal["population"] = setting("population", "The paper's fully or locally connected layer")
    step: StepForm = setting("plain", "How a rule's G moves the weights")
    kernel: PositiveInt = setting(5, "The side of a receptive field")
    connectivity: Literal["local", "full"] = setting("local", "What each unit sees")
    grid: Annotated[int, Field(gt=0, le=256)] = setting(18, "Places along each axis")
    populations: Literal["places", "single"] = setting("places", "The units that normalise each other")
    beta: PositiveFloat = setting(1e-3, "β of the divisive normalisation")
    group: NonNegativeInt = setting(16, "Units to an energy-pooling group; 0 turns pooling off")
    pool_epsilon: PositiveFloat = setting(1e-3, "ε of the layer norm over the pooled energies")

    @property
    def tap(self) -> int:
        return 0

    @property
    def bias(self) -> bool:
        return False

    @property
    def whiten(self) -> bool:
        return False

    @property
    def normalises(self) -> bool:
        return False

    def output(self, shape: Shape) -> Shape:
        side = int(min(shape[1:]) >= self.kernel)
        return self.channels + (self.channels // self.group if self.group else 0), side, side

    def cost(self, shape: Shape) -> Cost:
        patch = shape[0] * self.kernel**2 if self.connectivity == "local" else prod(shape)
        return Cost(self.channels * patch, self.grid**2 if self.connectivity == "local" else 1, patch, self.channels)


Layer = Annotated[BlockSettings | PopulationSettings, Field(discriminator="kind")]
KINDS: dict[str, type[BlockSettings] | type[PopulationSettings]] = {
    "conv": BlockSettings,
    "local": BlockSettings,
    "dense": BlockSettings,
    "population": PopulationSettings,
}
