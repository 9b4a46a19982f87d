"""Fits a ridge classifier: chooses the classes, the solver and the penalty."""

import torch
from torch import Tensor

from hpca_mode.evaluation.readouts.classifier import Classifier
from hpca_mode.evaluation.readouts.probe_data import ProbeData
from hpca_mode.evaluation.readouts.ridge.direct import DirectSolver
from hpca_mode.evaluation.readouts.ridge.exact import ExactSolver
from hpca_mode.evaluation.readouts.ridge.lanczos import LanczosSolver, max_directions
from hpca_mode.evaluation.readouts.ridge.regression import Regression, compute_sample_weights
from hpca_mode.evaluation.readouts.ridge.validation import (
    PENALTIES,
    ValidationSet,
    choose_validation_images,
    find_penalty_classes,
)

#: Up to this many training images, the solution and its leave-one-out errors are exact.
MAX_EXACT_IMAGES = 1024
#: Many classes are solved for directly if there are at most this many images, or features, per class. Each step of the
#: Lanczos iteration adds a direction per class, so it would span the whole space before it converged.
_MAX_DIRECT_SIZE_PER_CLASS = 16
#: The penalty when every class has just one image, so that none can be held out.
_UNVALIDATED_PENALTY = 1.0
#: One in this many images is held out to choose the penalty, and the classifier is then fitted again on all of them.
_HOLD_OUT_ONE_IN = 5
#: With at least this many images whose features are costly to read, fewer are held out, and there is no second fit.
MIN_IMAGES_FOR_ONE_FIT = 20_000
_ONE_FIT_HOLD_OUT_ONE_IN = 20


def fit_ridge(
    data: ProbeData, balanced: bool, penalty: float | None = None, classes: Tensor | None = None
) -> Classifier:
    """Fit a ridge classifier to the training images.

    Args:
        data: The features and labels.
        balanced: Whether every class has the same total weight, however few images it has.
        penalty: One of `PENALTIES`. By default it is chosen by validation on the training images.
        classes: The numbers of the classes to fit, in any order; by default all. The images of other classes take
            no part in the standardisation, the choice of the penalty or the fit. Those classes get the score −∞.

    Raises:
        ValueError: If the penalty is not one of `PENALTIES`, or if no training image belongs to `classes`.
    """
    if penalty is not None and penalty not in PENALTIES.tolist():
        raise ValueError(f"the penalty must be one of PENALTIES, not {penalty}")
    num_all_classes = data.num_classes
    data, fitted_classes = _select_classes(data, classes)
    if balanced and penalty is None:
        penalty_classes = find_penalty_classes(data.labels)
        if penalty_classes is not None:
            penalty = fit_ridge(data, balanced, classes=penalty_classes).penalty
    if penalty is None and _fits_once(data):
        regression, validation = _hold_out(data, balanced, _ONE_FIT_HOLD_OUT_ONE_IN)
        solver = _make_large_solver(regression)
        penalty = solver.select_penalty(validation)
        coefficients = solver.solve(penalty)
    else:
        regression = Regression(data, data.distinct_items, balanced)
        coefficients, penalty = _solve(regression, balanced, penalty)

    def scores(features: Tensor) -> Tensor:
        fitted_scores = regression.project(data.standardise_(features), coefficients) + regression.label_mean
        if data.num_classes == num_all_classes:
            return fitted_scores
        all_scores = fitted_scores.new_full((len(fitted_scores), num_all_classes), -torch.inf)
        return all_scores.index_copy(1, fitted_classes, fitted_scores)

    return Classifier(scores, penalty)


