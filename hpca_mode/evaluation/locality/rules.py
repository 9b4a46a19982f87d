"""A rule is shown one small batch, and then the same batch with one thing changed."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import torch
from torch import Tensor

from hpca_mode.evaluation.locality import Reads
from hpca_mode.layers.interface import Step
from hpca_mode.layers.patches import PatchRows
from hpca_mode.layers.plasticity import Plasticity
from hpca_mode.learners.base import CPU
from hpca_mode.rules.base import Equations, Rule, Shape, State
from hpca_mode.support.seeding import global_streams, stream

#: With fewer units, a sparse rule would have one winner, and no unit would learn beside another.
_UNITS, _IMAGES, _CLASSES = 100, 12, 3
#: Steps that take the rule's state away from its start, and the units and inputs that are tried.
_FIRST_STEPS, _TRIED_UNITS, _TRIED_INPUTS = 3, 4, 2
#: A change of G counts from this share of its largest entry.
_TOLERANCE = 1e-4
#: The sizes of the random changes, as multiples of the size of what they change.
_SIZES = 1, 4


@dataclass(frozen=True)
class _Batch:
    #: views×N×D
    patches: Tensor
    weight: Tensor
    labels: Tensor
    #: views×N×O. The units that `held` marks respond so, whatever their weights and inputs.
    responses: Tensor
    held: Tensor


def _outside(rows: Tensor, changes: Tensor) -> Tensor:
    """The part of each change that is orthogonal to all the rows."""
    rows, changes = rows.double(), changes.double()
    return (changes - changes @ torch.linalg.pinv(rows) @ rows).float()


class _Bench:
    def __init__(self, rule: Rule, name: str) -> None:
        self.plasticity, generator = Plasticity(rule, name, 1), stream(0, "locality")
        self.draw = partial(torch.randn, generator=generator)
        # With more inputs than patches or units, both weights and patches have directions that move no response.
        self.inputs = max(rule.views * _IMAGES, _UNITS) + 28
        self.plasticity.start({None: Shape.of((_UNITS, self.inputs), _CLASSES)}, generator)
        patches, weight = self.draw(rule.views, _IMAGES, self.inputs), self.draw(_UNITS, self.inputs) / self.inputs**0.5
        free = torch.zeros(_UNITS, dtype=torch.bool)
        self.free = _Batch(patches, weight, torch.arange(_IMAGES) % _CLASSES, patches @ weight.T, free)
        for number in range(_FIRST_STEPS):
            self._change(self.free, number)
        self.state = {name: tensor.clone() for name, tensor in self.plasticity.of().items()}
        responses = torch.stack([self.plasticity.respond(PatchRows(rows), weight) for rows in patches])
        self.batch = replace(self.free, responses=responses, held=~free)

    def _change(self, batch: _Batch, number: int) -> Tensor:
        def respond(view: int, weight: Tensor, state: State) -> Tensor:
            own = self.plasticity.respond(PatchRows(batch.patches[view]), weight, state=state)
            return torch.where(batch.held, batch.responses[view] + (own - own.detach()), own)

        views, step = [], Step(number, labels=batch.labels)
        for view, rows in enumerate(batch.patches):
            response, equations = respond(view, batch.weight, {}), Equations(partial(respond, view), torch.relu)
            shown = PatchRows(rows.clone()), response.clone, response.relu, equations
            views.append(self.plasticity.view(*shown, step, rate=0, images=_IMAGES, device=CPU))
        with global_streams(number, device=CPU):
            return self.plasticity.direction(views, batch.weight)

    def changes(self, batch: _Batch, steps: int = 2) -> Tensor:
        """steps×O×D. The second step shows what the first has put into the state."""
        self.plasticity.replace(self.state)
        return torch.stack([self._change(batch, _FIRST_STEPS + number) for number in range(steps)])

    def moves(self, changed: Callable[[int, int], Iterator[_Batch]]) -> bool:
        """Whether G[j, i] moves for some unit j and input i, in any of the batches that `changed(j, i)` yields."""
        before = self.changes(self.batch)
        busiest = before[0].norm(dim=1).topk(_TRIED_UNITS).indices.tolist()
        return any(
            (self.changes(batch) - before)[:, unit, place].abs().max() > _TOLERANCE * before.abs().max()
            for unit, place in product(busiest, range(_TRIED_INPUTS))
            for batch in changed(unit, place)
        )

    def _others(self, unit: int) -> Tensor:
        return torch.arange(_UNITS) != unit

    def _perturbations(self, values: Tensor) -> Iterator[Tensor]:
        """Yield changes to add to the values: noise of several sizes, and then the change that removes them.

        Noise alone always lengthens a vector, so it would miss a rule that acts only on short ones.
        """
        for size in _SIZES:
            yield size * values.std() * self.draw(values.shape)
        yield -values

    def with_other_labels(self, unit: int, place: int) -> Iterator[_Batch]:
        """Rename the classes, and then draw the labels afresh, which changes which images share a class."""
        yield replace(self.batch, labels=(self.batch.labels + 1) % _CLASSES)
        yield replace(self.batch, labels=self.draw(_IMAGES, _CLASSES).argmax(1))

    def with_other_responses(self, unit: int, place: int) -> Iterator[_Batch]:
        responses = self.batch.responses
        for change in self._perturbations(responses):
            yield replace(self.batch, responses=responses + change * self._others(unit))

    def with_other_units_weights(self, unit: int, place: int, same_responses: bool = True) -> Iterator[_Batch]:
        others = self._others(unit)
        held = ~others | same_responses
        for change in self._perturbations(self.batch.weight):
            if same_responses:
                change = _outside(self.batch.patches.flatten(0, 1), change)
            yield replace(self.batch, weight=self.batch.weight + change * others[:, None], held=held)

    def with_own_other_weights(self, unit: int, place: int) -> Iterator[_Batch]:
        """Change the rest of the unit's own kernel, and neither its weight from this input nor its responses."""
        fixed = torch.cat([self.batch.patches.flatten(0, 1), torch.eye(self.inputs)[[place]]])
        for change in self._perturbations(self.batch.weight[unit]):
            weight = self.batch.weight.clone()
            weight[unit] += _outside(fixed, change)
            yield replace(self.batch, weight=weight)

    def with_other_inputs(self, unit: int, place: int, same_responses: bool = True) -> Iterator[_Batch]:
        held = ~self._others(unit) | same_responses
        fixed = torch.cat([self.batch.weight[held], torch.eye(self.inputs)[[place]]])
        for change in self._perturbations(self.batch.patches):
            yield replace(self.batch, patches=self.batch.patches + _outside(fixed, change), held=held)

    def _with_halves_swapped(self) -> Iterator[_Batch]:
        """AB, AB′, A′B and A′B′."""
        patches, other = self.free.patches, self.draw(self.free.patches.shape)
        for first, second in product((patches, other), repeat=2):
            yield replace(self.free, patches=torch.cat([first[:, : _IMAGES // 2], second[:, _IMAGES // 2 :]], 1))

    def images_interact(self) -> bool:
        """In a sum over the images, what one half of a batch adds is the same beside any other half."""
        a, b, c, d = (self.changes(batch, steps=1) for batch in self._with_halves_swapped())
        return bool(((a - b) - (c - d)).abs().max() > _TOLERANCE * a.abs().max())


@torch.no_grad()
def reads(rule: Rule, name: str) -> Reads:
    bench = _Bench(rule, name)
    # A rule may work the other responses out for itself. Both ways to change them then move it.
    ways = bench.with_other_units_weights, bench.with_other_inputs
    works_them_out = all(bench.moves(partial(way, same_responses=False)) for way in ways)
    return Reads(
        labels=bench.moves(bench.with_other_labels),
        other_responses=bench.moves(bench.with_other_responses) or works_them_out,
        other_weights=bench.moves(bench.with_other_units_weights) or bench.moves(bench.with_own_other_weights),
        other_inputs=bench.moves(bench.with_other_inputs),
        other_images=bench.images_interact(),
        layers_above=False,  # A layer shows its rule nothing of them.
    )
