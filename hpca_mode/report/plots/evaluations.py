"""Plots of a study's evaluations. Their lines show the mean over the seeds, with its 95% interval."""

from collections.abc import Iterator
from itertools import groupby

import numpy as np
from matplotlib.axes import Axes
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hpca_mode.config.evaluations import ACCURACY, NEUTRAL_STRENGTHS, EvalSpec
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.names import describe_eval_spec, format_title
from hpca_mode.report.plots import layout
from hpca_mode.report.plots.layout import NamedFigure
from hpca_mode.report.section import ReportSection
from hpca_mode.report.statistics import Summary

#: The values of one condition: for each position on the horizontal axis, the value of each seed.
_Curve = dict[float, dict[int, float]]

#: The quartiles of the circular variance of 308 cells of macaque V1 (Ringach, Shapley and Hawken, 2002).
_MACAQUE_QUARTILES = 0.335, 0.605, 0.785
_MAX_CLASSES_IN_LEGEND = 20
_CEILING_COLOUR = "0.85"
#: The fields of an evaluation that can go on the horizontal axis, in order of preference, with the axis's label.
_X_AXIS_LABELS = {"at": "fraction of the Hebbian stage", "layer": "layer", "labels_per_class": "labels per class"}
_STRENGTH_LABELS = {
    "noise": "noise: SD",
    "blur": "blur: SD in pixels",
    "contrast": "contrast: fraction kept",
    "occlusion": "occlusion: fraction covered",
    "pgd": "PGD attack: maximum change per pixel",
}
_METRIC_LABELS = {
    "effective_rank": "effective rank",
    "power_law": "power-law exponent α",
    "sparseness": "sparseness (lower is sparser)",
    "dead_share": "fraction of dead units",
    "duplicate_share": "fraction of duplicate kernels",
    "circular_variance": "median circular variance",
    "cka": "linear CKA (biased)",
    "debiased_cka": "debiased linear CKA",
    "rsa": "RSA (Spearman's ρ)",
}


def plot_evaluations(section: ReportSection) -> Iterator[NamedFigure]:
    """Yield the plots of every evaluation in the section."""
    for (_, measure), group in groupby(section.eval_specs, key=lambda spec: (spec.evaluation, spec.measure)):
        specs = list(group)
        yield from _plot_robustness(section, [spec for spec in specs if spec.degradation])
        yield from _plot_metrics(section, [spec for spec in specs if not spec.degradation])
        if measure == "orientation":
            yield from _plot_orientation_selectivity(section, specs)
        if measure == "tsne":
            yield from _plot_embeddings(section, specs)


def _group_ignoring(specs: list[EvalSpec], *fields: str) -> dict[EvalSpec, list[EvalSpec]]:
    """Group the specs that differ only in these fields. A group's key is what they share, with the fields unset."""
    groups: dict[EvalSpec, list[EvalSpec]] = {}
    for spec in specs:
        shared_spec = spec.model_copy(update=dict.fromkeys(fields))
        groups.setdefault(shared_spec, []).append(spec)
    return groups


def _name_figure(
    figure: Figure, spec: EvalSpec, all_specs: list[EvalSpec], is_distribution: bool = False
) -> NamedFigure:
    """Name the figure of `spec`. The name ends in a number if its evaluation has a figure for each of several specs."""
    prefix = "distribution" if is_distribution else "evaluation"
    name = f"{prefix}-{spec.evaluation.replace(' ', '_')}"
    if len(all_specs) > 1:
        name += f"-{all_specs.index(spec) + 1}"
    title = f"{spec.evaluation}: {describe_eval_spec(spec)}"
    if is_distribution:
        title += ", distribution over the units"
    group = "evaluations" if spec.measure == ACCURACY else "measures"
    return NamedFigure(group, name, title, figure)


def _draw_curves(axes: Axes, section: ReportSection, curves: dict[str, _Curve], dodge_width: float = 0.0) -> None:
    """Draw each condition's curve. The rules are shifted sideways over `dodge_width`, so that error bars stay apart."""
    parent_names = {name: layout.find_parent(section, section.results[name]).name for name in curves}
    rule_names = list(dict.fromkeys(parent_names.values()))
    for name, curve in curves.items():
        summaries = {x: Summary.from_values(by_seed.values()) for x, by_seed in sorted(curve.items()) if by_seed}
        shift = dodge_width * ((rule_names.index(parent_names[name]) + 0.5) / len(rule_names) - 0.5)
        axes.errorbar(
            [x + shift for x in summaries],
            [summary.mean for summary in summaries.values()],
            yerr=[summary.ci_half_width for summary in summaries.values()],
            marker="o",
            elinewidth=0.7,
            **layout.choose_line_style(section, section.results[name]),
        )


