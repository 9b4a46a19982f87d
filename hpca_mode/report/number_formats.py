"""Format numbers in the same way on the terminal, in the tables and on the page."""

import math
from dataclasses import dataclass, replace
from typing import Self

from hpca_mode.report.statistics import Interval, Summary

UNDEFINED = "undefined"
_SI_PREFIXES = "", "k", "M", "G", "T", "P", "E"


@dataclass(frozen=True)
class FormattedNumber:
    """A number as text, such as `+1.20 [+0.90, +1.50] (n = 3)`.

    The parts are kept separate, so that LaTeX can align the values and a narrow terminal can drop the intervals.
    """

    value: str
    sd: str = ""
    interval: str = ""
    #: Short remarks, each of which is shown in parentheses.
    remarks: tuple[str, ...] = ()

    @property
    def details(self) -> str:
        """Everything that follows the value."""
        parts = [f"± {self.sd}" if self.sd else "", self.interval]
        parts += [f"({remark})" for remark in self.remarks]
        return " ".join(filter(None, parts))

    def with_remark(self, remark: str) -> Self:
        """Return a copy with one more remark."""
        return replace(self, remarks=(*self.remarks, remark))

    def with_sample_size(self, n: int | None, row_n: int) -> Self:
        """Add the remark `n = …` if this number comes from other seeds than the `row_n` that its table row states."""
        return self if n in (None, row_n) else self.with_remark(f"n = {n}")

    def __str__(self) -> str:
        return f"{self.value} {self.details}".strip()


def format_number(value: float | None, spec: str = ".2f") -> str:
    """Format a number with a format specification, or return `undefined` for None."""
    return UNDEFINED if value is None else format(value, spec)


def format_interval(interval: Interval | None, spec: str = ".2f") -> str:
    """Format an interval as `[low, high]`, or return `undefined` for None."""
    if interval is None:
        return UNDEFINED
    low, high = interval
    return f"[{low:{spec}}, {high:{spec}}]"


def format_summary(summary: Summary | None, spec: str = ".2f") -> FormattedNumber:
    """Format a sample as `mean ± SD`, or as `no result` for None."""
    if summary is None:
        return FormattedNumber("no result")
    sd = "" if summary.sd is None else format(summary.sd, spec)
    return FormattedNumber(format(summary.mean, spec), sd=sd)


def format_gain(gain: float | None, interval: Interval | None, spec: str = ".2f") -> FormattedNumber:
    """Format a difference with its sign, followed by its interval if it has one. The text is empty for None."""
    if gain is None:
        return FormattedNumber("")
    signed_spec = f"+{spec}"
    interval_text = format_interval(interval, signed_spec) if interval else ""
    return FormattedNumber(format(gain, signed_spec), interval=interval_text)


def choose_format_spec(values: list[float]) -> str:
    """Return a format specification that shows three significant digits of the largest value."""
    largest = _round_to_three_digits(max(map(abs, values), default=0)) or 1
    if not 1e-4 <= largest < 1e6:
        return ".2e"
    decimals = max(0, 2 - math.floor(math.log10(largest)))
    return f".{decimals}f"


def format_with_si_prefix(value: float | None, unit: str = "") -> str:
    """Format a number to three significant digits, as in `12.3 GB`. The text is empty for None."""
    if value is None:
        return ""
    rounded = _round_to_three_digits(value)
    power = min(int(math.log10(max(rounded, 1))) // 3, len(_SI_PREFIXES) - 1)
    return f"{rounded / 1000**power:g} {_SI_PREFIXES[power]}{unit}".strip()


def format_count(count: int, noun: str) -> str:
    """Return a phrase such as `1 layer` or `3 layers`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def _round_to_three_digits(value: float) -> float:
    return float(f"{value:.3g}")
