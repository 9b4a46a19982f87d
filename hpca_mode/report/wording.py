"""Results in words and short figures, the same on the terminal, in tables and on the page."""

from typing import NamedTuple

from hpca_mode.report.analysis import GUESSED, Result, Section, difference
from hpca_mode.report.statistics import Comparison, Interval, Summary

UNDEFINED = "undefined"


def number(value: float | None, form: str = ".2f") -> str:
    return UNDEFINED if value is None else format(value, form)


def interval(bounds: Interval | None, form: str = ".2f") -> str:
    return UNDEFINED if bounds is None else f"[{bounds[0]:{form}}, {bounds[1]:{form}}]"


def mean_and_sd(summary: Summary | None) -> str:
    return (
        "no result"
        if summary is None
        else f"{summary.mean:.2f}" + ("" if summary.sd is None else f" ± {summary.sd:.2f}")
    )


def gain(comparison: Comparison | None) -> str:
    if comparison is None:
        return ""
    return f"{comparison.diff:+.2f}" + (f" {interval(comparison.ci, '+.2f')}" if comparison.ci else "")


def paper_figure(name: str, figure: list[float] | None) -> str:
    return f"{figure[0]:.2f} ± {figure[1]:.2f}" + " (settings unknown)" * (name in GUESSED) if figure else ""


def weight_change(result: Result) -> str:
    return ", ".join(f"{change:.2g}" for change in result.weight_change) + " (changed nothing)" * result.inert


def caveat(section: Section) -> str:
    if section.is_papers_protocol:
        ours = [result.name for result in section.results.values() if result.past_the_paper]
        if len(ours) == len(section.results):
            return "All of the data, under conditions that the paper does not have."
        return "The paper's protocol." + f" It does not have these conditions: {', '.join(ours)}." * bool(ours)
    if section.kind.scale == "paper" and section.kind.split == "test":
        return "Full-size settings on data that the paper does not use: not the paper's protocol."
    return "A reduced or changed run: not the paper's protocol."


class Verdict(NamedTuple):
    name: str
    tone: str  # good, bad or open
    headline: str
    details: list[str]


def _sign(comparison: Comparison | None) -> int:
    """+1 or −1 where the interval excludes 0."""
    return 0 if comparison is None or comparison.ci is None else (comparison.ci[0] > 0) - (comparison.ci[1] < 0)


def _against(comparison: Comparison, other: str) -> str:
    standing = {1: "Ahead of", -1: "Behind", 0: "Not clearly different from"}[_sign(comparison)]
    return f"{standing if comparison.ci else 'Against'} {other}: {gain(comparison)}."


def verdicts(section: Section) -> list[Verdict]:
    """For each rule: does it learn anything, and is it better?"""
    found = []
    for result in section.results.values():
        if not result.learns:
            continue
        control, reference = section.control(result), section.reference(result)
        learning, rivalry = difference(result, control), difference(result, reference)
        details = [
            _against(made, other.name) for made, other in ((learning, control), (rivalry, reference)) if made and other
        ]
        if not result.done:
            tone, headline = "bad", "has no result"
        elif result.inert:
            tone, headline = "bad", "changed nothing"
            details.insert(
                0,
                f"Its weights moved by {max(result.weight_change):.1e} of their size: these are random features.",
            )
        elif learning is None:
            tone, headline = "open", f"has no control here: --only {result.name}-none runs it"
        elif learning.n == 1:
            tone, headline = "open", "needs more than one seed for a verdict"
        else:
            tone, headline = {
                1: ("good", "beats its random start"),
                -1: ("bad", "is worse than its random start"),
                0: ("open", "shows no clear gain over its random start"),
            }[_sign(learning)]
        found.append(Verdict(result.name, tone, headline, details))
    return found


def failures(section: Section) -> list[str]:
    return [
        f"{result.name}, seed {seed}: {record.error}"
        for result in section.results.values()
        for seed, record in sorted(result.records.items())
        if record.status == "failed"
    ]
