"""Types for the options that several of the published learners have."""

from typing import Annotated, Literal

from pydantic import Field, PositiveInt

#: The number of units, or of channels, in each hidden layer.
Widths = Annotated[tuple[PositiveInt, ...], Field(min_length=1)]
Activation = Literal["tanh", "hard-tanh", "relu", "leaky-relu"]
