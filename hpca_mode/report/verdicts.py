"""Each rule's verdict, in the form that the tables and the JSON give it. docs/verdicts.md describes the keys."""

from dataclasses import asdict, dataclass, field
from typing import Any

from hpca_mode.report.advice import advice
from hpca_mode.report.analysis import Section
from hpca_mode.report.gains import ALPHA, Gain, Outcome
from hpca_mode.report.judging import PROTOCOL, Finding, findings, is_unturned
from hpca_mode.report.pooling import Version
from hpca_mode.report.sentences import sentence
from hpca_mode.report.statistics import Interval


@dataclass
class Verdict:
    condition: str
    verdict: Outcome = "undecided"
    #: `n`, `gain`, `interval` and `p` all belong to `control`, the one of the `controls` that decided.
    n: int = 0
    control: str | None = None
    controls: list[str] = field(default_factory=list)
    gain: float | None = None
    #: Its level is `confidence`. Like `p`, it is corrected for the number of verdicts and for adding seeds later.
    interval: Interval | None = None
    p: float | None = None
    #: About how many seeds, in all, would settle an undecided verdict.
    seeds_needed: int | None = None
    supervised: bool = False
    share_of_bound: float | None = None
    reason: str = ""
    rests_on: str | None = None
    confidence: float | None = None
    balanced_accuracy: float | None = None
    #: What `control` is to this rule: `matched`, `none`, `blind` or `plain`.
    control_kind: str | None = None
    #: It is `earlier` for a learner or a supervised condition whose trials are from before run format 5.
    controls_version: Version = "current"
    #: The trials of the rule and its controls that are not used, because they have the other version.
    trials_left_out: int = 0
    #: The layer that ridge read, counted from 1, where that is not the last one.
    layer: int | None = None
    labels_per_class: int | None = None
    #: The gain over the reference, on the same figure and with the same correction as `gain`.
    reference: str | None = None
    reference_gain: float | None = None
    reference_interval: Interval | None = None
    #: The verdict in one plain sentence, and what to try next.
    sentence: str = ""
    advice: str = ""


def _why_undecided(gain: Gain, seeds_needed: int | None) -> str:
    if seeds_needed:
        return f"about {seeds_needed} seeds would settle it"
    if not gain.has_spread:
        return "one seed has no spread" if gain.n == 1 else "the differences have no spread"
    if gain.image_variance:
        return "it takes more scored images to settle it, not only more seeds"
    return "more seeds are unlikely to settle it"


def _notes_on_outcome(section: Section, finding: Finding) -> list[str]:
    result = finding.result
    deciding = finding.deciding
    if not result.done:
        return ["has no result"]
    if deciding is None:
        if section.control(result) or result.version == "earlier":
            return ["has no control that can be paired with it"]
        return [f"has no control here: --only {result.name}-matched runs it"]

    notes = []
    if finding.outcome == "no-gain":
        notes.append("ties in every seed" if deciding.is_tie else f"a gain of {section.useful_gain:g} is ruled out")
    if finding.outcome == "undecided" and finding.could_be_chance(deciding):
        notes.append(_why_undecided(deciding.gain, finding.seeds_needed))
    if finding.outcome == "undecided" and finding.lacking:
        flag = "" if result.version == "earlier" else "--only "
        notes.append("needs " + " and ".join(flag + name for name in finding.lacking))
    if finding.predates_plain_control:
        notes.append("no plain control was run")
    if finding.contests[0].kind == "none":
        notes.append("its control is unmatched, with learning off")
    if deciding.rests_on == PROTOCOL:
        notes.append(f"rests on {PROTOCOL}")
    return notes


def _reason(section: Section, finding: Finding) -> str:
    """Return the note in the table of verdicts."""
    result = finding.result
    if result.chosen_on_scored:
        return "no verdict, since its settings were chosen on these images"
    notes = []
    if is_unturned(result):
        notes.append("changed nothing" if result.inert else "its kernels did not turn")
    notes += _notes_on_outcome(section, finding)
    if result.ridge_layer:
        notes.append(f"ridge read layer {result.ridge_layer}, since the last layer is no wider than the classes")
    if result.version == "earlier":
        notes.append("has the earlier controls, which can be wrong: run it into a new folder")
    if count := section.trials_left_out(result):
        age = "newer" if result.version == "earlier" else "earlier"
        notes.append(f"1 {age} trial is left out" if count == 1 else f"{count} {age} trials are left out")
    return "; ".join(notes)


def _verdict(section: Section, finding: Finding) -> Verdict:
    result = finding.result
    verdict = Verdict(
        result.name,
        finding.outcome,
        controls=[contest.rival.name for contest in finding.contests],
        seeds_needed=finding.seeds_needed,
        supervised=result.settings.supervised,
        share_of_bound=section.share_of_the_way(result),
        reason=_reason(section, finding),
        balanced_accuracy=result.balanced.mean if result.balanced else None,
        controls_version=result.version or "current",
        trials_left_out=section.trials_left_out(result),
        layer=result.ridge_layer,
        labels_per_class=result.settings.readout.labels_per_class,
        reference=result.condition.reference,
        sentence=sentence(section, finding),
        advice=advice(section, finding),
    )
    if deciding := finding.deciding:
        alpha = finding.alpha(deciding)
        verdict.control = deciding.rival.name
        verdict.control_kind = deciding.kind
        verdict.rests_on = deciding.rests_on
        verdict.n = deciding.gain.n
        verdict.gain = deciding.gain.mean
        verdict.interval = finding.interval(deciding)
        verdict.confidence = 1 - alpha
        verdict.p = None if deciding.gain.p is None else min(1.0, deciding.gain.p * ALPHA / alpha)
    if finding.against_reference:
        verdict.reference_gain = finding.against_reference.gain.mean
        verdict.reference_interval = finding.interval(finding.against_reference)
    return verdict


def verdicts(section: Section) -> list[Verdict]:
    """Return a verdict for each condition that has a rule."""
    return [_verdict(section, finding) for finding in findings(section)]


def as_json(sections: list[Section]) -> dict[str, Any]:
    """Return what `hpca report --json` prints."""
    rows = []
    for section in sections:
        where = {"dataset": section.dataset, "split": section.kind.split, "scale": section.kind.scale}
        rows += [asdict(one) | where | {"useful_gain": section.useful_gain} for one in verdicts(section)]
    return {"verdicts": rows}
