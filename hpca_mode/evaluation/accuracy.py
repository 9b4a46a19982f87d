"""Accuracy and recall, in percent."""

from torch import Tensor


def percent_correct(is_correct: Tensor) -> float:
    """Return the percentage of true values in a boolean tensor that has one value per image."""
    return 100 * int(is_correct.sum()) / len(is_correct)


def per_class_recall(is_correct: Tensor, labels: Tensor, num_classes: int) -> list[float | None]:
    """Return each class's recall in percent, rounded to two decimals, or None for a class without images."""
    correct_counts = labels[is_correct].bincount(minlength=num_classes).tolist()
    class_sizes = labels.bincount(minlength=num_classes).tolist()
    return [
        round(100 * correct / size, 2) if size else None
        for correct, size in zip(correct_counts, class_sizes, strict=True)
    ]
