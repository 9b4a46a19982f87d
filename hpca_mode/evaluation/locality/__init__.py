"""What the change of one weight depends on, found by perturbation. docs/locality.md defines each finding."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Reads:
    """None where the test does not apply, or cannot tell."""

    labels: bool
    other_responses: bool | None = None
    other_weights: bool | None = None
    other_inputs: bool | None = None
    other_images: bool | None = None
    layers_above: bool | None = None
