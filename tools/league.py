"""The league's table and chart, from its record."""

import io

from matplotlib import style
from matplotlib.figure import Figure
from matplotlib.lines import Line2D

from hpca_mode import learners
from hpca_mode.evaluation.locality.finding import locality
from hpca_mode.plugins.registry import Registry
from hpca_mode.report import formatting
from hpca_mode.report.analysis import Result, Section
from hpca_mode.report.collapse import collapsed_layers
from hpca_mode.report.edges import edges
from hpca_mode.report.tables import Rows
from hpca_mode.report.verdicts import verdicts
from tools.records import Records

FOLDER = "league"
_UNSUPERVISED, _SUPERVISED, _CONTROL = "#0b5fa5", "#c4570c", "0.55"
_READS = {
    "other_responses": "responses",
    "other_weights": "weights",
    "other_inputs": "inputs",
    "other_images": "images",
    "layers_above": "layers above",
}


def _mean(result: Result) -> float:
    assert result.summary is not None
    return result.summary.mean


def _ranked(section: Section) -> list[Result]:
    return sorted(section.rules, key=_mean, reverse=True)


def _floor(section: Section) -> Result:
    return max((one for one in section.results.values() if not one.settings.plastic), key=_mean)


def _title(result: Result) -> str:
    return result.condition.title or result.name


def _locality(result: Result) -> dict[str, str]:
    """With the options that tuning chose."""
    choice, is_whole = result.settings.choices[0], result.settings.learner_name != "layerwise"
    found = locality(choice.name, choice.options, Registry(), as_learner=is_whole)
    others = ", ".join(words for key, words in _READS.items() if getattr(found.reads, key))
    shares = found.shares_weights if is_whole else result.settings.layers[0].kind == "conv"
    return {
        "Labels": "yes" if found.reads.labels else "no",
        "Also reads": others or ("no layer above" if is_whole else "nothing"),
        "Shares weights": "yes" if shares else "no",
    }


def league_table(records: Records) -> Rows:
    section = records.section(FOLDER)
    judged = {verdict.condition: verdict.verdict for verdict in verdicts(section)}
    floor, bound = _mean(_floor(section)), _mean(section.results[learners.BOUND])
    rows = []
    for result in _ranked(section):
        settings, notes = result.settings, edges(result.tuned) if result.tuned else []
        if layers := collapsed_layers(section, result):
            notes.append(
                f"layer {' and '.join(map(str, layers))} collapsed in at least one seed, despite the wider search"
            )
        rows.append(
            {
                "Method": _title(result),
                "Accuracy (%)": formatting.mean_and_sd(result.summary),
                "Way to the bound": f"{(_mean(result) - floor) / (bound - floor):z.0%}",
                "Verdict": judged[result.name],
                "Epochs": str(settings.hebbian.epochs),
                "Whitened": "yes" if settings.whitens else "no",
                **_locality(result),
                "Note": "; ".join(notes),
            }
        )
    return rows


def league_floor(records: Records) -> str:
    floor = _floor(records.section(FOLDER))
    return f"{formatting.mean_and_sd(floor.summary)}, from `{floor.name}`"


def description(records: Records) -> str:
    """The figures that the chart shows."""
    results = records.section(FOLDER).results.values()
    return "; ".join(f"{one.name}: {formatting.mean_and_sd(one.summary)}" for one in results)


def png(records: Records) -> bytes:
    section = records.section(FOLDER)
    ranked = _ranked(section)
    with style.context(["default", {"font.size": 9}]):
        figure = Figure(figsize=(8, 1 + 0.21 * len(ranked)), layout="constrained")
        axes = figure.add_subplot()
        for row, result in enumerate(ranked):
            colour, seeds = _SUPERVISED if result.settings.supervised else _UNSUPERVISED, result.accuracies.values()
            axes.axhline(row, color="0.93", linewidth=0.6, zorder=0)
            axes.plot(list(seeds), [row] * len(seeds), "o", color=colour, alpha=0.6, markeredgewidth=0, markersize=5)
            if control := section.control(result):
                axes.plot(_mean(control), row, "x", color=_CONTROL, markersize=4)
        floor = axes.axvline(_mean(_floor(section)), color="0.3", linewidth=0.8, linestyle=":")
        bound = axes.axvline(_mean(section.results[learners.BOUND]), color="0.3", linewidth=0.8, linestyle="--")
        legend = {
            "Features learned without labels (a dot for each seed)": Line2D([], [], c=_UNSUPERVISED, ls="", marker="o"),
            "Features learned with labels": Line2D([], [], c=_SUPERVISED, ls="", marker="o"),
            "Its matched control": Line2D([], [], c=_CONTROL, ls="", marker="x"),
            "The best untrained network": floor,
            "Backpropagation": bound,
        }
        figure.legend(legend.values(), legend, frameon=False, loc="outside upper center", ncols=3)
        axes.set_yticks(range(len(ranked)), [_title(result) for result in ranked])
        images = ranked[0].done[0].counts["train_images"]
        axes.set(ylim=(len(ranked) - 0.5, -0.5), xlabel=f"CIFAR-10 test accuracy (%), from {images:,} training images")
        axes.tick_params(axis="y", length=0)
        axes.spines[["left", "top", "right"]].set_visible(False)
        content = io.BytesIO()
        figure.savefig(content, format="png", dpi=200, metadata={"Software": None, "Description": description(records)})
    return content.getvalue()
