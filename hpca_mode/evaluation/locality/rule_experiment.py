"""The locality experiment on a rule: it is given one small batch, and then that batch with one thing changed.

The experiment watches G, the units × inputs update that the rule returns. The difficulty is to change only one thing,
because weights and inputs also determine the responses. Two measures keep the responses the same:

- A unit can be *clamped*, which means that the rule is shown a fixed response for it.
- A change of the weights is made orthogonal to the patches, and a change of the patches orthogonal to the weights. Even
  a rule that recomputes the responses then finds them unchanged.
"""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, replace
from functools import partial
from itertools import product

import torch
from torch import Tensor

from hpca_mode.evaluation.locality.dependencies import Dependencies
from hpca_mode.layers.interface import StepInfo
from hpca_mode.layers.patches import PatchMatrix
from hpca_mode.layers.rule_runner import RuleRunner
from hpca_mode.learners.base import CPU
from hpca_mode.rules.base import Rule
from hpca_mode.rules.view import LayerEquations, State, WeightShape
from hpca_mode.support.seeding import make_generator, seed_global_generators

#: With fewer units, a sparse rule would have one winner, and no unit would learn at the same time as another.
_NUM_UNITS = 100
#: Each image is a single patch.
_NUM_IMAGES = 12
_NUM_CLASSES = 3
#: There are this many more inputs than patches or units, so both weights and patches can change without changing
#: any response.
_NUM_SPARE_INPUTS = 28
#: The number of steps that move the rule's state away from its initial value, before anything is compared.
_NUM_WARMUP_STEPS = 3
#: The weights that are watched are those from the first few inputs to the few units with the largest updates.
_NUM_WATCHED_UNITS = 4
_NUM_WATCHED_INPUTS = 2
#: A difference in G counts if it is larger than this share of G's largest entry.
_TOLERANCE = 1e-4
#: The sizes of the random changes, as multiples of the standard deviation of what they change.
_NOISE_SCALES = (1, 4)


@torch.no_grad()
def find_rule_dependencies(rule: Rule, name: str) -> Dependencies:
    """Return what the rule's update of one weight depends on. The name is used in error messages."""
    experiment = _RuleExperiment(rule, name)
    depends_on = experiment.update_changes_under
    # A rule may compute the other units' responses itself, and ignore those that it is shown. Its update then changes
    # whether those responses are changed through the weights or through the inputs.
    recomputes_responses = all(
        depends_on(partial(vary, keep_responses=False))
        for vary in (experiment.vary_other_units_weights, experiment.vary_other_inputs)
    )
    return Dependencies(
        labels=depends_on(experiment.vary_labels),
        other_responses=depends_on(experiment.vary_other_responses) or recomputes_responses,
        other_weights=depends_on(experiment.vary_other_units_weights) or depends_on(experiment.vary_rest_of_kernel),
        other_inputs=depends_on(experiment.vary_other_inputs),
        other_images=experiment.images_interact(),
        layers_above=False,  # A layer tells its rule nothing about the layers above.
    )


@dataclass(frozen=True)
class _Scenario:
    """Everything that the rule is shown in one step."""

    #: views × images × inputs
    patches: Tensor
    #: units × inputs
    weight: Tensor
    labels: Tensor
    #: views × images × units. Only the clamped units' responses are used.
    responses: Tensor
    #: For each unit, whether its response is taken from `responses`, whatever its weights and inputs are.
    is_clamped: Tensor


#: A function that yields variations of the baseline scenario, given the unit and the input of the watched weight.
_Variations = Callable[[int, int], Iterator[_Scenario]]


def _make_orthogonal(changes: Tensor, rows: Tensor) -> Tensor:
    """Return the part of each change that is orthogonal to all the rows."""
    rows = rows.double()
    changes = changes.double()
    return (changes - changes @ torch.linalg.pinv(rows) @ rows).float()


