"""The options of backpropagation, which is the upper bound that local rules are compared with."""

from pydantic import Field

from hpca_mode.rules.base import Rule


class BackpropRule(Rule):
    """Backpropagation, as an upper bound: the whole network is trained end to end with labels. It is not local.

    This class only holds the options, and no layer calls its `update`. The training is in learners/backprop.py.
    """

    reference = "Rumelhart, Hinton and Williams (1986), Nature 323, 533–536; with AdamW"
    supervised = True

    weight_decay: float = Field(0.05, ge=0, description="AdamW's weight decay")
    dropout: float = Field(0.5, ge=0, lt=1, description="The dropout before the linear classifier that gives the loss")
