"""Ridge regression on one-hot labels: W minimises Σ w[i] ‖x[i] W + b − y[i]‖² + λ‖W‖², where the weights w sum to 1.

The features are standardised, so their scale cannot matter, and only labelled images choose λ.
"""

from collections.abc import Callable, Iterator
from functools import cached_property
from typing import NamedTuple

import numpy as np
import torch
from torch import Tensor
from torch.nn.functional import one_hot

from hpca_mode.data.inputs import stratified_order
from hpca_mode.evaluation.readouts.probe_data import Classifier, ProbeData
from hpca_mode.fastpaths.products import product
from hpca_mode.fastpaths.rows import Rows
from hpca_mode.support.seeding import stream

PENALTIES = torch.logspace(-3, 3, 13, dtype=torch.float64)
#: Up to this many labelled images, the solution and its leave-one-out errors are exact.
EXACT = 1024
#: Past that, the iteration ends once it is certain to be within this share of the largest possible fall in the loss.
TOLERANCE = 1e-4
#: Or once it has this many directions, which bounds its memory.
MOST_DIRECTIONS = 8192
#: With more classes than this, no table of images × classes is ever held.
FEW_CLASSES = 128
#: Many classes are solved for directly if there are at most this many images, or features, per class. Each step of the
#: iteration adds a direction for each class, so it would span the whole space before it converged.
_DIRECT_PER_CLASS = 16
#: Images that are read at once when there are many classes.
_ROWS = 1024
#: A class with fewer images than this, and than a quarter of the largest class, has no say in the penalty.
_FEWEST_IMAGES = 20
#: That holds only while all such classes together have less than this share of the images.
_TINY_SHARE = 0.1
#: Directions a step, at least. A pass over the features costs no less with fewer.
_LEAST_BLOCK = 16
#: Feature values that stay in a processor's cache between two products, and that keep a GPU busy.
_CPU_VALUES, _GPU_VALUES = 2**21, 2**25


class Fit(NamedTuple):
    predictions: Tensor
    penalty: float


