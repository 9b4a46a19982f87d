"""Three classifiers on standardised features, so that the features' scale cannot matter."""

from dataclasses import dataclass
from functools import cached_property

import torch
from torch import Tensor
from torch.nn.functional import normalize, one_hot

from hpca_mode.evaluate.features import Store
from hpca_mode.learn.inputs import stratified_order
from hpca_mode.learn.preprocessing import moments
from hpca_mode.spec.settings import Readout
from hpca_mode.support.seeding import stream

#: Ridge penalties are 10^(step/2) times the number of images, for whole steps up to this far from 0.
_PENALTY_STEPS = 6
#: A neighbour's vote is exp(cosine / this).
_VOTE_TEMPERATURE = 0.07
#: Random directions that the perturbation readout tries for each batch.
_PROBES = 32
#: Images whose features are read at once.
_BLOCK = 1024


@dataclass
class Problem:
    """Stored features of labelled images, and of the images to classify. Only the first are ever standardised on."""

    train: Store
    labels: Tensor
    scored: Store
    scored_count: int
    classes: int
    seed: int

    @cached_property
    def items(self) -> Tensor:
        return torch.arange(len(self.labels), device=self.labels.device)

    @cached_property
    def _scaling(self) -> tuple[Tensor, Tensor]:
        mean, squares, count = moments(map(self.train.take, self.items.split(64)))
        variance = squares / count
        # The floor keeps a feature that is all but constant from being blown up into noise.
        gain = (variance + 1e-4 * variance.mean() + 1e-60).rsqrt() * (variance > 0)
        return mean.float().to(self.labels.device), gain.float().to(self.labels.device)

    def standard(self, rows: Tensor) -> Tensor:
        return rows.sub_(self._scaling[0]).mul_(self._scaling[1])

    def rows(self, items: Tensor) -> list[Tensor]:
        return list(items.split(_BLOCK))

    def take(self, items: Tensor) -> Tensor:
        return self.standard(self.train.take(items))

    @property
    def width(self) -> int:
        return len(self._scaling[0])

    @cached_property
    def targets(self) -> tuple[Tensor, Tensor]:
        """Centred one-hot labels, and their mean."""
        targets = one_hot(self.labels, self.classes).float()
        return targets - targets.mean(0), targets.mean(0)

    def scored_blocks(self) -> list[Tensor]:
        return self.rows(torch.arange(self.scored_count, device=self.labels.device))

    def predict(self, weight: Tensor) -> Tensor:
        scores = (self.standard(self.scored.take(items)) @ weight + self.targets[1] for items in self.scored_blocks())
        return torch.cat([one.argmax(1) for one in scores])


def _solve(gram: Tensor, right: Tensor, penalty: float) -> Tensor:
    factor = gram.clone(memory_format=torch.contiguous_format).mT  # Column by column, so that it is factored in place.
    factor.diagonal().add_(penalty)
    _, failed = torch.linalg.cholesky_ex(factor, out=(factor, gram.new_empty((), dtype=torch.int32)))
    half = torch.linalg.solve_triangular(factor, right, upper=False)
    solution = torch.linalg.solve_triangular(factor.mT, half, upper=True)
    return solution * torch.nan if failed else solution


