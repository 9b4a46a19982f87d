"""The rule `none`, which is the lower bound that local rules are compared with."""

from hpca_mode.rules.base import Rule


class NoLearning(Rule):
    """No learning: the weights keep their initial values.

    No layer calls this rule's `update`.
    """
