"""The league's table and chart, from its record."""

import io

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hpca_mode.config.builtin_names import UPPER_BOUND
from hpca_mode.evaluation.locality.analysis import analyze_locality
from hpca_mode.plugins.registry import Registry
from hpca_mode.report.collapse import find_collapsed_layers
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.search_limits import describe_values_at_limits
from hpca_mode.report.section import ReportSection
from hpca_mode.report.tables.table import TextRows
from hpca_mode.report.verdicts import compute_verdicts
from tools.cells import format_mean
from tools.records import Records, get_title

FOLDER = "league"
_UNSUPERVISED = "#0b5fa5"
_SUPERVISED = "#c4570c"
_CONTROL = "0.55"
#: The words for each dependency in the column "Also reads".
_DEPENDENCIES = {
    "other_responses": "responses",
    "other_weights": "weights",
    "other_inputs": "inputs",
    "other_images": "images",
    "layers_above": "layers above",
}


def _mean(result: ConditionResult) -> float:
    assert result.summary is not None
    return result.summary.mean


def _ranked(section: ReportSection) -> list[ConditionResult]:
    return sorted(section.rules, key=_mean, reverse=True)


def _best_untrained(section: ReportSection) -> ConditionResult:
    return max((result for result in section.results.values() if not result.settings.plastic), key=_mean)


def _describe_locality(result: ConditionResult) -> dict[str, str]:
    """Return the columns on locality, for the options that tuning chose."""
    method = result.settings.rules_or_learner[0]
    is_learner = result.settings.learner_name != "layerwise"
    locality = analyze_locality(method.name, method.options, Registry(), as_learner=is_learner)
    also_reads = ", ".join(words for key, words in _DEPENDENCIES.items() if getattr(locality.dependencies, key))
    if not also_reads:
        also_reads = "no layer above" if is_learner else "nothing"
    shares_weights = locality.shares_weights if is_learner else result.settings.layers[0].kind == "conv"
    return {
        "Labels": "yes" if locality.dependencies.labels else "no",
        "Also reads": also_reads,
        "Shares weights": "yes" if shares_weights else "no",
    }


def _list_notes(section: ReportSection, result: ConditionResult) -> list[str]:
    notes = describe_values_at_limits(result.tuned) if result.tuned else []
    layers = " and ".join(map(str, find_collapsed_layers(section, result)))
    if layers:
        notes.append(f"layer {layers} collapsed in at least one seed, despite the wider search")
    return notes


def league_table(records: Records) -> TextRows:
    """Return the league's table, with the most accurate method first."""
    section = records.section(FOLDER)
    judged = {verdict.condition: verdict.verdict for verdict in compute_verdicts(section)}
    floor = _mean(_best_untrained(section))
    bound = _mean(section.results[UPPER_BOUND])
    rows = []
    for result in _ranked(section):
        settings = result.settings
        rows.append(
            {
                "Method": get_title(result),
                "Accuracy (%)": format_mean(result.summary),
                "Gap to backprop closed": f"{(_mean(result) - floor) / (bound - floor):z.0%}",
                "Verdict": judged[result.name],
                "Epochs": str(settings.hebbian.epochs),
                "Whitened": "yes" if settings.whitens else "no",
                **_describe_locality(result),
                "Note": "; ".join(_list_notes(section, result)),
            }
        )
    return rows


def league_floor(records: Records) -> str:
    """Return the accuracy and the name of the best untrained network."""
    floor = _best_untrained(records.section(FOLDER))
    return f"{format_mean(floor.summary)}, from `{floor.name}`"


def description(records: Records) -> str:
    """Return the figures that the chart shows."""
    results = records.section(FOLDER).results.values()
    return "; ".join(f"{result.name}: {format_mean(result.summary)}" for result in results)


def png(records: Records) -> bytes:
    """Draw the chart, and return the content of its PNG file."""
    section = records.section(FOLDER)
    ranked = _ranked(section)
    with style.context(["default", {"font.size": 9}]):
        figure = Figure(figsize=(8, 1 + 0.21 * len(ranked)), layout="constrained")
        axes = figure.add_subplot()
        for row, result in enumerate(ranked):
            colour = _SUPERVISED if result.settings.supervised else _UNSUPERVISED
            seeds = result.accuracies.values()
            axes.axhline(row, color="0.93", linewidth=0.6, zorder=0)
            axes.plot(list(seeds), [row] * len(seeds), "o", color=colour, alpha=0.6, markeredgewidth=0, markersize=5)
            control = section.find_control(result)
            if control:
                axes.plot(_mean(control), row, "x", color=_CONTROL, markersize=4)
        floor = axes.axvline(_mean(_best_untrained(section)), color="0.3", linewidth=0.8, linestyle=":")
        bound = axes.axvline(_mean(section.results[UPPER_BOUND]), color="0.3", linewidth=0.8, linestyle="--")
        legend = {
            "Features learned without labels (a dot for each seed)": Line2D([], [], c=_UNSUPERVISED, ls="", marker="o"),
            "Features learned with labels": Line2D([], [], c=_SUPERVISED, ls="", marker="o"),
            "Its matched control": Line2D([], [], c=_CONTROL, ls="", marker="x"),
            "The best untrained network": floor,
            "Backpropagation": bound,
        }
        figure.legend(legend.values(), legend, frameon=False, loc="outside upper center", ncols=3)
        axes.set_yticks(range(len(ranked)), [get_title(result) for result in ranked])
        images = ranked[0].finished_trials[0].counts["train_images"]
        axes.set(ylim=(len(ranked) - 0.5, -0.5), xlabel=f"CIFAR-10 test accuracy (%), from {images:,} training images")
        axes.tick_params(axis="y", length=0)
        axes.spines[["left", "top", "right"]].set_visible(False)
        content = io.BytesIO()
        figure.savefig(content, format="png", dpi=200, metadata={"Software": None, "Description": description(records)})
    return content.getvalue()
