"""The plots of a study's evaluations: means over the seeds, with their 95% intervals."""

from collections.abc import Callable
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.lines import Line2D

from hpca_mode.config.evaluations import ACCURACY, HARMLESS, EvalSpec
from hpca_mode.report import drawing, formatting
from hpca_mode.report.analysis import Result, Section
from hpca_mode.report.drawing import Drawn
from hpca_mode.report.statistics import Summary

#: The quartiles of the circular variance of 308 cells of macaque V1 (Ringach, Shapley and Hawken, 2002).
MACAQUE = 0.335, 0.605, 0.785
_AXES = {"at": "share of the Hebbian stage", "layer": "layer", "labels_per_class": "labels per class"}
_STRENGTHS = {
    "noise": "noise: SD",
    "blur": "blur: SD in pixels",
    "contrast": "contrast: share left",
    "occlusion": "occlusion: share covered",
    "pgd": "PGD attack: most change of a pixel",
}
_ROWS = {
    "effective_rank": "effective rank",
    "power_law": "power law's exponent α",
    "sparseness": "sparseness (lower is sparser)",
    "dead_share": "share of dead units",
    "duplicate_share": "share of duplicate kernels",
    "circular_variance": "median circular variance",
    "cka": "linear CKA (biased)",
    "debiased_cka": "debiased linear CKA",
}
#: A place on the horizontal axis → each seed's value there.
Curve = dict[float, dict[int, float]]


def _curves(axes: Axes, section: Section, curve_of: Callable[[Result], Curve], spread: float = 0.0) -> None:
    """`spread` sets the conditions apart along the horizontal axis, so that their intervals can be told apart."""
    results = drawing.done(section)
    owners = list(dict.fromkeys(drawing.owner(section, result).name for result in results))
    for result in results:
        found = {place: Summary.of(list(seeds.values())) for place, seeds in sorted(curve_of(result).items()) if seeds}
        shift = spread * ((owners.index(drawing.owner(section, result).name) + 0.5) / len(owners) - 0.5)
        means, reaches = [one.mean for one in found.values()], list(map(drawing.reach, found.values()))
        style = drawing.look(section, result)
        axes.errorbar([place + shift for place in found], means, reaches, marker="o", elinewidth=0.7, **style)


def _against_strength(axes: Axes, section: Section, points: list[EvalSpec]) -> None:
    """Each curve starts from the same images, left as they are."""
    damage = str(points[0].damage)

    def curve(result: Result) -> Curve:
        taken = result.measurements(points[0])
        clean = {seed: one.clean for seed, one in taken.items() if one.clean is not None and not one.refused}
        return {HARMLESS[damage]: clean} | {point.strength or 0.0: result.measured(point) for point in points}

    _curves(axes, section, curve)
    axes.set_xlabel(_STRENGTHS[damage])
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_inverted(HARMLESS[damage] > 0)


def _along(axes: Axes, section: Section, points: list[EvalSpec], along: str, row: str) -> None:
    """Shares of the Hebbian stage become images seen, where every trial has counted them."""
    seen = {one.name: drawing.owner(section, one).count("images_seen") for one in drawing.done(section)}
    in_images = along == "at" and all(seen.values())

    def curve(result: Result) -> Curve:
        scale = (seen[result.name] or 1) if in_images else 1
        places = (
            (getattr(point, along) or 0) if along != "layer" else point.layer or result.condition.depth
            for point in points
        )
        return {scale * place: result.measured(point, row) for place, point in zip(places, points, strict=True)}

    _curves(axes, section, curve, spread=0.25 if along == "layer" else 0)
    label = drawing.accuracy_label(section) if row == ACCURACY else _ROWS.get(row, row)
    axes.set(xlabel="images seen" if in_images else _AXES[along], ylabel=label)
    axes.set_xscale("log" if along == "labels_per_class" else "linear")
    if row in ("dead_share", "duplicate_share"):
        axes.set_ylim(-0.02, min(1.02, max(0.2, axes.get_ylim()[1])))
    if not in_images:
        places = sorted({place for result in drawing.done(section) for place in curve(result)})
        axes.set_xticks(places, [f"{place:g}" for place in places])
        axes.minorticks_off()


def _without(points: list[EvalSpec], *keys: str) -> dict[EvalSpec, list[EvalSpec]]:
    """The points that differ in these keys alone, under what they share."""
    groups: dict[EvalSpec, list[EvalSpec]] = {}
    for point in points:
        groups.setdefault(point.model_copy(update=dict.fromkeys(keys)), []).append(point)
    return groups


def _named(kind: str, shared: EvalSpec, number: int, count: int) -> tuple[str, str]:
    """A plot's file name and title."""
    name = f"{kind}-{shared.evaluation.replace(' ', '_')}"
    title = f"{shared.evaluation}: {formatting.point_name(shared)}"
    return f"{name}-{number}" if count > 1 else name, title if kind == "evaluation" else f"{title}, its {kind}"