def select_penalty_on_test_images(
    data: ProbeData, test_labels: Tensor, balanced: bool, classes: Tensor | None = None
) -> float:
    """Return the one of `PENALTIES` whose fit has the least squared error on the test images of `data`.

    Those must be images that were held out of the training split, and never the real test split.

    Args:
        data: The training images to fit, and the test images to measure the error on.
        test_labels: The label of each test image.
        balanced: Whether every class has the same total weight, both in the fit and in the error.
        classes: As for `fit_ridge`. The test images of other classes are left out too.

    Raises:
        ValueError: If no training image, or no test image, belongs to `classes`.
    """
    if len(test_labels) != data.num_test_images:
        raise ValueError(f"there are {data.num_test_images} test images, but {len(test_labels)} labels for them")
    data, fitted_classes = _select_classes(data, classes)
    penalty_classes = find_penalty_classes(data.labels) if balanced else None
    if penalty_classes is not None:
        data, penalty_classes = _select_classes(data, penalty_classes)
        fitted_classes = fitted_classes[penalty_classes]

    test_labels = test_labels.to(fitted_classes.device)
    indices = torch.isin(test_labels, fitted_classes).nonzero().flatten()
    if not len(indices):
        raise ValueError(f"no test image belongs to the classes {fitted_classes.tolist()}")
    labels = torch.searchsorted(fitted_classes, test_labels[indices])
    validation = ValidationSet(data.test_features, indices, labels, compute_sample_weights(labels, balanced))

    regression = Regression(data, data.distinct_items, balanced)
    solver = DirectSolver(regression) if regression.num_images <= MAX_EXACT_IMAGES else _make_large_solver(regression)
    return solver.select_penalty(validation)


def _select_classes(data: ProbeData, classes: Tensor | None) -> tuple[ProbeData, Tensor]:
    """Return the data of these classes alone, and the original number of each of its classes."""
    classes = torch.arange(data.num_classes) if classes is None else classes.cpu().long().unique()
    if len(classes) and not 0 <= classes[0] <= classes[-1] < data.num_classes:
        raise ValueError(f"the classes must be numbers from 0 to {data.num_classes - 1}, not {classes.tolist()}")
    classes = classes.to(data.labels.device)
    if len(classes) < data.num_classes:
        data = data.select_classes(classes)
    return data, classes


def _solve(regression: Regression, balanced: bool, penalty: float | None) -> tuple[Tensor, float]:
    """Return the classes × features coefficients and the penalty, which is chosen here if none is given."""
    if penalty is None and not regression.data.can_validate:
        penalty = _UNVALIDATED_PENALTY
    if regression.num_images <= MAX_EXACT_IMAGES:
        solver = ExactSolver(regression)
        if penalty is None:
            penalty = solver.select_penalty_by_leave_one_out()
        return solver.solve(penalty), penalty
    if penalty is None:
        penalty = _select_penalty_by_holdout(regression.data, balanced)
    return _make_large_solver(regression).solve(penalty), penalty


def _select_penalty_by_holdout(data: ProbeData, balanced: bool) -> float:
    """Fit four fifths of the training images, and return the penalty that is best on the rest."""
    regression, validation = _hold_out(data, balanced, _HOLD_OUT_ONE_IN)
    return _make_large_solver(regression).select_penalty(validation)


def _fits_once(data: ProbeData) -> bool:
    """Return whether the fit that chooses the penalty is kept as the classifier, which halves the passes.

    Subjects rule that out, because there may be so few that one of them is a large share of the images.
    """
    has_many_images = len(data.distinct_items) >= MIN_IMAGES_FOR_ONE_FIT
    return data.is_costly_to_read and has_many_images and data.can_validate and data.validation_subjects is None


def _hold_out(data: ProbeData, balanced: bool, one_in: int) -> tuple[Regression, ValidationSet]:
    """Hold out one in so many training images. Return the regression on the others, and the held-out ones."""
    is_held_out = choose_validation_images(data, one_in).to(data.labels.device)
    items = data.distinct_items[is_held_out]
    labels = data.labels[items]
    validation = ValidationSet(data.lazy_train_features, items, labels, compute_sample_weights(labels, balanced))
    return Regression(data, data.distinct_items[~is_held_out], balanced), validation


def _make_large_solver(regression: Regression) -> DirectSolver | LanczosSolver:
    """Return the cheaper of the two solvers that suit many images."""
    num_classes = regression.data.num_classes
    matrix_size = min(regression.num_images, regression.data.num_features)
    max_direct_size = min(_MAX_DIRECT_SIZE_PER_CLASS * num_classes, max_directions(num_classes))
    if regression.has_many_classes and matrix_size <= max_direct_size:
        return DirectSolver(regression)
    return LanczosSolver(regression)
