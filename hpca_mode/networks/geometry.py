"""The sizes that settings and an image shape imply. No torch: plans are checked before it loads."""

from math import prod

from hpca_mode.errors import HpcaError
from hpca_mode.settings import Settings, at_layer

Shape = tuple[int, int, int]


def layer_shapes(settings: Settings, shape: Shape) -> list[Shape]:
    """The input of each convolutional block, then the last one's output. Every pool halves, rounding down."""
    return [shape] + [
        (channels, shape[1] >> layer, shape[2] >> layer) for layer, channels in enumerate(settings.network.channels, 1)
    ]


def smallest_side(settings: Settings) -> int:
    if settings.benchmark == "local":
        return settings.local.field
    # Reflection needs more pixels than it adds, and a pool needs two.
    sides = (max(2, at_layer(settings.network.kernel, layer) // 2 + 1) << layer for layer in range(settings.depth))
    return max(sides)


def check_shape(settings: Settings, shape: Shape) -> None:
    side = smallest_side(settings)
    if min(shape[1:]) < side:
        raise HpcaError(
            f"images of {shape[1]}×{shape[2]} are too small for this network: the smallest size that works is "
            f"{side}×{side} (--image-size {side})"
        )


def feature_count(settings: Settings, shape: Shape) -> int:
    if settings.benchmark == "local":
        local = settings.local
        return local.units + (local.units // local.pool if local.pool else 0)
    taps, outputs = settings.network.taps, layer_shapes(settings, shape)[1:]
    if taps is None:
        return prod(outputs[-1])
    return sum(output[0] * at_layer(taps, layer) ** 2 for layer, output in enumerate(outputs))


def weight_counts(settings: Settings, shape: Shape) -> list[int]:
    if settings.benchmark == "local":
        local = settings.local
        return [local.units * (shape[0] * local.field**2 if local.connectivity == "local" else prod(shape))]
    network, shapes = settings.network, layer_shapes(settings, shape)
    return [
        outputs * inputs * at_layer(network.kernel, layer) ** 2 * (1 if network.shared else height * width)
        for layer, (outputs, (inputs, height, width)) in enumerate(zip(network.channels, shapes, strict=False))
    ]


def response_count(settings: Settings, shape: Shape) -> int:
    """The most values that one image gives in any layer."""
    if settings.benchmark == "local":
        return settings.local.units
    shapes = layer_shapes(settings, shape)
    return max(outputs * prod(inputs[1:]) for outputs, inputs in zip(settings.network.channels, shapes, strict=False))
