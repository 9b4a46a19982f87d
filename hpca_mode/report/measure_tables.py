"""The tables of what a rule learned, of what that cost, and of the order of its classes."""

from collections.abc import Iterator
from dataclasses import asdict
from typing import Any

from hpca_mode.config.evaluations import ACCURACY, EvalSpec
from hpca_mode.report import formatting
from hpca_mode.report.analysis import Result, Section, difference, ridge_difference
from hpca_mode.report.statistics import Comparison, Summary
from hpca_mode.report.tables import Rows, gain_numbers, where, without_empty_columns

#: Heading → its key in a record's `counts`.
_COUNTS = {
    "Parameters": "feature_parameters",
    "Readout's parameters": "readout_parameters",
    "Operations an image": "image_operations",
    "Images seen": "images_seen",
    "Operations to learn": "learning_operations",
    "Peak memory": "peak_bytes",
}


def _measured(section: Section) -> Iterator[tuple[EvalSpec, str, Result, dict[int, float]]]:
    for point in (point for point in section.points if point.measure != ACCURACY):
        for row in section.rows(point):
            for result in section.results.values():
                if any(row in one.rows for one in result.measurements(point).values()):
                    yield point, row, result, result.measured(point, row)


def _summary(values: dict[int, float]) -> Summary | None:
    return Summary.of(list(values.values())) if values else None


def measure_text(section: Section) -> Rows:
    """A control has a column in its condition's row. It has a row only if it is nobody's control."""
    rows = []
    in_a_column = {
        one.name for rule in section.rules for one in (section.control(rule), section.control(rule, "blind")) if one
    }
    for point, row, result, values in _measured(section):
        if result.name in in_a_column:
            continue
        control, blind = section.control(result), section.control(result, "blind")
        of_control = control.measured(point, row) if control else {}
        form = formatting.form_for([*values.values(), *of_control.values()])
        rows.append(
            {
                "Evaluation": point.evaluation,
                "Measure": row,
                "Of": formatting.place(point) or "last layer",
                "Condition": formatting.marked(result),
                "n": str(len(values)),
                "Value": formatting.mean_and_sd(_summary(values), form) if values else formatting.UNDEFINED,
                "Its control's": formatting.mean_and_sd(_summary(of_control), form) if of_control else "",
                "vs control": formatting.gain(difference(result, control, point, row), len(values), form),
                "vs blind": formatting.gain(difference(result, blind, point, row), len(values), form),
            }
        )
    return without_empty_columns(rows)


def measure_numbers(section: Section) -> list[dict[str, Any]]:
    return [
        {"condition": result.name, **where(section)}
        | point.model_dump(include={"evaluation", "at", "data", "grid", "images", "to"})
        | {"layer": point.layer or result.condition.depth, "measure": row}
        | (asdict(summary) if (summary := _summary(values)) else {"n": 0, "mean": None, "sd": None})
        | gain_numbers("vs_control", difference(result, section.control(result), point, row))
        | gain_numbers("vs_blind", difference(result, section.control(result, "blind"), point, row))
        for point, row, result, values in _measured(section)
    ]


def _costed(section: Section) -> list[Result]:
    return [result for result in section.results.values() if result.count("image_operations") is not None]


def cost_text(section: Section) -> Rows:
    return [
        {"Condition": formatting.marked(result)}
        | {
            heading: formatting.amount(result.count(key), "B" if key == "peak_bytes" else "")
            for heading, key in _COUNTS.items()
        }
        for result in _costed(section)
    ]


def cost_numbers(section: Section) -> list[dict[str, Any]]:
    return [
        {"condition": result.name, **where(section)} | {key: result.count(key) for key in _COUNTS.values()}
        for result in _costed(section)
    ]


def _against_shuffled(section: Section) -> Iterator[tuple[Result, Result, Comparison | None, Comparison | None]]:
    """With the difference in the protocol's accuracy, and in ridge's balanced accuracy."""
    for result in section.rules:
        if result.done and (twin := section.shuffled(result)):
            yield result, twin, difference(result, twin), ridge_difference(result, twin)


def order_text(section: Section) -> Rows:
    return [
        {
            "Condition": formatting.marked(result),
            "Reference": twin.name,
            "By class (%)": formatting.mean_and_sd(result.summary),
            "Shuffled (%)": formatting.mean_and_sd(twin.summary),
            "vs shuffled": formatting.gain(by_protocol, len(result.done)),
            "vs shuffled, by ridge": formatting.gain(by_ridge, len(result.done)),
        }
        for result, twin, by_protocol, by_ridge in _against_shuffled(section)
    ]


def order_numbers(section: Section) -> list[dict[str, Any]]:
    return [
        {"condition": result.name, "shuffled": twin.name, **where(section)}
        | gain_numbers("vs_shuffled", by_protocol)
        | gain_numbers("ridge_vs_shuffled", by_ridge)
        for result, twin, by_protocol, by_ridge in _against_shuffled(section)
    ]


def turn_numbers(section: Section) -> list[dict[str, Any]]:
    return [
        {
            "condition": result.name,
            "after_class": result.classes[turn],
            "class": name,
            "recall": recall,
            **where(section),
        }
        for result in section.rules
        for turn, recalls in result.recalls_by_turn.items()
        for name, recall in zip(result.classes, recalls, strict=True)
    ]