def _all_units_but(unit: int) -> Tensor:
    return torch.arange(_NUM_UNITS) != unit


class _RuleExperiment:
    """A rule in one dense layer, with a baseline scenario in which every unit is clamped to its own response.

    The `vary_` methods are `_Variations`. Each leaves the watched weight, its input and its unit's response alone.
    """

    def __init__(self, rule: Rule, name: str) -> None:
        generator = make_generator(0, "locality")
        self._randn = partial(torch.randn, generator=generator)
        self._num_inputs = max(rule.views * _NUM_IMAGES, _NUM_UNITS) + _NUM_SPARE_INPUTS
        self._runner = RuleRunner(rule, name, 1)
        self._runner.init_state({None: WeightShape((_NUM_UNITS, self._num_inputs), _NUM_CLASSES)}, generator)

        patches = self._randn(rule.views, _NUM_IMAGES, self._num_inputs)
        weight = self._randn(_NUM_UNITS, self._num_inputs) / self._num_inputs**0.5
        self._unclamped = _Scenario(
            patches=patches,
            weight=weight,
            labels=torch.arange(_NUM_IMAGES) % _NUM_CLASSES,
            responses=patches @ weight.T,
            is_clamped=torch.zeros(_NUM_UNITS, dtype=torch.bool),
        )
        for step_number in range(_NUM_WARMUP_STEPS):
            self._take_step(self._unclamped, step_number)
        self._warm_state = {key: tensor.clone() for key, tensor in self._runner.get_state().items()}

        responses = torch.stack([self._runner.respond(PatchMatrix(rows), weight) for rows in patches])
        all_units = torch.ones(_NUM_UNITS, dtype=torch.bool)
        self._baseline = replace(self._unclamped, responses=responses, is_clamped=all_units)

    def update_changes_under(self, variations: _Variations) -> bool:
        """Return whether any of the variations changes the update of a watched weight."""
        baseline_updates = self._compute_updates(self._baseline)
        threshold = _TOLERANCE * baseline_updates.abs().max()
        watched_units = baseline_updates[0].norm(dim=1).topk(_NUM_WATCHED_UNITS).indices.tolist()
        for unit, input_index in product(watched_units, range(_NUM_WATCHED_INPUTS)):
            for scenario in variations(unit, input_index):
                differences = self._compute_updates(scenario) - baseline_updates
                if differences[:, unit, input_index].abs().max() > threshold:
                    return True
        return False

    def images_interact(self) -> bool:
        """Return whether the update is something other than a sum of one term per image.

        In such a sum, replacing the second half of the batch has the same effect whatever the first half is.
        """
        half = _NUM_IMAGES // 2
        old = self._unclamped.patches
        new = self._randn(old.shape)

        def compute_update(first_half: Tensor, second_half: Tensor) -> Tensor:
            patches = torch.cat([first_half[:, :half], second_half[:, half:]], 1)
            return self._compute_updates(replace(self._unclamped, patches=patches), num_steps=1)

        update = compute_update(old, old)
        effect_beside_old = update - compute_update(old, new)
        effect_beside_new = compute_update(new, old) - compute_update(new, new)
        return bool((effect_beside_old - effect_beside_new).abs().max() > _TOLERANCE * update.abs().max())

    def vary_labels(self, unit: int, input_index: int) -> Iterator[_Scenario]:
        """Rename the classes, and then draw new labels, which changes which images share a class."""
        yield replace(self._baseline, labels=(self._baseline.labels + 1) % _NUM_CLASSES)
        yield replace(self._baseline, labels=self._randn(_NUM_IMAGES, _NUM_CLASSES).argmax(1))

    def vary_other_responses(self, unit: int, input_index: int) -> Iterator[_Scenario]:
        """Clamp the other units to different responses."""
        responses = self._baseline.responses
        for change in self._perturbations(responses):
            yield replace(self._baseline, responses=responses + change * _all_units_but(unit))

    def vary_other_units_weights(self, unit: int, input_index: int, keep_responses: bool = True) -> Iterator[_Scenario]:
        """Change the other units' weights. Their responses change too, unless `keep_responses` is set."""
        is_other_unit = _all_units_but(unit)
        is_clamped = self._baseline.is_clamped if keep_responses else ~is_other_unit
        for change in self._perturbations(self._baseline.weight):
            if keep_responses:
                change = _make_orthogonal(change, self._baseline.patches.flatten(0, 1))
            weight = self._baseline.weight + change * is_other_unit[:, None]
            yield replace(self._baseline, weight=weight, is_clamped=is_clamped)

    def vary_rest_of_kernel(self, unit: int, input_index: int) -> Iterator[_Scenario]:
        """Change the unit's weights from the other inputs, without changing its responses."""
        protected = torch.cat([self._baseline.patches.flatten(0, 1), self._input_axis(input_index)])
        for change in self._perturbations(self._baseline.weight[unit]):
            weight = self._baseline.weight.clone()
            weight[unit] += _make_orthogonal(change, protected)
            yield replace(self._baseline, weight=weight)

    def vary_other_inputs(self, unit: int, input_index: int, keep_responses: bool = True) -> Iterator[_Scenario]:
        """Change the other inputs. The other units' responses change too, unless `keep_responses` is set."""
        is_clamped = self._baseline.is_clamped if keep_responses else ~_all_units_but(unit)
        protected = torch.cat([self._baseline.weight[is_clamped], self._input_axis(input_index)])
        for change in self._perturbations(self._baseline.patches):
            patches = self._baseline.patches + _make_orthogonal(change, protected)
            yield replace(self._baseline, patches=patches, is_clamped=is_clamped)

    def _input_axis(self, input_index: int) -> Tensor:
        """Return a one-hot row. A change that is orthogonal to it is 0 at this input."""
        return torch.eye(self._num_inputs)[[input_index]]

    def _perturbations(self, values: Tensor) -> Iterator[Tensor]:
        """Yield changes to add to the values: noise of several sizes, and then the change that removes them.

        Noise alone always lengthens a vector, so it would miss a rule that acts only on short ones.
        """
        for scale in _NOISE_SCALES:
            yield scale * values.std() * self._randn(values.shape)
        yield -values

    def _compute_updates(self, scenario: _Scenario, num_steps: int = 2) -> Tensor:
        """Return G for successive steps from the warmed-up state, as steps × units × inputs.

        The second step reveals any dependency that passes through the rule's state.
        """
        self._runner.set_state(self._warm_state)
        return torch.stack([self._take_step(scenario, _NUM_WARMUP_STEPS + step) for step in range(num_steps)])

    def _take_step(self, scenario: _Scenario, step_number: int) -> Tensor:
        """Show the scenario to the rule, and return its G. The rule's state advances, but the weights do not."""

        def respond(view_index: int, weight: Tensor, state: State) -> Tensor:
            response = self._runner.respond(PatchMatrix(scenario.patches[view_index]), weight, state=state)
            # A clamped response keeps the true response's gradient, for rules that are given as a loss.
            clamped_response = scenario.responses[view_index] + (response - response.detach())
            return torch.where(scenario.is_clamped, clamped_response, response)

        step = StepInfo(step_number, labels=scenario.labels)
        views = []
        for view_index, patches in enumerate(scenario.patches):
            response = respond(view_index, scenario.weight, {})
            view = self._runner.make_view(
                PatchMatrix(patches.clone()),
                response=response.clone,
                output=response.relu,
                equations=LayerEquations(partial(respond, view_index), torch.relu),
                step=step,
                rate=0,
                images=_NUM_IMAGES,
                device=CPU,
            )
            views.append(view)
        with seed_global_generators(step_number, device=CPU):
            return self._runner.compute_update(views, scenario.weight)
