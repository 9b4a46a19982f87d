"""Results in words and short figures, the same on the terminal, in tables and on the page."""

import math
from collections.abc import Sequence

from hpca_mode.config.evaluations import ACCURACY, OWN, EvalSpec
from hpca_mode.report.analysis import GUESSED, Result, Section, hardware_of, why_not_compared
from hpca_mode.report.collapse import collapses
from hpca_mode.report.edges import edges
from hpca_mode.report.judging import PROTOCOL, RIDGE
from hpca_mode.report.statistics import Comparison, Interval, Summary
from hpca_mode.report.verdicts import Verdict
from hpca_mode.runs.tables import feature_labels_per_class

UNDEFINED = "undefined"
#: What the score of a tuning trial is, under each objective.
OBJECTIVES = {"ridge": "balanced accuracy, by ridge", "protocol": "accuracy", "both": "mean of the two accuracies"}


def counted(count: int, noun: str) -> str:
    """Return words such as `1 layer` or `3 layers`."""
    return f"{count:,} {noun}" if count == 1 else f"{count:,} {noun}s"


def labels_per_class(count: int | None) -> str:
    """Return words such as `10 labels per class`, or `all labels` for None."""
    return f"{counted(count, 'label')} per class" if count else "all labels"


def labels_seen(result: Result) -> str:
    """Return the labels that the features of a supervised condition learned from, in words."""
    if not result.done:
        return labels_per_class(result.settings.learning_labels_per_class)
    return labels_per_class(feature_labels_per_class(result.settings, result.done[0]))


def number(value: float | None, form: str = ".2f") -> str:
    return UNDEFINED if value is None else format(value, form)


def interval(bounds: Interval | None, form: str = ".2f") -> str:
    return UNDEFINED if bounds is None else f"[{bounds[0]:{form}}, {bounds[1]:{form}}]"


def form_for(values: list[float]) -> str:
    """A format that shows three digits of the largest."""
    largest = float(f"{max(map(abs, values), default=0):.3g}") or 1
    if not 1e-4 <= largest < 1e6:
        return ".2e"
    return f".{max(0, 2 - math.floor(math.log10(largest)))}f"