class _Regression:
    """Some labelled images, with features X and labels Y that are centred on their weighted means."""

    def __init__(self, problem: ProbeData, items: Tensor, balanced: bool) -> None:
        self.problem = problem
        self.items = items
        self.labels = problem.labels[items]
        self.weights = _weights(self.labels, balanced)
        if problem.classes <= FEW_CLASSES:
            self.offset = self.weights @ one_hot(self.labels, problem.classes).float()
            self.chunk = max(64, (_CPU_VALUES if items.is_cpu else _GPU_VALUES) // problem.width)
        else:
            self.offset = self.labels.cpu().bincount(self.weights.cpu(), problem.classes).to(items.device)
            self.chunk = _ROWS
        self.centre = torch.zeros(problem.width, device=items.device)
        for rows, weights, _ in self.parts():
            self.centre += product(weights.unsqueeze(0), rows)[0]

    def parts(self) -> Iterator[tuple[Tensor | Rows, Tensor, Tensor]]:
        """Yield the standardised rows, not yet centred, with their weights and labels."""
        split = (values.split(self.chunk) for values in (self.items, self.weights, self.labels))
        for items, weights, labels in zip(*split, strict=True):
            yield self.problem.unwritten(items).for_products(_LEAST_BLOCK), weights, labels

    def targets(self, labels: Tensor) -> Tensor:
        return one_hot(labels, self.problem.classes).float() - self.offset

    def weighted_rows(self, part: slice = slice(None)) -> Tensor:
        """Return √w X for some of the images."""
        rows = self.problem.take(self.items[part]).sub_(self.centre)
        return rows.mul_(self.weights[part].sqrt().unsqueeze(1))

    def correlations(self) -> Tensor:
        """Return Yᵀ w X, a row for each class. Y's weighted sum is 0, so X needs no centring."""
        total = self.centre.new_zeros(self.problem.classes, self.problem.width)
        for rows, weights, labels in self.parts():
            total += product(self.targets(labels).T * weights, rows)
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


class _HeldOut(NamedTuple):
    """Images that choose the penalty and have no part in the fit."""

    #: Returns the standardised features of some of the items.
    read: Callable[[Tensor], Tensor | Rows]
    items: Tensor
    labels: Tensor
    weights: Tensor

    def responses(self, regression: _Regression, directions: Tensor) -> Tensor:
        """Project the centred features onto each direction. The result is images × directions, on the CPU."""
        parts = self.items.split(regression.chunk)
        return torch.cat([regression.scores(self.read(part), directions).cpu() for part in parts])

    def error(self, scores: Tensor) -> float:
        """Return the weighted squared error of the scores against the one-hot labels. It overwrites the scores."""
        scores[torch.arange(len(scores)), self.labels.cpu()] -= 1
        return float(self.weights.cpu() @ scores.square_().sum(1))


class _Spectrum(NamedTuple):
    """The solution for any penalty λ, as W = P diag(1 / (values + λ)) Vᵀ B. All but B are on the CPU."""

    #: B, directions × features. None stands for the identity.
    basis: Tensor | None
    #: The eigenvalues, which are never negative, and V, whose columns are the eigenvectors.
    values: Tensor
    vectors: Tensor
    #: P, classes × directions.
    projected: Tensor

    def coefficients(self, penalty: float) -> Tensor:
        """Return the solution in the basis, classes × directions."""
        return product(self.projected / (self.values + penalty).to(self.projected.dtype), self.vectors.T)

    def solution(self, penalty: float, device: torch.device) -> Tensor:
        coefficients = self.coefficients(penalty).float().to(device)
        return coefficients if self.basis is None else product(coefficients, self.basis)

    def best_penalty(self, regression: _Regression, held_out: _HeldOut) -> float:
        """Return the penalty with the least error on the held-out images, from one pass that forms no scores.

        With their responses Z = X Bᵀ V and the gains g = 1 / (values + λ), the scores are Z diag(g) Pᵀ. The error is
        therefore a constant plus gᵀ (ZᵀwZ ∘ PᵀP) g − 2 gᵀ diag(Zᵀ w Y P).
        """
        vectors = self.vectors.float()
        projected = self.projected.float()
        mean_target = regression.offset.cpu() @ projected
        quadratic = torch.zeros_like(vectors)
        linear = torch.zeros_like(self.values)
        parts = (values.split(_ROWS) for values in (held_out.items, held_out.labels.cpu(), held_out.weights.cpu()))
        for items, labels, weights in zip(*parts, strict=True):
            rows = held_out.read(items)
            rows = (rows.written() if isinstance(rows, Rows) else rows) - regression.centre
            if self.basis is not None:
                rows = product(rows, self.basis.T)
            responses = product(rows.cpu(), vectors)
            weighted = responses * weights.unsqueeze(1)
            quadratic += product(weighted.T, responses)
            linear += (weighted * (projected[labels] - mean_target)).sum(0)
        quadratic *= product(projected.T, projected)
        gains = 1 / (self.values + PENALTIES.unsqueeze(1))
        errors = ((gains.float() @ quadratic - 2 * linear) * gains).sum(1)
        return float(PENALTIES[errors.argmin()])


def _eigen(matrix: Tensor) -> tuple[Tensor, Tensor]:
    """Return the eigenvalues of a covariance or Gram matrix, with none below 0, and its eigenvectors in float32."""
    values, vectors = torch.linalg.eigh(matrix)
    return values.clamp_min(0), vectors.float()


class _Direct:
    """The solution from the covariance or the Gram matrix, whichever is smaller.

    The labels enter only through sums over each class, so the cost hardly depends on the number of classes.
    """

    def __init__(self, regression: _Regression) -> None:
        self.regression = regression
        has_fewer_images = len(regression.items) < regression.problem.width
        self.spectrum = self._of_gram_matrix() if has_fewer_images else self._of_covariance()

    def _class_sums(self, rows: Tensor, part: slice, total: Tensor) -> Tensor:
        """Add each of the rows, times its image's √w, to its class's row of the total."""
        root = self.regression.weights[part].sqrt().unsqueeze(1)
        return total.index_add_(0, self.regression.labels[part].cpu(), rows.cpu() * root.cpu())

    def _of_gram_matrix(self) -> _Spectrum:
        regression = self.regression
        rows = regression.weighted_rows()
        values, vectors = _eigen(product(rows, rows.T).cpu().double())
        projected = self._class_sums(vectors, slice(None), torch.zeros(regression.problem.classes, len(rows)))
        projected -= regression.offset.cpu().outer(projected.sum(0))
        return _Spectrum(rows, values, vectors, projected)

    def _of_covariance(self) -> _Spectrum:
        regression = self.regression
        width = regression.problem.width
        covariance = torch.zeros(width, width, dtype=torch.float64)
        correlations = torch.zeros(regression.problem.classes, width)
        for start in range(0, len(regression.items), _ROWS):
            part = slice(start, start + _ROWS)
            rows = regression.weighted_rows(part)
            covariance += product(rows.T, rows).cpu()
            self._class_sums(rows, part, correlations)  # X is centred, so Y needs no centring.
        values, vectors = _eigen(covariance)
        return _Spectrum(None, values, vectors, product(correlations, vectors))

    def solution(self, penalty: float) -> Tensor:
        return self.spectrum.solution(penalty, self.regression.items.device)

    def best_penalty(self, held_out: _HeldOut) -> float:
        return self.spectrum.best_penalty(self.regression, held_out)


class _Exact:
    """The solution and its leave-one-out errors, from the eigendecomposition of the images' Gram matrix."""

    def __init__(self, regression: _Regression) -> None:
        self.regression = regression
        root = regression.weights.sqrt().unsqueeze(1)
        self.rows = regression.weighted_rows()
        self.values, self.vectors = torch.linalg.eigh(product(self.rows, self.rows.T).cpu().double())
        targets = (regression.targets(regression.labels) * root).cpu().double()
        root = root.cpu().double()
        # The intercept fits the direction √w exactly, whatever the penalty.
        self.vectors -= root * (root.T @ self.vectors)
        self.projected = self.vectors.T @ targets

    def _unexplained(self, penalty: float) -> Tensor:
        """Return the eigenvalues of I − H, where H is the hat matrix."""
        return (penalty / (self.values.clamp_min(0) + penalty)).unsqueeze(1)

    def solution(self, penalty: float) -> Tensor:
        coefficients = self.vectors @ (self._unexplained(penalty) * self.projected) / penalty
        return product(coefficients.float().to(self.rows.device).T, self.rows)

    def leave_one_out_penalty(self) -> float:
        """Return the penalty with the least error on each image, or each subject, when it is left out."""
        subjects = self.regression.problem.subjects
        left_out = _by_size(torch.arange(len(self.rows)) if subjects is None else subjects)
        vectors = self.vectors

        def error(penalty: float) -> float:
            # Leaving out some rows divides their residuals (I − H) Y by their own block of I − H.
            shares = self._unexplained(penalty)
            residuals = vectors @ (shares * self.projected)
            blocks = ((vectors[rows] * shares.T @ vectors[rows].mT, residuals[rows]) for rows in left_out)
            return sum(float(torch.linalg.solve(*block).square().sum()) for block in blocks)

        return min(PENALTIES.tolist(), key=error)


def _most_directions(classes: int) -> int:
    return max(MOST_DIRECTIONS, 4 * classes)


class _Krylov:
    """Block Lanczos from XᵀwY. One space serves every penalty, and no Gram matrix is ever formed."""

    def __init__(self, regression: _Regression) -> None:
        self.regression, self.right = regression, regression.correlations()
        width, device = regression.problem.width, self.right.device
        self.limit = min(width, _most_directions(len(self.right)))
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
        """Grow the space by a fifth, or by one step."""
        vars(self).pop("spectrum", None)  # It is outdated, and its memory is freed before the next one is made.
        wanted = min(self.limit, max(1, 1.2 * len(self.basis)))
        while len(self.basis) < wanted:
            self._step()

    @cached_property
    def spectrum(self) -> _Spectrum:
        values, vectors = torch.linalg.eigh(self.covariance)
        projected = product(self.right, self.basis.T).cpu().double() @ vectors
        return _Spectrum(self.basis, values.clamp_min(0), vectors, projected)

    def converged(self, penalty: float) -> bool:
        """With the residual r, the loss can fall by at most ‖r‖²/λ more."""
        if len(self.basis) == self.limit:
            return True
        _, values, vectors, projected = self.spectrum
        shrunk = projected / (values + penalty)
        last = (shrunk @ vectors[-len(self.outside) :].T).float().to(self.outside.device)
        remaining = float((last @ self.outside).square().sum()) / penalty
        return remaining <= TOLERANCE * float((shrunk * projected).sum())

    def solution(self, penalty: float) -> Tensor:
        while not self.converged(penalty):
            self.grow()
        return self.spectrum.solution(penalty, self.basis.device)

    def best_penalty(self, held_out: _HeldOut) -> float:
        responses = torch.zeros(len(held_out.items), 0)
        offset = self.regression.offset.cpu()
        while True:
            if len(offset) > FEW_CLASSES:
                penalty = self.spectrum.best_penalty(self.regression, held_out)
            else:  # The space is small, so the responses are kept, and only the new directions' are computed.
                added = self.basis[responses.shape[1] :]
                responses = torch.cat([responses, held_out.responses(self.regression, added)], 1)
                solutions = (self.spectrum.coefficients(penalty).float() for penalty in PENALTIES.tolist())
                errors = [held_out.error(responses @ solution.T + offset) for solution in solutions]
                penalty = float(PENALTIES[errors.index(min(errors))])
            if self.converged(penalty):
                return penalty
            self.grow()


def _solver(regression: _Regression) -> _Direct | _Krylov:
    """Return the cheaper solver for a large regression."""
    classes = regression.problem.classes
    size = min(len(regression.items), regression.problem.width)
    if classes > FEW_CLASSES and size <= min(_DIRECT_PER_CLASS * classes, _most_directions(classes)):
        return _Direct(regression)
    return _Krylov(regression)


def _held_out(problem: ProbeData) -> Tensor:
    """Of the distinct images: a fifth of each class, or of the subjects that begin with it."""
    labels, subjects = problem.labels[problem.distinct].cpu(), problem.subjects
    if subjects is not None:
        labels = labels[np.unique(subjects.numpy(), return_index=True)[1]]
    order, held = stratified_order(labels, stream(problem.seed, "ridge")), torch.zeros(len(labels), dtype=torch.bool)
    for label in labels.unique():
        members = order[labels[order] == label]
        held[members[: min(len(members) - 1, max(1, len(members) // 5))]] = True
    return held if subjects is None else held[subjects]


def _validated_penalty(problem: ProbeData, balanced: bool) -> float:
    """Fit four fifths of the labelled images, and return the penalty that is best on the rest."""
    held = _held_out(problem).to(problem.labels.device)
    items = problem.distinct[held]
    labels = problem.labels[items]
    held_out = _HeldOut(problem.unwritten, items, labels, _weights(labels, balanced))
    return _solver(_Regression(problem, problem.distinct[~held], balanced)).best_penalty(held_out)


def _solve(regression: _Regression, balanced: bool, penalty: float | None) -> tuple[Tensor, float]:
    """Return the weights, classes × features, and the penalty, which is chosen here if none is given."""
    problem = regression.problem
    if penalty is None and not problem.can_validate:
        penalty = 1.0  # With one image per class there is nothing to validate on.
    if len(regression.items) <= EXACT:
        exact = _Exact(regression)
        if penalty is None:
            penalty = exact.leave_one_out_penalty()
        return exact.solution(penalty), penalty
    if penalty is None:
        penalty = _validated_penalty(problem, balanced)
    return _solver(regression).solution(penalty), penalty


def _chosen_classes(problem: ProbeData, classes: Tensor | None) -> tuple[ProbeData, Tensor]:
    """Return the problem on these classes alone, and the original number of each of its classes."""
    device = problem.labels.device
    classes = torch.arange(problem.classes) if classes is None else classes.cpu().long().unique()
    if len(classes) and not 0 <= classes[0] <= classes[-1] < problem.classes:
        raise ValueError(f"the classes must be numbers from 0 to {problem.classes - 1}, not {classes.tolist()}")
    classes = classes.to(device)
    if len(classes) < problem.classes:
        problem = problem.with_classes(classes)
    return problem, classes


def _without_tiny_classes(problem: ProbeData) -> Tensor | None:
    """Return the classes that choose the penalty, or None if all do, as they must unless two larger ones remain.

    Where classes weigh the same, the error on a handful of images would drive the penalty to its largest value.
    But if the tiny classes together hold a fair share of the images, they are the task, and keep their say.
    """
    counts = problem.labels.cpu().bincount()
    is_large = counts >= max(1, min(_FEWEST_IMAGES, int(counts.max()) // 4))
    tiny_share = int(counts[~is_large].sum()) / len(problem.labels)
    return is_large.nonzero().flatten() if is_large.sum() >= 2 and 0 < tiny_share < _TINY_SHARE else None


def classifier(
    problem: ProbeData, balanced: bool, penalty: float | None = None, classes: Tensor | None = None
) -> Classifier:
    """Fit a ridge classifier to the problem's labelled images.

    Args:
        problem: The features and labels.
        balanced: Whether every class weighs the same, however few images it has.
        penalty: One of `PENALTIES`. By default it is chosen by validation on the labelled images.
        classes: The numbers of the classes to fit, in any order; by default all. The images of other classes have
            no part in the standardisation, the choice of the penalty or the fit. Their scores are −∞.

    Raises:
        ValueError: If the penalty is not one of `PENALTIES`, or if no labelled image belongs to `classes`.
    """
    if penalty is not None and penalty not in PENALTIES.tolist():
        raise ValueError(f"the penalty must be one of PENALTIES, not {penalty}")
    columns = problem.classes
    problem, fitted_classes = _chosen_classes(problem, classes)
    if balanced and penalty is None and (large := _without_tiny_classes(problem)) is not None:
        penalty = classifier(problem, balanced, classes=large).penalty
    regression = _Regression(problem, problem.distinct, balanced)
    solution, penalty = _solve(regression, balanced, penalty)

    def scores(rows: Tensor) -> Tensor:
        found = regression.scores(problem.standard(rows), solution) + regression.offset
        if problem.classes == columns:
            return found
        return found.new_full((len(found), columns), -torch.inf).index_copy(1, fitted_classes, found)

    return Classifier(scores, penalty)


def held_out_penalty(problem: ProbeData, scored_labels: Tensor, balanced: bool, classes: Tensor | None = None) -> float:
    """Return the one of `PENALTIES` whose fit has the least squared error on the problem's scored images.

    The scored images should be held-out training images, never the test set.

    Args:
        problem: The labelled images to fit, and the scored images to measure the error on.
        scored_labels: The label of each scored image.
        balanced: Whether every class weighs the same, both in the fit and in the error.
        classes: As for `classifier`. The scored images of other classes are left out too.

    Raises:
        ValueError: If no labelled image, or no scored image, belongs to `classes`.
    """
    if len(scored_labels) != problem.scored_count:
        raise ValueError(f"there are {problem.scored_count} scored images, but {len(scored_labels)} labels for them")
    problem, fitted_classes = _chosen_classes(problem, classes)
    if balanced and (large := _without_tiny_classes(problem)) is not None:
        problem, large = _chosen_classes(problem, large)
        fitted_classes = fitted_classes[large]
    scored_labels = scored_labels.to(fitted_classes.device)
    items = torch.isin(scored_labels, fitted_classes).nonzero().flatten()
    if not len(items):
        raise ValueError(f"no scored image belongs to the classes {fitted_classes.tolist()}")
    labels = torch.searchsorted(fitted_classes, scored_labels[items])
    held_out = _HeldOut(problem.take_scored, items, labels, _weights(labels, balanced))
    regression = _Regression(problem, problem.distinct, balanced)
    solver = _Direct(regression) if len(regression.items) <= EXACT else _solver(regression)
    return solver.best_penalty(held_out)


def ridge(problem: ProbeData, balanced: bool = False) -> Fit:
    """Fit a ridge classifier, and return its predictions for the scored images with the penalty that it chose."""
    fitted = classifier(problem, balanced)
    assert fitted.penalty is not None
    return Fit(problem.predict(fitted), fitted.penalty)