def _plot_robustness(section: ReportSection, specs: list[EvalSpec]) -> Iterator[NamedFigure]:
    """Yield plots of accuracy against strength, with a panel for each corruption or attack."""
    specs_by_figure = _group_ignoring(specs, "corruption", "attack", "strength")
    for shared_spec, figure_specs in specs_by_figure.items():
        specs_by_panel = _group_ignoring(figure_specs, "strength")
        handles = layout.make_legend_handles(section, section.finished_results, marker="o", eval_specs=figure_specs)
        figure, panels = layout.make_comparable_panels(len(specs_by_panel), handles)
        for axes, panel_specs in zip(panels, specs_by_panel.values(), strict=True):
            _draw_robustness_panel(axes, section, panel_specs)
        panels[0].set_ylabel(layout.format_accuracy_label(section))
        yield _name_figure(figure, shared_spec, list(specs_by_figure))


def _draw_robustness_panel(axes: Axes, section: ReportSection, specs: list[EvalSpec]) -> None:
    """Draw one corruption or attack. Each curve starts on the left, at the accuracy on the same images unchanged."""
    degradation = str(specs[0].degradation)
    neutral_strength = NEUTRAL_STRENGTHS[degradation]
    curves = {}
    for result in section.finished_results:
        curve: _Curve = {neutral_strength: _read_clean_accuracies(result, specs[0])}
        for spec in specs:
            curve[spec.strength or 0.0] = result.values_by_seed(spec)
        curves[result.name] = curve

    _draw_curves(axes, section, curves)
    axes.set_xlabel(_STRENGTH_LABELS[degradation])
    axes.locator_params(axis="x", nbins=5)
    axes.xaxis.set_inverted(neutral_strength > 0)


def _read_clean_accuracies(result: ConditionResult, spec: EvalSpec) -> dict[int, float]:
    accuracies = {}
    for seed, measurement in result.measurements_by_seed(spec).items():
        if measurement.clean is not None and not measurement.refused:
            accuracies[seed] = measurement.clean
    return accuracies


def _plot_metrics(section: ReportSection, specs: list[EvalSpec]) -> Iterator[NamedFigure]:
    """Yield plots with a panel for each metric, against the first field that the evaluation varies.

    Each combination of the other fields gets a plot of its own.
    """
    x_field = _choose_x_field(specs)
    if x_field is None:
        return
    if x_field != "layer":  # A layer of None is the last layer, but None in another field has no place on the axis.
        specs = [spec for spec in specs if getattr(spec, x_field) is not None]

    specs_by_figure = _group_ignoring(specs, x_field)
    for shared_spec, figure_specs in specs_by_figure.items():
        metrics = list(dict.fromkeys(metric for spec in figure_specs for metric in section.list_metrics(spec)))
        if not metrics:
            continue
        handles = layout.make_legend_handles(section, section.finished_results, marker="o", eval_specs=figure_specs)
        noise_ceiling = section.find_noise_ceiling(figure_specs[0])
        if noise_ceiling:
            handles.append(Line2D([], [], color=_CEILING_COLOUR, linewidth=7, label="noise ceiling"))
        figure, panels = layout.make_panels(len(metrics), handles)
        for axes, metric in zip(panels, metrics, strict=True):
            if noise_ceiling:
                axes.axhspan(*noise_ceiling, color=_CEILING_COLOUR, zorder=0)
            _draw_metric_panel(axes, section, figure_specs, x_field, metric)
        yield _name_figure(figure, shared_spec, list(specs_by_figure))


def _choose_x_field(specs: list[EvalSpec]) -> str | None:
    """Return the field for the horizontal axis, or None for a single accuracy, which needs no plot."""
    for field in _X_AXIS_LABELS:
        values = {getattr(spec, field) for spec in specs} - {None}
        if len(values) > 1:
            return field
    return "layer" if any(spec.measure != ACCURACY for spec in specs) else None


def _draw_metric_panel(axes: Axes, section: ReportSection, specs: list[EvalSpec], x_field: str, metric: str) -> None:
    images_seen = _count_images_seen(section) if x_field == "at" else {}
    curves: dict[str, _Curve] = {}
    for result in section.finished_results:
        curves[result.name] = {}
        for spec in specs:
            x = (spec.layer or result.condition.depth) if x_field == "layer" else getattr(spec, x_field)
            if images_seen:
                x *= images_seen[result.name]
            curves[result.name][x] = result.values_by_seed(spec, metric)

    _draw_curves(axes, section, curves, dodge_width=0.25 if x_field == "layer" else 0)
    axes.set_xlabel("images seen" if images_seen else _X_AXIS_LABELS[x_field])
    axes.set_ylabel(layout.format_accuracy_label(section) if metric == ACCURACY else _METRIC_LABELS.get(metric, metric))
    axes.set_xscale("log" if x_field == "labels_per_class" else "linear")
    if metric in ("dead_share", "duplicate_share"):
        _, top = axes.get_ylim()
        axes.set_ylim(-0.02, min(1.02, max(0.2, top)))  # A narrower range would make tiny fractions look large.
    if not images_seen:
        ticks = sorted({x for curve in curves.values() for x in curve})
        axes.set_xticks(ticks, [f"{x:g}" for x in ticks])
        axes.minorticks_off()


