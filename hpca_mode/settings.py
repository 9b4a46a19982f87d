"""Every setting of a condition, typed once. Study files, `--set` and docs/settings.md follow from this.

Stored runs and models are read through these classes, so a default never changes, and a new setting's
default is the behaviour before it.
"""

import hashlib
import json
from typing import Annotated, Any, Literal, Self, TypeVar

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    NonNegativeFloat,
    NonNegativeInt,
    PositiveFloat,
    PositiveInt,
    model_validator,
)

from hpca_mode.errors import unknown

RULES = {
    "softhebb": ("softhebb", "hpca", "bcm", "none"),
    "modular": ("bcm", "hpca", "softhebb", "none"),
    "local": ("hpca", "hpca-per-sample", "none"),
}


def _odd(size: int) -> int:
    if size % 2 == 0:
        raise ValueError("should be odd")
    return size


T = TypeVar("T")
PerLayer = Annotated[
    tuple[T, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
Odd = Annotated[int, Field(gt=0, lt=100), AfterValidator(_odd)]
Share = Annotated[float, Field(gt=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
Pool = Literal["max4", "avg4", "avg2"]


def at_layer(values: tuple[T, ...], layer: int) -> T:
    """One value serves every layer; a list gives one each, and may be longer than the network."""
    return values[0] if len(values) == 1 else values[layer]


def _help(default: Any, description: str) -> Any:
    return Field(default, description=description)


class Section(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


class Data(Section):
    image_size: PositiveInt | None = _help(None, "Resize to this side first")
    train_images: PositiveInt | None = _help(None, "Use a stratified sample of this many training images")
    test_images: PositiveInt | None = _help(None, "Score a stratified sample of this many images")
    split: Literal["test", "validation"] = _help("test", "What is scored; tune on `validation` only")
    validation_share: Annotated[float, Field(gt=0, lt=1)] = _help(
        0.1, "Held out of the training split, where the data has no validation split of its own"
    )


class Network(Section):
    channels: PerLayer[PositiveInt] = _help((96, 384, 1536), "Outputs of each layer; sets the depth")
    kernel: PerLayer[Odd] = _help((5, 3, 3), "Kernel side")
    power: PerLayer[PositiveFloat] = _help((0.7, 1.4, 1.0), "The triangle's power q")
    pool: PerLayer[Pool] = _help(("max4", "max4", "avg2"), "Pooling, at stride 2")
    contrast: PerLayer[Annotated[float, Field(ge=0, le=1)]] = _help(
        (0.0,), "After pooling, divide each position's channels by their length to this power"
    )
    response: Literal["dot", "cosine"] = _help("dot", "SoftHebb's response or the modular one")
    start: Literal["normal", "uniform"] = _help("normal", "Initial weights: 25/√D × normal, or in ±1/√D")
    lateral: bool = _help(False, "Filter each channel with K; off wherever a rule uses linear activity")
    lateral_size: PerLayer[Odd] = _help((5,), "Side m of K")
    excitation: PerLayer[PositiveFloat] = _help((1.2,), "σe of K")
    inhibition: PerLayer[PositiveFloat] = _help((1.4,), "σi of K")
    shared: bool = _help(True, "One set of kernels for all positions, or one for each")
    taps: PerLayer[NonNegativeInt] | None = _help(
        None,
        "Read out each layer, averaged to a grid of this side (0: not at all); null reads the last, whole",
    )
    mirror: bool = _help(False, "An image's features are the mean of its own and its mirror image's")
    standardise: bool = _help(False, "Centre the features and divide them by twice their overall SD")


class Local(Section):
    connectivity: Literal["local", "full"] = _help("local", "What each unit sees")
    units: PositiveInt = _help(20000, "Number of units")
    field: PositiveInt = _help(5, "Side of a receptive field")
    grid: Annotated[int, Field(gt=0, le=256)] = _help(18, "Places along each axis")
    populations: Literal["places", "single"] = _help("places", "Units that normalise each other")
    beta: PositiveFloat = _help(1e-3, "β of the divisive normalisation")
    pool: NonNegativeInt = _help(16, "Units to an energy-pooling group; 0 turns pooling off")


class Hebbian(Section):
    schedule: Literal["successive", "consecutive", "patches"] = _help(
        "successive", "Layer by layer; all layers at once; or layer by layer on sampled patches"
    )
    epochs: PositiveInt = _help(1, "Passes over the images")
    batch_size: PositiveInt = _help(10, "Images to an update (patches, on that schedule)")
    rate: PerLayer[NonNegativeFloat] = _help((0.08, 0.005, 0.01), "η; 0 freezes a layer")
    step: Literal["adaptive", "scaled", "plain"] = _help(
        "adaptive", "η S(G) at SoftHebb's norm-dependent rate; η S(G); or η G"
    )
    competition: Literal["softmax", "winner"] = _help("softmax", "The form of the `competitive` activity")
    temperature: PerLayer[PositiveFloat] = _help((1.0, 0.65, 0.25), "Inverse temperature t of the softmax")
    threshold_rate: PerLayer[Share] = _help((0.5,), "Rate a of BCM's threshold")
    sparsity: PerLayer[Share] = _help((0.02,), "Share of the responses that the `sparse` activity keeps")
    images: Literal["all", "labelled", "unlabelled"] = _help("all", "Training images to learn features from")
    augment: bool = _help(True, "Apply the augmentation in this stage too")


class Patches(Section):
    images: PositiveInt = _help(2000, "Images to sample from")
    count: PositiveInt = _help(100_000, "Patches to sample, at most")
    steps: PositiveInt = _help(150, "Updates of each layer")
    whitening: Literal["eigen", "learned", "none"] = _help(
        "eigen", "By eigendecomposition, by an anti-Hebbian rule, or not at all"
    )
    epsilon: PerLayer[PositiveFloat] = _help((1.0,), "ε of the whitening (C + ε)^−½")


class Readout(Section):
    epochs: PositiveInt = _help(50, "Passes over the labelled images")
    batch_size: PositiveInt = _help(64, "Images to an update")
    rate: PositiveFloat = _help(1e-3, "Adam's initial rate")
    schedule: Literal["softhebb", "modular", "linear", "constant", "switch"] = _help(
        "softhebb", "A benchmark's halvings; a steady fall; none; or a change to SGD when the training loss stalls"
    )
    hidden: NonNegativeInt = _help(0, "GELU units; 0 is a linear readout")
    dropout: Dropout = _help(0.5, "Before the last linear layer")
    input_dropout: Dropout = _help(0.0, "On the input pixels; features are then recomputed every epoch")
    start: Literal["default", "modular"] = _help("default", "Weights in ±1/√inputs, or in (0, 0.110485)")
    drop_last: bool = _help(False, "Drop a last, short batch, unless it is the only one")
    patience: PositiveInt = _help(10, "`switch`: epochs without a 1% fall of the loss")
    sgd_rate: PositiveFloat = _help(0.01, "`switch`: the rate of SGD, with momentum 0.9")


class Settings(Section):
    benchmark: Literal["softhebb", "modular", "local"] = _help(
        "softhebb", "The protocol that gives every other setting its value"
    )
    rule: str = _help(
        "softhebb",
        "`softhebb`, `bcm`, `hpca`, `hpca-sparse`, `none` or `file.py:function`; "
        "on `local`: `hpca`, `hpca-per-sample` or `none`",
    )
    activity: Literal["linear", "competitive", "sparse"] = _help("linear", "Z, for `hpca` and your own rules")
    ordered: bool = _help(False, "Sanger's form of `hpca`")
    preprocessing: Literal["none", "common", "zca"] = _help("none", "Applied to pixels/255")
    zca_epsilon: PositiveFloat = _help(1e-3, "ε of ZCA")
    augmentation: Literal["none", "flip", "crop-flip", "noise", "fourfold"] = _help(
        "none", "Of training images, after preprocessing"
    )
    noise_sd: PositiveFloat = _help(0.1, "SD of the `noise` augmentation")
    data: Data = Data()
    network: Network = Network()
    local: Local = Local()
    hebbian: Hebbian = Hebbian()
    patches: Patches = Patches()
    readout: Readout = Readout()

    @property
    def depth(self) -> int:
        return 1 if self.benchmark == "local" else len(self.network.channels)

    @property
    def own_rule(self) -> bool:
        return ":" in self.rule

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.rule not in RULES[self.benchmark] and (not self.own_rule or self.benchmark == "local"):
            recipes = () if self.benchmark == "local" else ("hpca-sparse",)
            raise ValueError(unknown("rule", self.rule, RULES[self.benchmark] + recipes))
        for key, value in flatten(self.model_dump()).items():
            if isinstance(value, tuple) and 1 < len(value) < self.depth:
                raise ValueError(f"{key} has {len(value)} values for {self.depth} layers; give one, or one each")
        network = self.network
        for layer in range(self.depth):
            if at_layer(network.excitation, layer) == at_layer(network.inhibition, layer):
                raise ValueError("network.excitation and network.inhibition must differ")
        if network.taps is not None and not at_layer(network.taps, self.depth - 1):
            raise ValueError("network.taps must read the last layer")
        on_patches = self.hebbian.schedule == "patches"
        if not network.shared and (self.rule == "bcm" or self.own_rule or on_patches):
            raise ValueError("network.shared=false works with hpca, softhebb and none, on whole images")
        if on_patches and (network.response == "cosine" or network.lateral):
            raise ValueError("hebbian.schedule=patches needs network.response=dot and network.lateral=false")
        return self

    def control(self) -> Self:
        """The same with learning off. What only learning reads is reset, so that equal controls are equal."""
        kept = {"schedule", "epochs", "batch_size", "images", "augment"}
        hebbian = Hebbian(rate=(0.0,), temperature=(1.0,), **self.hebbian.model_dump(include=kept))
        return self.model_copy(update={"rule": "none", "activity": "linear", "ordered": False, "hebbian": hebbian})

    def differences(self, other: "Settings") -> dict[str, tuple[Any, Any]]:
        """Key → (this value, the other's)."""
        ours, theirs = flatten(self.model_dump(mode="json")), flatten(other.model_dump(mode="json"))
        return {key: (value, theirs[key]) for key, value in ours.items() if value != theirs[key]}

    def feature_settings(self) -> dict[str, Any]:
        """Equal for conditions that differ only in their readout."""
        return self.model_dump(mode="json", exclude={"readout"}, exclude_defaults=True)


def flatten(nested: dict[str, Any]) -> dict[str, Any]:
    """{"readout": {"epochs": 5}} → {"readout.epochs": 5}."""
    flat = {}
    for key, value in nested.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": item for inner, item in value.items()})
        else:
            flat[key] = value
    return flat


def fingerprint(*parts: Any) -> str:
    return hashlib.sha256(json.dumps(parts, sort_keys=True).encode()).hexdigest()[:16]
