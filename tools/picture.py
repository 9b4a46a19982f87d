"""The README's picture: the first layer's filters beside the test accuracy, for four rules in a network of one size."""

import io
from typing import NamedTuple

import numpy as np
from matplotlib import style
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from PIL import Image

from hpca_mode.report.condition_result import ConditionResult
from tools import figures
from tools.cells import format_mean
from tools.protocol import get_published
from tools.records import Records


class _Row(NamedTuple):
    label: str
    #: The run folder whose picture of the filters is committed.
    folder: str


_ROWS = {
    "softhebb-none": _Row("Random filters", "cifar10-softhebb"),
    "softhebb-hpca": _Row("Hebbian PCA", "cifar10-softhebb"),
    "softhebb": _Row("SoftHebb", "cifar10-softhebb"),
    "hpca-sparse": _Row("Sparse Hebbian PCA\n(not in the paper)", "cifar10-beyond"),
}
_FILTER_ROWS = 2
_FILTER_COLUMNS = 8
_OURS = "#0b5fa5"
_PAPER = "#c4570c"


def _filters(records: Records, name: str) -> np.ndarray:
    """Return the first tiles of a run's own picture, which has 5×5 of them with white lines between."""
    with Image.open(records.folder(_ROWS[name].folder).path / "figures" / f"{name}.layer1.png") as image:
        mosaic = np.pad(np.asarray(image.convert("RGB")), ((0, 1), (0, 1), (0, 0)), constant_values=255)
    tiles = [tile for row in np.split(mosaic, 5) for tile in np.split(row, 5, axis=1)]
    rows = [np.hstack(tiles[row * _FILTER_COLUMNS : (row + 1) * _FILTER_COLUMNS]) for row in range(_FILTER_ROWS)]
    return np.vstack(rows)[:-1, :-1]


def description(records: Records) -> str:
    """Return the figures in the picture. Its file stores them, since its pixels change with matplotlib's version."""
    return "; ".join(f"{name}: {figures.score(records, 'cifar10', name)}" for name in _ROWS)


def _draw_accuracies(axes: Axes, results: list[ConditionResult]) -> None:
    for row, result in enumerate(results):
        assert result.summary is not None
        seeds = list(result.accuracies.values())
        (ours,) = axes.plot(seeds, [row] * len(seeds), "o", color=_OURS, alpha=0.6, markeredgewidth=0, markersize=6)
        axes.annotate(
            format_mean(result.summary),
            (result.summary.mean, row),
            xytext=(0, 7),
            textcoords="offset points",
            horizontalalignment="center",
            color=_OURS,
        )
        published = get_published(result)
        if published:
            mean, deviation = published
            paper = axes.errorbar(mean, row + 0.22, xerr=deviation, fmt="D", color=_PAPER, markersize=3.5, linewidth=1)
    axes.legend([ours, paper], ["Ours, a dot for each seed", "The paper, mean ± SD"], frameon=False, loc="upper right")
    axes.set(ylim=(len(results) - 0.5, -0.5), yticks=[])
    axes.margins(x=0.12)
    axes.set_title("CIFAR-10 test accuracy (%)", fontsize=10)
    axes.spines[["left", "top", "right"]].set_visible(False)
    for row in range(1, len(results)):
        axes.axhline(row - 0.5, color="0.9", linewidth=0.6)


def png(records: Records) -> bytes:
    """Draw the picture, and return the content of its PNG file."""
    with style.context(["default", {"font.size": 9}]):
        figure = Figure(figsize=(8, 3.1))
        grid = figure.add_gridspec(
            len(_ROWS), 2, width_ratios=(2, 3.6), left=0.185, right=0.99, top=0.91, bottom=0.09, wspace=0.06, hspace=0
        )
        for row, (name, (label, _)) in enumerate(_ROWS.items()):
            axes = figure.add_subplot(grid[row, 0])
            filters = _filters(records, name)
            axes.imshow(filters, interpolation="nearest")
            axes.set_ylim(len(filters) + 0.5, -1.5)
            axes.set_axis_off()
            axes.text(
                -0.04, 0.5, label, transform=axes.transAxes, horizontalalignment="right", verticalalignment="center"
            )
            if row == 0:
                axes.set_title("Filters of the first layer", fontsize=10)
        _draw_accuracies(figure.add_subplot(grid[:, 1]), [records.get_best("cifar10", name) for name in _ROWS])
        content = io.BytesIO()
        figure.savefig(content, format="png", dpi=200, metadata={"Software": None, "Description": description(records)})
    return content.getvalue()