def _count_images_seen(section: ReportSection) -> dict[str, float]:
    """Return the number of images that each condition, or its rule, learned from. It is empty unless all are known."""
    counts = {}
    for result in section.finished_results:
        count = layout.find_parent(section, result).mean_count("images_seen")
        if not count:
            return {}
        counts[result.name] = count
    return counts


def _plot_orientation_selectivity(section: ReportSection, specs: list[EvalSpec]) -> Iterator[NamedFigure]:
    """Yield plots of the cumulative distribution of the units' circular variance, with a panel for each layer."""
    macaque_handle = Line2D([], [], color="k", marker="D", markersize=5, linestyle="", label="quartiles of macaque V1")
    specs_by_figure = _group_ignoring(specs, "layer")
    for shared_spec, layer_specs in specs_by_figure.items():
        handles = [*layout.make_legend_handles(section, section.finished_results), macaque_handle]
        figure, panels = layout.make_panels(len(layer_specs), handles)
        for axes, spec in zip(panels, layer_specs, strict=True):
            _draw_orientation_panel(axes, section, spec)
        yield _name_figure(figure, shared_spec, list(specs_by_figure), is_distribution=True)


def _draw_orientation_panel(axes: Axes, section: ReportSection, spec: EvalSpec) -> None:
    axes.axvspan(_MACAQUE_QUARTILES[0], _MACAQUE_QUARTILES[2], color="0.93", zorder=0)
    axes.plot(_MACAQUE_QUARTILES, (0.25, 0.5, 0.75), "D", color="k", markersize=5, zorder=3)
    for result in section.finished_results:
        quantiles: list[float | None] = []  # Those of all the seeds together.
        for measurement in result.measurements_by_seed(spec).values():
            quantiles += measurement.lists.get("quantiles", [])
        if quantiles:
            variances = np.sort(np.array(quantiles, float))
            cumulative_fractions = (np.arange(len(variances)) + 0.5) / len(variances)
            axes.plot(variances, cumulative_fractions, **layout.choose_line_style(section, result))
    axes.set(xlim=(-0.02, 1.02), ylim=(0, 1), xlabel="circular variance", ylabel="cumulative fraction of units")
    axes.set_title(f"layer {spec.layer}" if spec.layer else "last layer")


def _plot_embeddings(section: ReportSection, specs: list[EvalSpec]) -> Iterator[NamedFigure]:
    """Yield a plot of the t-SNE embeddings of seed 0 for each spec, with a panel for each rule and control."""
    for spec in specs:
        embeddings = {}
        for result in section.finished_results:
            measurement = result.measurements_by_seed(spec).get(0)
            if measurement and measurement.lists:
                embeddings[result.name] = measurement.lists
        if embeddings:
            yield _name_figure(_draw_embeddings(section, spec, embeddings), spec, specs)


def _draw_embeddings(
    section: ReportSection, spec: EvalSpec, embeddings: dict[str, dict[str, list[float | None]]]
) -> Figure:
    """Draw each condition's embedding, which has the lists `x`, `y` and `label` with an entry per image."""
    labels = sorted({int(label or 0) for embedding in embeddings.values() for label in embedding["label"]})
    colours = layout.assign_colours(labels)
    handles = []
    if len(labels) <= _MAX_CLASSES_IN_LEGEND:
        class_names = section.results[next(iter(embeddings))].class_names
        for label in labels:
            # The run folder does not store the class names of an evaluation's other data set.
            text = layout.make_class_label(f"class {label}" if spec.data else class_names[label])
            handles.append(Line2D([], [], color=colours[label], marker="o", markersize=4, linestyle="", label=text))

    figure, panels = layout.make_panels(len(embeddings), handles, max_columns=4)
    for axes, (name, embedding) in zip(panels, embeddings.items(), strict=True):
        x = np.array(embedding["x"], float)
        y = np.array(embedding["y"], float)
        point_colours = [colours[int(label or 0)] for label in embedding["label"]]
        axes.scatter(x, y, s=7, c=point_colours, linewidths=0, rasterized=True)
        axes.set_title(format_title(section, section.results[name]), fontsize=8)
        axes.set_axis_off()
    return figure
