"""The tables: as numbers for CSV, and as text for people."""

import re
from dataclasses import asdict
from typing import Any

import pandas as pd

from hpca_mode.config.display import as_text
from hpca_mode.config.evaluations import OWN, EvalSpec
from hpca_mode.report import classes, formatting
from hpca_mode.report.analysis import Result, Section, difference
from hpca_mode.report.statistics import Comparison, Interval, Summary
from hpca_mode.report.verdicts import verdicts

Rows = list[dict[str, str]]


def without_empty_columns(rows: Rows) -> Rows:
    return [{key: cell for key, cell in row.items() if any(other[key] for other in rows)} for row in rows]


def _by_ridge(result: Result) -> str:
    """Format the balanced accuracy, with its own number of seeds if some trials have no ridge that can be pooled."""
    if result.balanced is None:
        return ""
    text = formatting.mean_and_sd(result.balanced) + formatting.own_seeds(result.balanced.n, len(result.done))
    return f"{text} (layer {result.ridge_layer})" if result.ridge_layer else text


def verdict_text(section: Section) -> Rows:
    rows = []
    for verdict in verdicts(section):
        result, bounds = (
            section.results[verdict.condition],
            verdict.interval and formatting.interval(verdict.interval, "+.2f"),
        )
        rows.append(
            {
                "Condition": formatting.marked(result),
                "Verdict": verdict.verdict,
                "Accuracy (%)": formatting.mean_and_sd(result.summary),
                "Balanced, by ridge (%)": _by_ridge(result),
                "Gain": "" if verdict.gain is None else f"{verdict.gain:+.2f} {bounds or ''}".strip(),
                "Control": verdict.control or "",
                "n": str(verdict.n or ""),
                "Corrected p": "" if verdict.p is None else f"{verdict.p:.2g}",
                "Way to the bound": "" if verdict.share_of_bound is None else f"{verdict.share_of_bound:z.0%}",
                "Note": verdict.reason,
            }
        )
    return without_empty_columns(rows)


def summary_text(section: Section) -> Rows:
    rows = []
    for result in section.results.values():
        summary, n = result.summary, len(result.done)
        failed, reference = len(result.records) - n, None if result.settings.control else section.reference(result)
        rows.append(
            {
                "Condition": formatting.marked(result),
                "n": f"{n} ({failed} failed)" if failed else str(n),
                "Accuracy (%)": formatting.mean_and_sd(summary),
                "95% interval": formatting.interval(summary.ci) if summary and summary.ci else "",
                "Balanced, by ridge (%)": _by_ridge(result),
                "vs reference": formatting.gain(difference(result, reference), n),
                "vs control": formatting.gain(difference(result, section.control(result)), n),
                "Paper": formatting.paper_figure(result.name, section.paper(result)),
            }
        )
    return without_empty_columns(rows)


def kernel_text(section: Section) -> Rows:
    """What each rule did to its kernels, layer by layer."""
    forms = {
        "Weight change": ("weight_change", "{:.2g}"),
        "Angle turned": ("angle", "{:.1f}°"),
        "Length ratio": ("length_ratio", "{:.3g}"),
    }
    rows = [
        {"Condition": formatting.marked(result)}
        | {heading: ", ".join(map(form.format, result.by_layer(measure))) for heading, (measure, form) in forms.items()}
        for result in section.rules
        if result.done
    ]
    return without_empty_columns(rows)


def _readout(result: Result, point: EvalSpec) -> str:
    """Name an evaluation's classifier. It does not share the limit on the labels of the condition's own readout."""
    name = formatting.point_name(point)
    has_more_labels = result.settings.readout.labels_per_class and not point.labels_per_class
    return f"{name}, all labels" if has_more_labels and point.readout != OWN else name


def evaluation_text(section: Section) -> Rows:
    rows = [
        {
            "Evaluation": point.evaluation,
            "Readout": _readout(result, point),
            "Condition": formatting.marked(result, points=()),
            "Features saw": formatting.labels_seen(result) if result.saw_more_labels(point) else "",
            "n": str(len(values)),
            "Accuracy (%)": formatting.mean_and_sd(Summary.of(list(values.values()))),
            "vs control": formatting.gain(difference(result, section.control(result), point), len(values)),
            "vs blind": formatting.gain(difference(result, section.control(result, "blind"), point), len(values)),
        }
        for point in section.points
        for result in section.results.values()
        if (values := result.measured(point))
    ]
    return without_empty_columns(rows)


def tuning_text(section: Section) -> Rows:
    return [
        {
            "Condition": formatting.marked(result),
            "Trials": str(len(tuned.trials)),
            "Chosen": ", ".join(f"{key}={as_text(value)}" for key, value in tuned.best.values.items()),
            "Validation (%)": "all failed" if tuned.best.accuracy is None else f"{tuned.best.accuracy:.2f}",
            "Score": formatting.OBJECTIVES[tuned.objective],
        }
        for result in section.results.values()
        if (tuned := result.tuned)
    ]


def comparison_text(section: Section) -> Rows:
    return [
        {
            "Family": test.family,
            "A − B": f"{test.a} − {test.b}",
            "Test": test.result.test,
            "n": str(test.result.n),
            "Difference": f"{test.result.diff:+.2f}",
            "95% interval": formatting.interval(test.result.ci, "+.2f"),
            "t": formatting.number(test.result.t),
            "df": formatting.number(test.result.df, ".4g"),
            "p": formatting.number(test.result.p, ".3g"),
            "Holm p": formatting.number(test.holm, ".3g"),
            "Effect": formatting.number(test.result.effect),
            "Wilcoxon p": formatting.number(test.result.wilcoxon_p, ".3g") if test.result.test == "paired" else "",
        }
        for test in section.tests()
    ]