def _robustness(section: Section, points: list[EvalSpec]) -> Drawn:
    groups = _without(points, "corruption", "attack", "strength")
    for number, (shared, alike) in enumerate(groups.items(), 1):
        lines = list(_without(alike, "strength").values())
        legend = drawing.keys(section, drawing.done(section), "o", alike)
        figure, panels = drawing.panels(len(lines), legend, 4 if len(lines) == 4 else 3, sharey=True)
        for axes, line in zip(panels, lines, strict=True):
            _against_strength(axes, section, line)
        panels[0].set_ylabel(drawing.accuracy_label(section))
        yield "evaluations", *_named("evaluation", shared, number, len(groups)), figure


def _rows(section: Section, points: list[EvalSpec]) -> Drawn:
    """Along the first thing that an evaluation varies, with a panel for each row and a plot for each of the others."""
    along = next((key for key in _AXES if len({getattr(point, key) for point in points} - {None}) > 1), None)
    is_accuracy = points[0].measure == ACCURACY
    if along is None and is_accuracy:
        return
    along = along or "layer"
    groups = _without([point for point in points if along == "layer" or getattr(point, along) is not None], along)
    for number, (shared, line) in enumerate(groups.items(), 1):
        if rows := list(dict.fromkeys(row for point in line for row in section.rows(point))):
            figure, panels = drawing.panels(len(rows), drawing.keys(section, drawing.done(section), "o", line))
            for axes, row in zip(panels, rows, strict=True):
                _along(axes, section, line, along, row)
            group = "evaluations" if is_accuracy else "measures"
            yield group, *_named("evaluation", shared, number, len(groups)), figure


def _orientation(section: Section, points: list[EvalSpec]) -> Drawn:
    """The share of units up to each circular variance, over all seeds."""
    macaque = Line2D(MACAQUE, (0.25, 0.5, 0.75), color="black", marker="D", markersize=5, linestyle="", zorder=3)
    macaque.set_label("quartiles of macaque V1")
    groups = _without(points, "layer")
    for number, (shared, layers) in enumerate(groups.items(), 1):
        figure, panels = drawing.panels(len(layers), [*drawing.keys(section, drawing.done(section)), macaque])
        for axes, point in zip(panels, layers, strict=True):
            axes.axvspan(MACAQUE[0], MACAQUE[2], color="0.93", zorder=0)
            axes.plot(*macaque.get_data(), "kD", markersize=5, zorder=3)
            for result in drawing.done(section):
                lists = [one.lists.get("quantiles", []) for one in result.measurements(point).values()]
                if len(values := np.sort(np.array([value for one in lists for value in one], float))):
                    axes.plot(values, (np.arange(len(values)) + 0.5) / len(values), **drawing.look(section, result))
            axes.set(xlim=(-0.02, 1.02), ylim=(0, 1), xlabel="circular variance", ylabel="cumulative share of units")
            axes.set_title(f"layer {point.layer}" if point.layer else "last layer")
        yield "measures", *_named("distribution", shared, number, len(groups)), figure


def _maps(section: Section, points: list[EvalSpec]) -> Drawn:
    """A panel for each condition and control."""
    for number, point in enumerate(points, 1):
        taken = [(result, result.measurements(point).get(0)) for result in drawing.done(section)]
        maps = [(result, one.lists) for result, one in taken if one and one.lists]
        if not maps:
            continue
        labels = sorted({int(label or 0) for _, lists in maps for label in lists["label"]})
        colours = dict(zip(labels, drawing.palette(len(labels)) * len(labels), strict=False))
        names = [f"class {label}" if point.data else maps[0][0].classes[label] for label in labels]
        legend = [
            Line2D([], [], color=colour, marker="o", markersize=4, linestyle="", label=f" {name}")
            for name, colour in zip(names, colours.values(), strict=True)
        ]
        figure, panels = drawing.panels(len(maps), legend if len(labels) <= 20 else [], 4)
        for axes, (result, lists) in zip(panels, maps, strict=True):
            x, y, classes = (np.array(lists[key], float) for key in ("x", "y", "label"))
            axes.scatter(x, y, 7, [colours[int(label)] for label in classes], linewidths=0, rasterized=True)
            axes.set_title(formatting.display_name(section, result), fontsize=8)
            axes.set_axis_off()
        yield "measures", *_named("evaluation", point, number, len(points)), figure


def evaluations(section: Section) -> Drawn:
    for _, group in groupby(section.points, lambda point: (point.evaluation, point.measure)):
        points = list(group)
        yield from _robustness(section, [point for point in points if point.damage])
        if plain := [point for point in points if not point.damage]:
            yield from _rows(section, plain)
        if points[0].measure == "orientation":
            yield from _orientation(section, points)
        if points[0].measure == "tsne":
            yield from _maps(section, points)
