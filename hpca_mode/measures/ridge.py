"""Ridge regression on one-hot labels: W minimises Σ w[i] ‖x[i] W + b − y[i]‖² + λ‖W‖², where the weights w sum to 1.

The features are standardised, so their scale cannot matter, and only labelled images choose λ.
"""

from collections.abc import Iterator
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from hpca_mode.config.evaluations import Point
from hpca_mode.config.settings import Readout
from hpca_mode.data.inputs import stratified_order
from hpca_mode.kernels.products import product
from hpca_mode.kernels.rows import Rows
from hpca_mode.measures.problem import Classifier, Problem
from hpca_mode.measures.readouts import Readouts
from hpca_mode.support import console
from hpca_mode.support.precision import arithmetic
from hpca_mode.support.seeding import stream

PENALTIES = torch.logspace(-3, 3, 13, dtype=torch.float64)
#: Up to this many labelled images, the solution and its leave-one-out errors are exact.
EXACT = 1024
#: Past that, the iteration ends once it is certain to be within this share of the largest possible fall in the loss.
TOLERANCE = 1e-4
#: Or once it has this many directions, which bounds its memory.
MOST_DIRECTIONS = 8192
#: Directions a step, at least. A pass over the features costs no less with fewer.
_LEAST_BLOCK = 16
#: Feature values that stay in a processor's cache between two products, and that keep a GPU busy.
_CPU_VALUES, _GPU_VALUES = 2**21, 2**25


class Fit(NamedTuple):
    predictions: Tensor
    penalty: float