def amount(value: float | None, unit: str = "") -> str:
    """In three digits, with k, M, G and so on for each thousand."""
    if value is None:
        return ""
    rounded = float(f"{value:.3g}")
    thousands = min(6, int(math.log10(max(rounded, 1))) // 3)
    return f"{rounded / 1000**thousands:g} {' kMGTPE'[thousands].strip()}{unit}".strip()


def mean_and_sd(summary: Summary | None, form: str = ".2f") -> str:
    if summary is None:
        return "no result"
    return f"{summary.mean:{form}}" + ("" if summary.sd is None else f" ± {summary.sd:{form}}")


def own_seeds(own: int, n: int | None) -> str:
    """A figure's own number of seeds, where that is not its row's `n`."""
    return "" if n in (None, own) else f" (n = {own})"


def gain(comparison: Comparison | None, n: int | None = None, form: str = ".2f") -> str:
    if comparison is None:
        return ""
    bounds = f" {interval(comparison.ci, f'+{form}')}" if comparison.ci else ""
    return f"{comparison.diff:+{form}}{bounds}{own_seeds(comparison.n, n)}"


def marked(result: Result, points: Sequence[EvalSpec | None] = (None,)) -> str:
    """Return the condition's name, with what a reader must know of its figures.

    The figures are those of `points`, in which None stands for the condition's own readout.
    """
    marks = []
    if result.settings.supervised and not result.settings.is_control:
        marks.append("supervised")
        if any(map(result.saw_more_labels, points)):
            marks.append(f"features saw {labels_seen(result)}")
    if result.chosen_on_scored and not result.settings.is_control:
        marks.append("chosen on these images")
    return f"{result.name} ({', '.join(marks)})" if marks else result.name


def control_label(control: Result) -> str:
    """Return the words that stand for a kind of control in a legend or a LaTeX table."""
    return "no learning" if control.control_kind == "none" else f"{control.control_kind} control"


def display_name(section: Section, result: Result, points: Sequence[EvalSpec | None] = (None,)) -> str:
    """Return the name for a plot or a paper, which is the condition's `title` if it has one, with its marks."""
    parent, settings = section.reference(result), result.settings
    if settings.is_control and parent and not result.condition.title and result.name.startswith(f"{parent.name}-"):
        return f"{parent.condition.title or parent.name}, {control_label(result)}"
    return marked(result, points).replace(result.name, result.condition.title or result.name, 1)


def place(point: EvalSpec) -> str:
    """What a point reads."""
    parts = [point.layer and f"layer {point.layer}", point.to and f"to {point.to}", point.data and f"on {point.data}"]
    parts += [
        point.labels_per_class and labels_per_class(point.labels_per_class),
        None if point.at is None else f"at {point.at:.0%}",
        point.damage and f"{point.damage} {point.strength:g}",
    ]
    return ", ".join(str(part) for part in parts if part)


def point_name(point: EvalSpec) -> str:
    if point.readout == OWN:
        return "its own predictions"
    return ", ".join(filter(None, [point.readout if point.measure == ACCURACY else point.measure, place(point)]))


def paper_figure(name: str, figure: list[float] | None) -> str:
    remark = " (settings unknown)" if name in GUESSED else ""
    return f"{figure[0]:.2f} ± {figure[1]:.2f}{remark}" if figure else ""


def unequal_labels(section: Section) -> str:
    """Name the conditions whose readout has few labels, where the section's title cannot say it for all."""
    if section.labels_per_class:
        return ""
    names: dict[int, list[str]] = {}
    for result in section.results.values():
        count = result.settings.readout.labels_per_class
        follows_its_rule = result.settings.is_control and section.reference(result)
        if count and not follows_its_rule:
            names.setdefault(count, []).append(result.name)
    return " ".join(
        f"The readout has only {labels_per_class(count)} in {', '.join(alike)}." for count, alike in names.items()
    )


def heading(section: Section) -> str:
    """Return the section's title, with everything that qualifies it."""
    return " ".join(filter(None, [f"{section.title}.", unequal_labels(section), caveat(section)]))


def caveat(section: Section) -> str:
    """How the run was changed and, where it has conditions of the paper, whether it stands for the paper's protocol."""
    kind, sentences = section.kind, []
    if kind.scale == "custom" and kind.changes:
        sentences.append(f"Changed: {kind.changes}.")
    if not section.has_papers_conditions:
        if kind.base_scale == "quick":
            sentences.append("A reduced run.")
    elif section.is_papers_protocol:
        sentences.append("The paper's protocol.")
        if ours := [result.name for result in section.results.values() if result.past_the_paper]:
            sentences.append(f"It does not have these conditions: {', '.join(ours)}.")
    elif kind.scale == "paper" and kind.split == "test":
        sentences.append("Full-size settings on data that the paper does not use: not the paper's protocol.")
    else:
        sentences.append("A reduced or changed run: not the paper's protocol.")
    return " ".join(sentences)


def _confidence(level: float) -> str:
    """Format a level as a percentage, with enough decimals to show its distance from 100%."""
    decimals = max(1, -math.floor(math.log10(100 * (1 - level))))
    return f"{100 * level:.{decimals}f}%"


def basis(judged: list[Verdict]) -> str:
    """Say what a table of verdicts rests on."""
    bases = {verdict.rests_on for verdict in judged}
    levels = sorted({verdict.confidence for verdict in judged if verdict.confidence and verdict.interval})
    lines = []
    if RIDGE in bases:
        lines.append(
            "The gain is in points of ridge's balanced accuracy, and its interval covers both seeds and images."
        )
    if PROTOCOL in bases:
        lines.append(
            f"Trials of an earlier release kept no predictions, so their verdicts rest on {PROTOCOL}; "
            "run the study into a new folder for a current verdict."
        )
    if levels:
        shown = " or ".join(dict.fromkeys(map(_confidence, levels)))
        rules = sum(verdict.control is not None for verdict in judged)
        reasons = f"testing {rules} rules and for adding seeds later" if rules > 1 else "adding seeds later"
        lines.append(f"The intervals are {shown} rather than 95%, to correct for {reasons}.")
    return " ".join(lines)


def majority(section: Section) -> str:
    rates = sorted({f"{rate:.2f}%" for result in section.results.values() if (rate := result.condition.majority_rate)})
    return (
        f"The majority rate, the accuracy of always predicting the commonest class, is {' or '.join(rates)}."
        if rates
        else ""
    )


def _mixed_revisions(section: Section) -> list[str]:
    lines = []
    for result in section.results.values():
        group = [result, *filter(None, [section.control(result)])]
        if len(found := sorted({record.revision or "unrecorded" for one in group for record in one.done})) > 1:
            names = " and ".join(one.name for one in group)
            lines.append(f"The trials of {names} mix different revisions of hpca-mode's code ({', '.join(found)}).")
    return lines


def _versions(section: Section) -> list[str]:
    """Say which conditions have trials from before run format 5, and which trials are left out because of that."""
    lines = []
    if earlier := [result.name for result in section.rules if result.version == "earlier"]:
        lines.append(
            f"Warning: {', '.join(earlier)} ran with the controls of an earlier release, which can be wrong. "
            "Run the study into a new folder to get the current ones."
        )
    if counts := [f"{len(one.left_out)} of {one.name}" for one in section.results.values() if one.left_out]:
        lines.append(
            "Trials with the earlier controls are never pooled or paired with current ones, "
            f"so these trials are left out: {', '.join(counts)}."
        )
    return lines


def _machines(section: Section) -> list[str]:
    """Of a study that stands beside the bundled records."""
    results = section.results.values()
    yours = [result for result in results if result.folder.manifest().beside]
    if not yours:
        return []
    if not (recorded := [result for result in results if result not in yours]):
        return ["These rows have other data or settings than the recorded ones, so the two are not compared."]
    ours, theirs = "; ".join(hardware_of(recorded)), "; ".join(hardware_of(yours))
    verb = "the same hardware" if ours == theirs else f"different hardware: {theirs}"
    return [f"The recorded rows ran on {ours}. {', '.join(result.name for result in yours)} ran on {verb}."]


def _refusals(section: Section) -> list[str]:
    reasons: dict[str, str] = {}
    for result in section.results.values():
        for one in (one for by_seed in result.by_point.values() for one in by_seed.values() if one.refused):
            reasons.setdefault(result.name, f"The attack is refused for {result.name}: {one.refused}.")
    return list(reasons.values())


def warnings(section: Section) -> list[str]:
    """What a reader must know before trusting the tables."""
    results = section.results.values()
    low = [one.name for one in results if one.summary and one.summary.mean <= (one.condition.majority_rate or 0) + 1e-9]
    lines = [f"Warning: at or below the majority rate: {', '.join(low)}."] if low else []
    if copies := max((result.condition.duplicates or 0 for result in results), default=0):
        lines.append(f"Warning: {copies} of the scored images are exact duplicates of training images.")
    pairs = [(result, section.reference(result)) for result in results]
    pairs += [
        (section.results[a], section.results.get(b))
        for family in section.compare.values()
        for a, b in family
        if a in section.results
    ]
    lines += dict.fromkeys(reason for a, b in pairs if b and (reason := why_not_compared(a, b)))
    lines += [f"In the tuning of {one.name}, {remark}." for one in results if one.tuned for remark in edges(one.tuned)]
    for remarks in (_versions, collapses, _refusals, _mixed_revisions, _machines):
        lines += remarks(section)
    return lines


def failures(section: Section) -> list[str]:
    return [
        f"{result.name}, seed {seed}: {record.error}"
        for result in section.results.values()
        for seed, record in sorted(result.records.items())
        if record.status == "failed"
    ]
