"""The page's line plots, as SVG."""

import io

import numpy as np
from matplotlib import color_sequences, rc_context
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.ticker import MaxNLocator

from hpca_mode.report.analysis import Result, Section

_STYLE = {"font.size": 9, "axes.spines.top": False, "axes.spines.right": False, "svg.hashsalt": "hpca"}


def _axes(x: str, y: str, lines: int) -> Axes:
    axes = Figure(figsize=(4.2, 2.9 + 0.17 * lines), layout="constrained").subplots()
    axes.set(xlabel=x, ylabel=y)
    axes.xaxis.set_major_locator(MaxNLocator(integer=True))
    axes.set_prop_cycle(color=color_sequences["tab10" if lines <= 10 else "tab20"])
    axes.grid(axis="y", alpha=0.25)
    return axes


def _svg(axes: Axes) -> bytes:
    figure, content = axes.figure, io.BytesIO()
    assert isinstance(figure, Figure)
    figure.legend(loc="outside lower center", frameon=False)
    figure.savefig(content, format="svg", metadata={"Date": None, "Creator": None})
    return content.getvalue()


def learning_curves(section: Section) -> list[tuple[str, bytes]]:
    """For each benchmark, the readout's accuracy and loss, averaged over seeds. Controls are dashed."""
    benchmarks: dict[str, list[Result]] = {}
    for result in section.results.values():
        if result.done:
            benchmarks.setdefault(result.condition.settings.benchmark, []).append(result)
    plots = []
    with rc_context(_STYLE):  # type: ignore[arg-type]
        for benchmark, results in benchmarks.items():
            for curve, label in (
                ("accuracy", f"{section.kind.split} accuracy (%)"),
                ("loss", "training loss"),
            ):
                axes = _axes("readout epoch", label, len(results))
                for result in results:
                    means = np.array([record.curves[curve] for record in result.done], float).mean(0)
                    epochs = np.flatnonzero(np.isfinite(means))
                    axes.plot(
                        epochs + 1,
                        means[epochs],
                        "-" if result.learns else "--",
                        marker=".",
                        markersize=3,
                        label=result.name,
                    )
                plots.append((f"{benchmark}: {label}", _svg(axes)))
    return plots


def sharing(section: Section) -> bytes | None:
    """Accuracy by depth, for shared and position-specific kernels, of the conditions that differ in that alone."""
    done = [result for result in section.results.values() if result.done]
    results = [
        result
        for result in done
        if any(
            list(result.condition.settings.differences(other.condition.settings)) == ["network.shared"]
            for other in done
        )
    ]
    if not results:
        return None
    lines: dict[tuple[bool, str], list[tuple[int, float, float]]] = {}
    for result in results:
        settings, summary = result.condition.settings, result.summary
        assert summary is not None
        reach = summary.ci[1] - summary.mean if summary.ci else 0
        lines.setdefault((settings.network.shared, settings.rule), []).append((settings.depth, summary.mean, reach))
    with rc_context(_STYLE):  # type: ignore[arg-type]
        axes = _axes("layers", f"{section.kind.split} accuracy (%)", len(lines))
        for (shared, rule), points in lines.items():
            depths, means, reaches = zip(*sorted(points), strict=True)
            label = f"{'shared' if shared else 'position-specific'} kernels, rule {rule}".replace("$", r"\$")
            axes.errorbar(
                depths,
                means,
                reaches,
                fmt="o--" if rule == "none" else "o-",
                color="C0" if shared else "C1",
                capsize=3,
                label=label,
            )
        return _svg(axes)