class _Regression:
    """Some labelled images, with features X and labels Y that are centred on their weighted means."""

    def __init__(self, problem: Problem, items: Tensor, balanced: bool) -> None:
        self.problem, self.items, labels = problem, items, problem.labels[items]
        self.weights = _weights(labels, balanced)
        self.targets = one_hot(labels, problem.classes).float()
        self.offset = self.weights @ self.targets
        self.targets -= self.offset
        values = _CPU_VALUES if items.is_cpu else _GPU_VALUES
        self.chunk = max(64, values // problem.width)
        self.centre = torch.zeros(problem.width, device=items.device)
        for rows, weights, _ in self.parts():
            self.centre += product(weights.unsqueeze(0), rows)[0]

    def parts(self) -> Iterator[tuple[Tensor | Rows, Tensor, Tensor]]:
        """The standardised rows, not yet centred, with their weights and targets."""
        split = (values.split(self.chunk) for values in (self.items, self.weights, self.targets))
        for items, weights, targets in zip(*split, strict=True):
            yield self.problem.unwritten(items).for_products(_LEAST_BLOCK), weights, targets

    def correlations(self) -> Tensor:
        """Yᵀ w X, a row for each class. Y's weighted sum is 0, so X needs no centring."""
        total = self.centre.new_zeros(self.problem.classes, self.problem.width)
        for rows, weights, targets in self.parts():
            total += product(targets.T * weights, rows)
        return total

    def times_covariance(self, directions: Tensor) -> Tensor:
        """V Xᵀ w X, in one pass over the features. The responses' weighted sum is 0 too."""
        total, shift = torch.zeros_like(directions), directions @ self.centre
        directions = directions.contiguous()
        for rows, weights, _ in self.parts():
            total += product(product(rows, directions.T).sub_(shift).T * weights, rows)
        return total

    def scores(self, rows: Tensor | Rows, solution: Tensor) -> Tensor:
        return product(rows, solution.T) - solution @ self.centre


def _weights(labels: Tensor, balanced: bool) -> Tensor:
    """They sum to 1. If `balanced`, every class has the same share of that."""
    weights = 1 / labels.cpu().bincount()[labels.cpu()] if balanced else torch.ones(len(labels))
    return (weights / weights.sum()).to(labels.device)


def _by_size(subjects: Tensor) -> list[Tensor]:
    """For each size that a subject has, a table with a row of images for each such subject."""
    order = subjects.argsort(stable=True)
    sizes = subjects.bincount()[subjects[order]]
    return [order[sizes == size].view(-1, size) for size in sizes.unique().tolist()]


def _exactly(regression: _Regression) -> tuple[Tensor, float]:
    """Through the images' Gram matrix. The penalty is the one with the least error on images or subjects left out."""
    root = regression.weights.sqrt().unsqueeze(1)
    rows = regression.problem.take(regression.items).sub_(regression.centre).mul_(root)
    values, vectors = torch.linalg.eigh(product(rows, rows.T).cpu().double())
    targets, root = (regression.targets * root).cpu().double(), root.cpu().double()
    # The intercept fits the direction √w exactly, whatever the penalty.
    vectors -= root * (root.T @ vectors)
    projected, subjects = vectors.T @ targets, regression.problem.subjects
    left_out = _by_size(torch.arange(len(rows)) if subjects is None else subjects)

    def unexplained(penalty: float) -> Tensor:
        """The eigenvalues of I − H, where H is the hat matrix."""
        return (penalty / (values.clamp_min(0) + penalty)).unsqueeze(1)

    def error(penalty: float) -> float:
        """Leaving out some rows divides their residuals (I − H) Y by their own block of I − H."""
        shares = unexplained(penalty)
        residuals = vectors @ (shares * projected)
        blocks = ((vectors[rows] * shares.T @ vectors[rows].mT, residuals[rows]) for rows in left_out)
        return sum(float(torch.linalg.solve(*block).square().sum()) for block in blocks)

    # With one image a class there is nothing to validate on.
    penalty = min(PENALTIES.tolist(), key=error) if regression.problem.can_validate else 1.0
    shares = (vectors @ (unexplained(penalty) * projected) / penalty).float().to(rows.device)
    return product(shares.T, rows), penalty


class _Krylov:
    """Block Lanczos from XᵀwY. One space serves every penalty, and no Gram matrix is ever formed."""

    def __init__(self, regression: _Regression) -> None:
        self.regression, self.right = regression, regression.correlations()
        width, device = regression.problem.width, self.right.device
        self.limit = min(width, max(MOST_DIRECTIONS, 4 * len(self.right)))
        self.basis = self.right.new_zeros(0, width)
        #: The covariance within the basis, and the part of the last step's products that lies outside it.
        self.covariance = torch.zeros(0, 0, dtype=torch.float64)
        more = torch.randn(max(0, _LEAST_BLOCK - len(self.right)), width, generator=stream(0, "ridge"))
        self.outside = torch.cat([self.right, more.to(device)])
        self.grow()

    def _orthogonal(self, directions: Tensor) -> Tensor:
        return directions - product(product(directions, self.basis.T), self.basis)

    def _step(self) -> None:
        block = self.outside[: self.limit - len(self.basis)]
        # Noise at the size of rounding errors gives a block that has lost its rank new directions.
        noise = torch.randn(block.shape, generator=stream(0, "ridge", len(self.basis))).to(block.device)
        block = block + noise * (1e-7 * block.square().mean().sqrt() + 1e-12)
        for _ in range(2):
            block = torch.linalg.qr(self._orthogonal(block).T.cpu()).Q.T.to(block.device)
        known, self.basis = len(self.basis), torch.cat([self.basis, block])
        products = self.regression.times_covariance(block)
        self.outside = self._orthogonal(products)
        # Only the lower triangle is filled, which is what `eigh` reads.
        self.covariance = torch.nn.functional.pad(self.covariance, (0, len(block), 0, len(block)))
        self.covariance[known:] = product(products, self.basis.T).cpu().double()

    def grow(self) -> None:
        """By a fifth, or one step, and solve for every penalty within the larger space."""
        wanted = min(self.limit, max(1, 1.2 * len(self.basis)))
        while len(self.basis) < wanted:
            self._step()
        values, vectors = torch.linalg.eigh(self.covariance)
        right = product(self.right, self.basis.T).cpu().double()
        #: Penalties × classes × directions.
        self.solutions = (right @ vectors / (values.clamp_min(0) + PENALTIES.view(-1, 1, 1))) @ vectors.T
        self.fall = (self.solutions * right).sum((1, 2))

    def converged(self, choice: int) -> bool:
        """With the residual r, the loss can fall by at most ‖r‖²/λ more."""
        last = self.solutions[choice, :, -len(self.outside) :].float().to(self.outside.device)
        remaining = float((last @ self.outside).square().sum()) / float(PENALTIES[choice])
        return len(self.basis) == self.limit or remaining <= TOLERANCE * float(self.fall[choice])

    def solution(self, choice: int) -> Tensor:
        return product(self.solutions[choice].float().to(self.basis.device), self.basis)


def _held_out(problem: Problem) -> Tensor:
    """Of the distinct images: a fifth of each class, or of the subjects that begin with it."""
    labels, subjects = problem.labels[problem.distinct].cpu(), problem.subjects
    if subjects is not None:
        labels = labels[np.unique(subjects.numpy(), return_index=True)[1]]
    order, held = stratified_order(labels, stream(problem.seed, "ridge")), torch.zeros(len(labels), dtype=torch.bool)
    for label in labels.unique():
        members = order[labels[order] == label]
        held[members[: min(len(members) - 1, max(1, len(members) // 5))]] = True
    return held if subjects is None else held[subjects]


def _validated_choice(problem: Problem, balanced: bool) -> int:
    """Of the penalties, the one with the least squared error on images that are held out."""
    items, held = problem.distinct, _held_out(problem)
    fitted, checked = (_Regression(problem, items[rows.to(items.device)], balanced) for rows in (~held, held))
    krylov, responses = _Krylov(fitted), torch.zeros(len(checked.items), 0)
    targets = (checked.targets + checked.offset - fitted.offset).cpu()
    while True:
        added = krylov.basis[responses.shape[1] :]
        responses = torch.cat(
            [responses, torch.cat([fitted.scores(rows, added).cpu() for rows, *_ in checked.parts()])], 1
        )
        errors = [
            float(checked.weights.cpu() @ (responses @ solution.float().T - targets).square().sum(1))
            for solution in krylov.solutions
        ]
        if krylov.converged(choice := errors.index(min(errors))):
            return choice
        krylov.grow()


def _iteratively(regression: _Regression, balanced: bool) -> tuple[Tensor, float]:
    problem = regression.problem
    choice = _validated_choice(problem, balanced) if problem.can_validate else len(PENALTIES) // 2
    krylov = _Krylov(regression)
    while not krylov.converged(choice):
        krylov.grow()
    return krylov.solution(choice), float(PENALTIES[choice])


def _classifier(problem: Problem, balanced: bool) -> Classifier:
    """If `balanced`, every class weighs the same, however few images it has."""
    regression = _Regression(problem, problem.distinct, balanced)
    solution, penalty = _exactly(regression) if len(problem.distinct) <= EXACT else _iteratively(regression, balanced)
    return Classifier(lambda rows: regression.scores(problem.standard(rows), solution) + regression.offset, penalty)


def ridge(problem: Problem, balanced: bool = False) -> Fit:
    classifier = _classifier(problem, balanced)
    assert classifier.penalty is not None
    return Fit(problem.predict(classifier), classifier.penalty)


def fit(features: Readouts, point: Point, readout: Readout) -> Classifier:
    return _classifier(features.problem(point), balanced=False)


def for_verdict(features: Readouts, labels_per_class: int | None) -> Fit:
    """On the condition's usual features, with every class weighing the same."""
    with arithmetic("float32", features.encoder.device), console.task("Ridge", None):
        return ridge(features.problem(Point(evaluation="verdict", labels_per_class=labels_per_class)), balanced=True)
