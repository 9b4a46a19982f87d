"""The things that the change of a weight can depend on, apart from its own input and its own unit's response."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Dependencies:
    """Whether the change of the weight from input i to unit j depends on each of these things.

    A field is None where the test does not apply, or cannot tell. The names are keys of `hpca rules --check --json`.
    """

    labels: bool
    #: The responses of the other units.
    other_responses: bool | None = None
    #: Other weights, of unit j or of other units, while this weight and every response stay the same.
    other_weights: bool | None = None
    #: Other inputs, while input i and every response stay the same.
    other_inputs: bool | None = None
    #: The other images of the batch, in the sense that the change is not a sum of one term per image.
    other_images: bool | None = None
    #: The weights of a higher layer.
    layers_above: bool | None = None
