"""`HebbianLayer`, the learning step that `HebbianConv2d` and `HebbianLinear` share.

In this file's shapes, G is the number of groups, O the number of units in a group, D the number of inputs of a unit,
and N the number of patches in a batch. A bias counts as the weight of one more input, which is always 1.
"""

import math
from contextlib import AbstractContextManager, nullcontext
from functools import cache
from typing import NamedTuple

import torch
from torch import Tensor, nn
from torch.utils.module_tracker import ModuleTracker

from hpca_mode.errors import DivergenceError, HpcaError
from hpca_mode.fastpaths import compiled
from hpca_mode.layers.initialization import draw_initial_weight
from hpca_mode.layers.interface import StepInfo
from hpca_mode.layers.patches import PatchesWithBiasInput, PatchMatrix
from hpca_mode.layers.rule_runner import RuleRunner
from hpca_mode.nn.arguments import check_step
from hpca_mode.nn.distributed import Processes
from hpca_mode.rules.base import Rule, overrides
from hpca_mode.rules.step import take_step
from hpca_mode.rules.view import State, View, WeightShape
from hpca_mode.support.seeding import make_generator


class _RuleCall(NamedTuple):
    """One call of the rule, and the groups that it serves."""

    #: The key of the call's state in the `RuleRunner`.
    group: int | None
    #: Selects the call's part from a tensor whose first dimension is the groups.
    part: int | slice


#: All that the response depends on: the weights (G×O×D) and the rule's state. It is a plain tuple, so that the
#: checkpoint of a learner that has such a layer can hold it.
_Snapshot = tuple[Tensor, State]


class _Pass(NamedTuple):
    """What one view of a batch gives to each of the rule's calls."""

    patches: list[PatchMatrix]
    #: The responses, N×O or G×N×O.
    responses: list[Tensor]
    samples: int
    #: The height and width of the map that one sample's patches form.
    map_size: tuple[int, int]