def error_rate_text(rows: list[dict[str, Any]]) -> Rows:
    """From `hpca bench --only verdicts`."""
    return [
        {
            "Classes": row["classes"],
            "Scored images": f"{row['images']:,}",
            "Seeds": row["seeds"],
            "False findings, equal networks": f"{row['false_with_equal_networks']:.1%}",
            "False findings, random labels": f"{row['false_with_random_labels']:.1%}",
            "Real gain": f"{row['real_gain']:+.2f}",
            "Found (power)": f"{row['power']:.1%}",
            "Denied": f"{row['real_gain_denied']:.1%}",
        }
        for row in rows
    ]


def _bounds(prefix: str, interval: Interval | None) -> dict[str, float | None]:
    return dict(zip((f"{prefix}_low", f"{prefix}_high"), interval or (None, None), strict=True))


def gain_numbers(prefix: str, comparison: Comparison | None) -> dict[str, float | None]:
    diff, bounds, n = (comparison.diff, comparison.ci, comparison.n) if comparison else (None, None, None)
    return {prefix: diff, **_bounds(prefix, bounds), f"{prefix}_n": n}


def where(section: Section) -> dict[str, str]:
    return {"dataset": section.dataset} | {
        key: getattr(section.kind, key) for key in ("split", "scale", "changes", "precision")
    }


def summary_numbers(section: Section) -> list[dict[str, Any]]:
    rows, judged = [], {verdict.condition: verdict.verdict for verdict in verdicts(section)}
    for result in section.results.values():
        summary, control, paper = result.summary, section.control(result), section.paper(result)
        rows.append(
            {
                "condition": result.name,
                **where(section),
                "dataset": result.condition.dataset,
                "backend": result.backend,
            }
            | (asdict(summary) if summary else {"n": 0, "mean": None, "sd": None})
            | _bounds("ci", summary.ci if summary else None)
            | {
                "reference": result.condition.reference,
                **gain_numbers("vs_reference", difference(result, section.reference(result))),
            }
            | {"control": control and control.name, **gain_numbers("vs_control", difference(result, control))}
            | {"paper": paper[0] if paper else None, "changed_nothing": result.inert}
            | {"verdict": judged.get(result.name), "share_of_bound": section.share_of_the_way(result)}
            | {"ridge_balanced_accuracy": result.balanced.mean if result.balanced else None}
            | {"chosen_on_scored_images": result.chosen_on_scored}
            | {"supervised": result.settings.supervised, "majority_rate": result.condition.majority_rate}
            | {"labels_per_class": result.settings.readout.labels_per_class}
            | {"saw_more_labels": result.saw_more_labels()}
            | {
                f"{measure}_{layer}": value
                for measure in ("weight_change", "angle", "length_ratio")
                for layer, value in enumerate(result.by_layer(measure), 1)
            }
        )
    return rows


def comparison_numbers(section: Section) -> list[dict[str, Any]]:
    return [
        {"family": test.family, "a": test.a, "b": test.b, **where(section)}
        | {key: value for key, value in asdict(test.result).items() if key != "ci"}
        | _bounds("ci", test.result.ci)
        | {"holm_p": test.holm}
        for test in section.tests()
    ]


def verdict_numbers(section: Section) -> list[dict[str, Any]]:
    lists = "interval", "reference_interval", "controls"
    return [
        {key: value for key, value in asdict(verdict).items() if key not in lists}
        | _bounds("interval", verdict.interval)
        | _bounds("reference_interval", verdict.reference_interval)
        | where(section)
        for verdict in verdicts(section)
    ]


def evaluation_numbers(section: Section) -> list[dict[str, Any]]:
    return [
        {"condition": result.name, **where(section), **point.model_dump(exclude={"digest", "measure", "to", "code"})}
        | asdict(Summary.of(list(values.values())))
        | gain_numbers("vs_control", difference(result, section.control(result), point))
        | gain_numbers("vs_blind", difference(result, section.control(result, "blind"), point))
        | {"saw_more_labels": result.saw_more_labels(point)}
        for point in section.points
        for result in section.results.values()
        if (values := result.measured(point))
    ]


def recall_numbers(section: Section) -> list[dict[str, Any]]:
    return [row | where(section) for row in classes.recall_numbers(section)]


def confusion_numbers(section: Section) -> list[dict[str, Any]]:
    return [row | where(section) for row in classes.confusion_numbers(section)]


def tuning_numbers(section: Section) -> list[dict[str, Any]]:
    return [
        {
            "condition": result.name,
            "trial": number,
            "validation_accuracy": trial.accuracy,
            "chosen": trial is tuned.best,
            "pruned": trial.pruned,
            "objective": tuned.objective,
        }
        | {key: value if isinstance(value, int | float) else as_text(value) for key, value in trial.values.items()}
        for result in section.results.values()
        if (tuned := result.tuned)
        for number, trial in enumerate(tuned.trials)
    ]


def as_csv(rows: list[dict[str, Any]]) -> str:
    """A spreadsheet runs a cell that starts like a formula, so such text gets a leading apostrophe."""

    def inert(cell: Any) -> Any:
        return f"'{cell}" if isinstance(cell, str) and cell.startswith(("=", "+", "-", "@", "\t", "\r")) else cell

    return str(pd.DataFrame(rows).map(inert).to_csv(index=False, lineterminator="\n")) if rows else ""


def markdown_text(text: str) -> str:
    return re.sub(r"([\\`*_|<>&]|\](?=\())", r"\\\1", " ".join(text.split()))


def as_markdown(rows: Rows) -> str:
    lines = [list(rows[0]), ["---"] * len(rows[0]), *[map(markdown_text, row.values()) for row in rows]]
    return "".join(f"| {' | '.join(line)} |\n" for line in lines)
