"""The adapter that lets a user's plain function serve as a rule."""

from collections.abc import Callable, Sequence
from contextlib import nullcontext
from typing import Self

from pydantic import PrivateAttr
from torch import Tensor

from hpca_mode.fastpaths.products import FastProducts, is_large_on_cpu
from hpca_mode.rules.activity import ActivityRule
from hpca_mode.rules.view import State, View

#: A function that takes the patches (N×D), the activity (N×O) and the weights (O×D), and returns the update (O×D).
UpdateFunction = Callable[[Tensor, Tensor, Tensor], Tensor]


class FunctionRule(ActivityRule):
    """A stateless rule that calls `function(patches, activity, weight)` for its update."""

    _function: UpdateFunction = PrivateAttr()

    @classmethod
    def from_function(cls, function: UpdateFunction, **options: object) -> Self:
        """Wrap a function as a rule. The options are those of `ActivityRule`."""
        rule = cls.model_validate(options)
        rule._function = function
        return rule

    def update(self, views: Sequence[View], weight: Tensor, state: State) -> tuple[Tensor, State]:
        # The function gets copies, so that it cannot change the forward pass or the weights by working in place.
        patches = views[0].patches.clone()
        activity = self.compute_activity(views[0].response).clone()
        with FastProducts() if is_large_on_cpu(patches, len(weight)) else nullcontext():
            return self._function(patches, activity, weight.clone()), {}
