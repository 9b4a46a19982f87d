"""The two ends of the scale on which a local rule is placed. No layer ever calls their `update`."""

from pydantic import Field

from hpca_mode.rules.base import Rule


class NoLearning(Rule):
    """The weights stay as they started."""


class Backprop(Rule):
    """The whole network is trained end to end with labels, as an upper bound. It is not a local rule."""

    reference = "Rumelhart, Hinton and Williams (1986), Nature 323, 533–536; with AdamW"
    supervised = True

    weight_decay: float = Field(0.05, ge=0, description="AdamW's weight decay")
    dropout: float = Field(0.5, ge=0, lt=1, description="Before the linear layer that gives the loss")
