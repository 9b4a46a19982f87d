"""The options of SimCLR, which is the upper bound that rules without labels are compared with."""

from pydantic import Field

from hpca_mode.rules.base import Rule


class SimClrRule(Rule):
    """SimCLR, as an upper bound: the whole network is trained end to end without labels. It is not local.

    This class only holds the options, and no layer calls its `update`. The training is in learners/simclr.py.
    """

    reference = "Chen, Kornblith, Norouzi and Hinton (2020), A simple framework for contrastive learning, ICML"
    #: It compares two transformed views. The first view of a batch is never transformed, so it needs three.
    views = 3

    contrast: float = Field(2.0, gt=0, description="1/τ, the inverse temperature of the contrastive loss")
    hidden: int = Field(512, ge=1, le=16_384, description="The number of hidden units in the projection head")
    projection: int = Field(128, ge=1, le=16_384, description="The number of outputs of the projection head")
    weight_decay: float = Field(0.05, ge=0, description="AdamW's weight decay")