class HebbianLayer(nn.Module):
    """A base class that makes one of torch's layers learn by a local rule. It goes before that layer in the bases.

    A subclass calls `_set_rule` before the `__init__` of torch's layer, and implements the last five methods.
    """

    weight: Tensor
    bias: Tensor | None
    threshold: Tensor
    steps: Tensor
    _rule_runner: RuleRunner

    def _set_rule(self, rule: Rule, name: str, *, rate: float, step: str, classes: int, groups: int) -> None:
        """Set the attributes that `reset_parameters` needs, which the `__init__` of torch's layer calls."""
        check_step(step, rate)
        layer_name = type(self).__name__
        if rule.supervised and classes < 2:
            raise HpcaError(f"the rule {name} is supervised, so pass the number of `classes` to {layer_name}")
        self.rate = rate
        self.learning = True
        self.synchronized = True
        self.process_group: torch.distributed.ProcessGroup | None = None
        self._rule_name = name
        self._step_method = step
        self._classes = classes
        self._group_count = groups
        self._rule_calls = _plan_rule_calls(rule, groups)
        self._before_update: _Snapshot | None = None
        # Setting this through `vars` keeps the runner from becoming a submodule. The layer holds the state in buffers
        # of its own, which follow its dtype, and loads them into the runner for each call.
        vars(self)["_rule_runner"] = RuleRunner(rule, name, layer=layer_name)

    @torch.no_grad()
    def reset_parameters(self) -> None:
        """Draw new initial weights from torch's global generator, and reset the bias, the rule's state and `steps`."""
        weight = self.weight
        distribution = "normal" if self._step_method == "adaptive" else "uniform"
        kernel_shape = (*weight.shape, 1, 1)[:4]
        weight.copy_(draw_initial_weight(kernel_shape, distribution, generator=None).view(weight.shape))
        if self.bias is not None:
            self.bias.zero_()
        self.requires_grad_(False)

        matrix = self._copy_matrix()
        shapes = {}
        for group, part in self._rule_calls:
            places = (self._group_count, 1) if isinstance(part, slice) else None
            shapes[group] = WeightShape(matrix[part].shape, self._classes, places)
        self._rule_runner.init_state(shapes, make_generator(torch.initial_seed(), *weight.shape))
        # The `state_dict` always has a threshold, whether or not the rule uses one.
        state = {"threshold": torch.ones(len(weight))} | dict(self._rule_runner.state_dict())
        for name, value in state.items():
            dtype = weight.dtype if value.is_floating_point() else value.dtype
            self.register_buffer(_buffer_name(name), value.to(weight.device, dtype))
        self._state_names = list(self._rule_runner.state_dict())
        self.register_buffer("steps", torch.zeros((), dtype=torch.long, device=weight.device))
        self._starts_like_other_copies = False

    def forward(self, input: Tensor, labels: Tensor | None = None, second: Tensor | None = None) -> Tensor:
        """Compute the response, and in training mode take one learning step.

        Args:
            input: A batch, or a single sample, in a shape that torch's layer takes.
            labels: The class of each sample. In training mode, a supervised rule needs them.
            second: A second view of the same samples. In training mode, a rule that compares two views needs it.

        Returns:
            The response to `input`, with the weights from before the update.

        Raises:
            HpcaError: If the rule needs `labels` or `second` and does not get it, or if the update would make a weight
                infinite or NaN. The weights then stay as they were.
        """
        learns = self.training and self.learning and self._rule_name != "none" and self.rate > 0
        processes = Processes.find(self.process_group) if learns and self.synchronized else None
        # A process with an empty batch must still take part in the others' step.
        if not (learns and (input.numel() or processes)):
            return self._respond_frozen(input)
        if _get_module_tracker().is_bw and self._before_update:
            # `torch.utils.checkpoint` is repeating the last forward pass during the backward pass.
            return self._respond(input, self._before_update)
        if processes and not self._starts_like_other_copies:
            processes.copy_from_first([*self.parameters(), *self.buffers()])
            self._starts_like_other_copies = True

        # The response uses copies, so that the update does not change tensors that the backward pass will read.
        self._before_update = self._take_snapshot()
        views = self._select_views(input, labels, second)
        response, first_pass = self._respond_and_record(input, self._before_update)
        with torch.no_grad(), _without_autocast(input.device):
            if processes is None:
                self._apply_update(self._compute_update(views, labels, first_pass))
            else:
                self._learn_with(processes, views, labels, first_pass)
        return response

    def extra_repr(self) -> str:
        return f"{super().extra_repr()}, rule={self._rule_name}, rate={self.rate:g}"

    # The weights and the rule's state.

    @property
    def _learning_dtype(self) -> torch.dtype:
        return torch.promote_types(self.weight.dtype, torch.float32)

    def _copy_matrix(self) -> Tensor:
        """Return a copy of the weights as G×O×D, with any bias in the last column."""
        matrix = self._order_inputs(self.weight).clone(memory_format=torch.contiguous_format).flatten(1)
        if self.bias is not None:
            matrix = torch.cat([matrix, self.bias.unsqueeze(1)], dim=1)
        return matrix.view(self._group_count, -1, matrix.shape[1])

    def _write_matrix(self, matrix: Tensor, weight: Tensor, bias: Tensor | None) -> None:
        """Copy a G×O×D matrix into tensors that have the shapes of the layer's weight and bias."""
        rows = matrix.flatten(0, 1)
        if bias is not None:
            bias.copy_(rows[:, -1])
            rows = rows[:, :-1]
        ordered_weight = self._order_inputs(weight)
        ordered_weight.copy_(rows.reshape(ordered_weight.shape))

    def _apply_matrix(self, input: Tensor, matrix: Tensor) -> Tensor:
        """Compute the output of torch's layer with a G×O×D matrix in place of its weights."""
        weight = torch.empty_like(self.weight)
        bias = None if self.bias is None else torch.empty_like(self.bias)
        self._write_matrix(matrix, weight, bias)
        return self._apply_weights(input, weight, bias)

    def _get_state(self) -> State:
        return {name: self.get_buffer(_buffer_name(name)) for name in self._state_names}

    def _take_snapshot(self) -> _Snapshot:
        return self._copy_matrix(), {name: value.clone() for name, value in self._get_state().items()}

    def _load_runner_state(self, state: State) -> None:
        if not state:
            return
        dtype = self._learning_dtype
        cast_state = {name: value.to(dtype) if value.is_floating_point() else value for name, value in state.items()}
        self._rule_runner.set_state(cast_state)

    def _join(self, results: list[Tensor]) -> Tensor:
        """Join the matrices that the rule's calls gave, along a first dimension of groups."""
        if len(results) > 1:
            return torch.stack(results)
        return results[0] if self._group_count > 1 else results[0].unsqueeze(0)

    # The response.

    def _respond_frozen(self, input: Tensor) -> Tensor:
        if self._rule_runner.is_linear and not self._rule_runner.has_own_kernels:
            return self._apply_weights(input, self.weight, self.bias)
        return self._respond(input, (self._copy_matrix(), self._get_state()))

    def _respond(self, input: Tensor, snapshot: _Snapshot) -> Tensor:
        """Return the layer's output, through which gradients can flow to the input."""
        runner = self._rule_runner
        matrix, state = snapshot
        if (runner.is_linear and not runner.has_own_kernels) or input.numel() == 0:
            return self._apply_matrix(input, matrix)
        if not runner.is_linear:
            return self._pass_to_output(self._compute_pass(input, snapshot), input)
        self._load_runner_state(state)
        matrix = matrix.to(self._learning_dtype)
        kernels = [runner.compute_kernels(matrix[part], group) for group, part in self._rule_calls]
        return self._apply_matrix(input, self._join(kernels))

    def _respond_and_record(self, input: Tensor, snapshot: _Snapshot) -> tuple[Tensor, _Pass | None]:
        """Return the layer's output, and what the rule needs of this view. That is None for an empty batch."""
        if input.numel() == 0:
            return self._respond(input, snapshot), None
        # An input that does not fit goes to torch's layer, whose error says why.
        sample_dims = self.weight.ndim - 1
        fits = input.ndim >= sample_dims and input.shape[-sample_dims] == self.weight.shape[1]
        is_simple = fits and self._group_count == 1 and not input.requires_grad
        if is_simple and compiled.can_bypass_torch(input, self.weight):
            # The fast paths then compute the response, and the update reuses what they made of the patches.
            forward_pass = self._compute_pass(input, snapshot)
            return self._pass_to_output(forward_pass, input), forward_pass
        output = self._respond(input, snapshot)
        batch = self._as_batch(input.detach())
        patches, map_size = self._split_patches(batch)
        rows = self._split_groups(self._output_to_rows(output.detach()).to(self._learning_dtype))
        return output, _Pass(patches, [rows[part] for _, part in self._rule_calls], len(batch), map_size)

    def _compute_pass(self, input: Tensor, snapshot: _Snapshot) -> _Pass:
        """Extract the input's patches, and compute the rule's responses to them."""
        matrix, state = snapshot
        self._load_runner_state(state)
        matrix = matrix.to(self._learning_dtype)
        batch = self._as_batch(input)
        patches, map_size = self._split_patches(batch)
        responses = []
        for (group, part), source in zip(self._rule_calls, patches, strict=True):
            responses.append(self._rule_runner.respond(source, matrix[part], group))
        return _Pass(patches, responses, len(batch), map_size)

    def _pass_to_output(self, forward_pass: _Pass, input: Tensor) -> Tensor:
        rows = forward_pass.responses[0]
        if self._group_count > 1:
            rows = self._join(forward_pass.responses).transpose(0, 1).flatten(1)
        return self._rows_to_output(rows, input, forward_pass.map_size).to(input.dtype)

    def _split_patches(self, batch: Tensor) -> tuple[list[PatchMatrix], tuple[int, int]]:
        """Return the patches for each of the rule's calls, and the size of the map that one sample's patches form."""
        all_patches, map_size = self._extract_patches(batch.to(self._learning_dtype))
        patches = [all_patches]
        if self._group_count > 1:
            matrices = self._split_groups(all_patches.matrix)
            patches = [PatchMatrix(matrices[part]) for _, part in self._rule_calls]
        if self.bias is not None:
            patches = [PatchesWithBiasInput(source) for source in patches]
        return patches, map_size

    def _split_groups(self, rows: Tensor) -> Tensor:
        """Divide the columns of a matrix among the groups, which become the first dimension."""
        return rows.unflatten(1, (self._group_count, -1)).transpose(0, 1)

    # Learning.

    def _select_views(self, first: Tensor, labels: Tensor | None, second: Tensor | None) -> list[Tensor]:
        """Return the views that the rule takes. Raise HpcaError if the call lacks an argument that the rule needs."""
        rule = self._rule_runner.rule
        if rule.views > 2:
            raise HpcaError(f"the rule {self._rule_name} compares {rule.views} views, and this layer takes at most two")
        if rule.supervised and labels is None:
            raise HpcaError(f"in training mode, the rule {self._rule_name} needs the argument `labels` in each call")
        if rule.views == 1:
            return [first]
        if second is None:
            raise HpcaError(f"in training mode, the rule {self._rule_name} needs the argument `second` in each call")
        return [first, second]

    def _compute_update(self, inputs: list[Tensor], labels: Tensor | None, first_pass: _Pass | None) -> Tensor:
        """Return the rule's update (G×O×D) for the views of a batch, and leave its new state in the runner."""
        snapshot = self._before_update
        assert snapshot is not None
        passes = [first_pass or self._compute_pass(inputs[0], snapshot)]
        passes += [self._compute_pass(input, snapshot) for input in inputs[1:]]
        step = StepInfo(number=int(self.steps), labels=labels)

        matrix, state = snapshot
        self._load_runner_state(state)
        matrix = matrix.to(self._learning_dtype)
        updates = []
        for call, (group, part) in enumerate(self._rule_calls):
            views = [self._make_view(forward_pass, call, step) for forward_pass in passes]
            updates.append(self._rule_runner.compute_update(views, matrix[part], group))
        return self._join(updates)

    def _make_view(self, forward_pass: _Pass, call: int, step: StepInfo) -> View:
        """Build the view of a batch for one of the rule's calls. With no activation, the output is the response."""
        runner = self._rule_runner
        group = self._rule_calls[call].group
        patches = forward_pass.patches[call]
        response = forward_pass.responses[call]
        view = runner.make_view(
            patches,
            response=lambda: response,
            output=response.clone,
            equations=runner.make_equations(patches, activate=lambda values: values, group=group),
            step=step,
            rate=self.rate,
            images=forward_pass.samples,
            device=response.device,
            group=group,
        )
        view.height, view.width = forward_pass.map_size
        return view

    def _learn_with(
        self, processes: Processes, inputs: list[Tensor], labels: Tensor | None, first_pass: _Pass | None
    ) -> None:
        """Take the step that one process would take on the batches of all the processes together."""
        rule = self._rule_runner.rule
        # A subclass may have replaced the update that its base class made this promise for.
        reduction = vars(type(rule)).get("batch_reduction")
        if reduction is None:
            joint_batches = [processes.concatenate(self._as_batch(input)) for input in inputs]
            joint_labels = None
            if rule.supervised and labels is not None:
                joint_labels = processes.concatenate(labels.reshape(-1).to(self.weight.device))
            if joint_batches[0].numel():
                update = self._compute_update(joint_batches, joint_labels, first_pass=None)
                # The rule may have drawn from a global generator, which differs between the processes.
                processes.copy_from_first([update, *self._rule_runner.buffers()])
                self._apply_update(update)
            return

        patch_count = first_pass.responses[0].shape[-2] if first_pass else 0
        if patch_count:
            update = self._compute_update(inputs, labels, first_pass)
        else:
            update = torch.zeros_like(self._copy_matrix(), dtype=self._learning_dtype)
        total_count = int(processes.sum(torch.tensor(patch_count, device=update.device)))
        if total_count:
            share = patch_count / total_count if reduction == "mean" else 1
            self._apply_update(processes.sum(share * update))

    def _apply_update(self, update: Tensor) -> None:
        """Take one step on a copy of the weights. Store it, with the rule's new state, only if it is finite."""
        if self._group_count > 1 and self._step_method in ("scaled", "adaptive"):
            # These steps divide by the largest entry. Each group has its own, as a separate layer would.
            update = update / (update.abs().amax((1, 2), keepdim=True) + 1e-30)
        assert self._before_update is not None
        matrix = self._before_update[0].to(self._learning_dtype, copy=True)
        take_step(self._step_method, self.rate, update.flatten(0, 1), matrix.flatten(0, 1))
        # The sum is finite only if all the weights are, and it is much faster to compute than `isfinite`.
        if not math.isfinite(matrix.to(self.weight.dtype).sum(dtype=matrix.dtype)):
            raise DivergenceError(
                f"the weights of {self} would not be finite after step {int(self.steps) + 1}; lower the learning rate"
            )
        self._write_matrix(matrix, self.weight, self.bias)
        for name, buffer in self._get_state().items():
            buffer.copy_(self._rule_runner.get_buffer(name))
        self.steps.add_(1)

    def _order_inputs(self, weight: Tensor) -> Tensor:
        """Return a view of the weights in which each unit's inputs are in the order of `_extract_patches`."""
        return weight

    # What a subclass implements.

    def _apply_weights(self, input: Tensor, weight: Tensor, bias: Tensor | None) -> Tensor:
        """Compute the output of torch's layer with these weights."""
        raise NotImplementedError

    def _as_batch(self, input: Tensor) -> Tensor:
        """Return the input with a first dimension of samples, even if it is a single sample."""
        raise NotImplementedError

    def _extract_patches(self, batch: Tensor) -> tuple[PatchMatrix, tuple[int, int]]:
        """Return a row of inputs for each position of each sample, and the height and width that the positions form."""
        raise NotImplementedError

    def _output_to_rows(self, output: Tensor) -> Tensor:
        """Rearrange the layer's output so that it has a row for each position of each sample."""
        raise NotImplementedError

    def _rows_to_output(self, rows: Tensor, input: Tensor, map_size: tuple[int, int]) -> Tensor:
        """Invert `_output_to_rows`, for the output that belongs to this input."""
        raise NotImplementedError


def _plan_rule_calls(rule: Rule, groups: int) -> list[_RuleCall]:
    if groups == 1:
        return [_RuleCall(group=None, part=0)]
    # One loss for all the groups would be their mean, which would make each group's gradient depend on their number.
    if rule.batched and not overrides(rule, "loss"):
        return [_RuleCall(group=None, part=slice(None))]
    return [_RuleCall(group, part=group) for group in range(groups)]


def _without_autocast(device: torch.device) -> AbstractContextManager[object]:
    if torch.is_autocast_enabled(device.type):
        return torch.autocast(device.type, enabled=False)
    return nullcontext()  # Entering `torch.autocast` takes as long as a small layer's products.


@cache
def _get_module_tracker() -> ModuleTracker:
    """Return the object whose `is_bw` says whether a backward pass is running."""
    return ModuleTracker()


def _buffer_name(state_name: str) -> str:
    return state_name if state_name == "threshold" else f"state_{state_name}"