class _Ridge:
    """Works with XᵀX or XXᵀ, whichever is smaller. The first `held` images of `order` validate the penalty."""

    def __init__(self, problem: Problem, order: Tensor, held: int) -> None:
        self.problem, self.order, self.held = problem, order, held
        self.dual, self.targets = len(order) < problem.width, problem.targets[0][order]
        side = min(len(order), problem.width)
        self.gram, self.right = self.targets.new_zeros(side, side), self.targets.new_zeros(side, problem.classes)
        if not self.dual:
            self._add(order[held:])
            return
        parts = problem.rows(order)
        for row, (items, band) in enumerate(zip(parts, self.gram.split(_BLOCK), strict=True)):
            rows = problem.take(items)
            for column, others in enumerate(parts[: row + 1]):
                products = rows @ (rows if column == row else problem.take(others)).T
                band.split(_BLOCK, 1)[column].copy_(products)
                self.gram.split(_BLOCK)[column].split(_BLOCK, 1)[row].copy_(products.T)

    def _add(self, items: Tensor) -> None:
        for part in self.problem.rows(items):
            rows = self.problem.take(part)
            self.gram.addmm_(rows.T, rows)
            self.right.addmm_(rows.T, self.problem.targets[0][part])

    def validation_error(self, penalty: float) -> float:
        held, penalty = self.held, penalty * (len(self.order) - self.held)
        if self.dual:
            guesses = self.gram[:held, held:] @ _solve(self.gram[held:, held:], self.targets[held:], penalty)
        else:
            weight = _solve(self.gram, self.right, penalty)
            guesses = torch.cat([self.problem.take(part) @ weight for part in self.problem.rows(self.order[:held])])
        return float((guesses - self.targets[:held]).square().mean().nan_to_num(torch.inf))

    def weight(self, penalty: float) -> Tensor:
        """From all the images, the validating ones too."""
        penalty *= len(self.order)
        if not self.dual:
            self._add(self.order[: self.held])
            return _solve(self.gram, self.right, penalty)
        shares = _solve(self.gram, self.targets, penalty).split(_BLOCK)
        parts = zip(self.problem.rows(self.order), shares, strict=True)
        return sum((self.problem.take(items).T @ share for items, share in parts), self.targets.new_zeros(()))


def ridge(problem: Problem) -> tuple[Tensor, float]:
    """The predictions, and the penalty: the one with the least squared error on a fifth of the labelled images."""
    order = stratified_order(problem.labels.cpu(), stream(problem.seed, "ridge")).to(problem.labels.device)
    # With one image a class there is nothing to validate on, and the penalty stays at 1.
    held = max(problem.classes, len(order) // 5) if len(order) >= 2 * problem.classes else 0
    solver, step = _Ridge(problem, order, held), 0
    if held:
        least = solver.validation_error(1)
        for way in (1, -1):
            while abs(step) < _PENALTY_STEPS and (error := solver.validation_error(10 ** ((step + way) / 2))) < least:
                step, least = step + way, error
            if step:
                break
    return problem.predict(solver.weight(10 ** (step / 2))), 10 ** (step / 2)


def nearest(problem: Problem, neighbours: int) -> Tensor:
    """A weighted vote of the labelled images with the largest cosines."""
    predictions = []
    for items in problem.scored_blocks():
        rows = normalize(problem.standard(problem.scored.take(items)))
        cosines, labels = rows[:, :0], problem.labels[:0].expand(len(rows), 0)
        for part in problem.rows(problem.items):
            cosines = torch.cat([cosines, rows @ normalize(problem.take(part)).T], 1)
            cosines, kept = cosines.topk(min(neighbours, cosines.shape[1]))
            labels = torch.cat([labels, problem.labels[part].expand(len(rows), -1)], 1).gather(1, kept)
        votes = one_hot(labels, problem.classes) * (cosines / _VOTE_TEMPERATURE).exp().unsqueeze(2)
        predictions.append(votes.sum(1).argmax(1))
    return torch.cat(predictions)


def perturbation(problem: Problem, settings: Readout) -> Tensor:
    """A linear readout that learns without a gradient, by trying small changes ±ξ of its weights.

    Each class's unit compares its own squared error under the two, and moves by −η (E₊ − E₋) ξ / 2.
    """
    device, unit = problem.labels.device, problem.width**-0.5  # Rows of about unit length make η = 1 stable.
    weight, drawn = (
        torch.zeros(problem.width, problem.classes, device=device),
        stream(problem.seed, "probes", device=device),
    )
    for epoch in range(settings.epochs):
        order = torch.randperm(len(problem.labels), generator=stream(problem.seed, "order", "probes", epoch))
        for items in order.to(device).split(settings.batch_size):
            rows, tries = (
                problem.take(items).mul_(unit),
                torch.randn(problem.width, _PROBES, generator=drawn, device=device),
            )
            misses, shifts = (rows @ weight - problem.targets[0][items]).unsqueeze(1), (rows @ tries).unsqueeze(2)
            more, less = ((misses + sign * shifts).square().mean(0) / 2 for sign in (1, -1))
            weight.addmm_(tries, more - less, alpha=-(1 - epoch / settings.epochs) / (2 * _PROBES))
    return problem.predict(weight * unit)
