"""Each rule's verdict, in the form that the tables and the JSON give it. docs/verdicts.md describes the keys."""

from dataclasses import asdict, dataclass, field
from typing import Any

from hpca_mode.report.advice import write_advice
from hpca_mode.report.decisions import PROTOCOL_METRIC, ControlComparison, Decision, decide_all, kernels_kept_direction
from hpca_mode.report.gains import ALPHA, Gain, Outcome
from hpca_mode.report.pooling import Version
from hpca_mode.report.section import ReportSection
from hpca_mode.report.sentences import write_sentence
from hpca_mode.report.statistics import Interval
from hpca_mode.report.upper_bound import fraction_of_gap_closed


@dataclass
class Verdict:
    """The verdict on one rule. Its fields are the keys of `hpca report --json` and the columns of verdicts.csv."""

    condition: str
    verdict: Outcome = "undecided"
    #: The number of seeds that the rule shares with `control`.
    n: int = 0
    #: The one of the `controls` that decided the verdict. `gain`, `interval` and `p` refer to it.
    control: str | None = None
    controls: list[str] = field(default_factory=list)
    gain: float | None = None
    #: Its level is `confidence`. Like `p`, it is corrected for the number of verdicts and for adding seeds later.
    interval: Interval | None = None
    p: float | None = None
    #: About how many seeds, in total, would settle an undecided verdict.
    seeds_needed: int | None = None
    supervised: bool = False
    #: The fraction of the gap between an untrained network and backpropagation that the rule closes.
    share_of_bound: float | None = None
    #: The note in the table of verdicts.
    reason: str = ""
    #: The metric that was compared.
    rests_on: str | None = None
    confidence: float | None = None
    balanced_accuracy: float | None = None
    #: The kind of `control`: `matched`, `none`, `blind` or `plain`.
    control_kind: str | None = None
    #: It is `earlier` for a learner or a supervised condition whose trials predate run format 5.
    controls_version: Version = "current"
    #: The number of trials of the rule and its controls that are not used, because they have the other version.
    trials_left_out: int = 0
    #: The layer that the ridge readout read, counted from 1, if that is not the last layer.
    layer: int | None = None
    labels_per_class: int | None = None
    #: The rule's reference, and the gain over it, in the same metric and with the same correction as `gain`.
    reference: str | None = None
    reference_gain: float | None = None
    reference_interval: Interval | None = None
    #: The verdict in one sentence, and what to try next.
    sentence: str = ""
    advice: str = ""


def compute_verdicts(section: ReportSection) -> list[Verdict]:
    """Return a verdict for each condition that is not a control, a baseline or a cell of a sweep."""
    return [_make_verdict(section, decision) for decision in decide_all(section)]


def verdicts_to_json(sections: list[ReportSection]) -> dict[str, Any]:
    """Return the object that `hpca report --json` prints."""
    rows = []
    for section in sections:
        section_fields = {
            "dataset": section.dataset,
            "split": section.key.split,
            "scale": section.key.scale,
            "useful_gain": section.useful_gain,
        }
        rows += [asdict(verdict) | section_fields for verdict in compute_verdicts(section)]
    return {"verdicts": rows}


def _make_verdict(section: ReportSection, decision: Decision) -> Verdict:
    result = decision.result
    verdict = Verdict(
        condition=result.name,
        verdict=decision.outcome,
        controls=[comparison.control.name for comparison in decision.comparisons],
        seeds_needed=decision.seeds_needed,
        supervised=result.settings.supervised,
        share_of_bound=fraction_of_gap_closed(section, result),
        reason=_write_reason(section, decision),
        balanced_accuracy=result.ridge_summary.mean if result.ridge_summary else None,
        controls_version=result.version or "current",
        trials_left_out=section.count_left_out_trials(result),
        layer=result.ridge_layer,
        labels_per_class=result.settings.readout.labels_per_class,
        reference=result.condition.reference,
        sentence=write_sentence(section, decision),
        advice=write_advice(section, decision),
    )
    deciding = decision.deciding
    if deciding:
        alpha = decision.alpha(deciding)
        verdict.control = deciding.control.name
        verdict.control_kind = deciding.kind
        verdict.rests_on = deciding.metric
        verdict.n = deciding.gain.n
        verdict.gain = deciding.gain.mean
        verdict.interval = decision.interval(deciding)
        verdict.confidence = 1 - alpha
        if deciding.gain.p is not None:
            verdict.p = min(1.0, deciding.gain.p * ALPHA / alpha)  # Scaled so that it can be compared with ALPHA.
    if decision.reference_comparison:
        verdict.reference_gain = decision.reference_comparison.gain.mean
        verdict.reference_interval = decision.interval(decision.reference_comparison)
    return verdict


def _write_reason(section: ReportSection, decision: Decision) -> str:
    result = decision.result
    if result.tuned_on_scored_images:
        return "no verdict, because its settings were chosen on these images"

    notes = []
    if kernels_kept_direction(result):
        notes.append("changed nothing" if result.weights_unchanged else "its kernels did not change direction")
    if decision.deciding:
        notes += _explain_outcome(decision, decision.deciding, section.useful_gain)
    else:
        notes.append(_explain_missing_comparison(section, decision))
    if result.ridge_layer:
        notes.append(
            f"the ridge readout uses layer {result.ridge_layer}, "
            "because the last layer has no more outputs than there are classes"
        )
    if result.version == "earlier":
        notes.append("has the controls of an earlier release, which can be wrong: run it again in a new folder")

    n_left_out = section.count_left_out_trials(result)
    if n_left_out:
        age = "newer" if result.version == "earlier" else "earlier"
        notes.append(f"1 {age} trial is left out" if n_left_out == 1 else f"{n_left_out} {age} trials are left out")
    return "; ".join(notes)


def _explain_missing_comparison(section: ReportSection, decision: Decision) -> str:
    result = decision.result
    if not result.finished_trials:
        return "has no result"
    if section.find_control(result) or result.version == "earlier":
        return "has no control that can be paired with it"
    return f"has no control: run one with --only {result.name}-matched"


def _explain_outcome(decision: Decision, deciding: ControlComparison, useful_gain: float) -> list[str]:
    notes = []
    if decision.outcome == "no-gain":
        unit = "point" if useful_gain == 1 else "points"
        notes.append("ties in every seed" if deciding.is_tie else f"a gain of {useful_gain:g} {unit} is ruled out")
    if decision.outcome == "undecided" and not decision.is_significant(deciding):
        notes.append(_explain_undecided(deciding.gain, decision.seeds_needed))
    if decision.outcome == "undecided" and decision.missing_controls:
        flag = "" if decision.result.version == "earlier" else "--only "
        notes.append("needs " + " and ".join(flag + name for name in decision.missing_controls))
    if decision.predates_plain_control:
        notes.append("no plain control was run")
    if decision.comparisons[0].kind == "none":
        notes.append("its control is the untrained network, not a matched one")
    if deciding.metric == PROTOCOL_METRIC:
        notes.append(f"based on {PROTOCOL_METRIC}")
    return notes


def _explain_undecided(gain: Gain, seeds_needed: int | None) -> str:
    if seeds_needed:
        return f"about {seeds_needed} seeds would settle it"
    if gain.n == 1:
        return "a single seed gives no confidence interval"
    if not gain.has_variance:
        return "the gain is the same in every seed, so it has no confidence interval"
    if gain.image_variance:
        return "settling it needs more scored images, not only more seeds"
    return "more seeds are unlikely to settle it"
