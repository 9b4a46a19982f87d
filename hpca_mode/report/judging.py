"""Decide whether each rule learns, by comparing it with its controls. docs/verdicts.md gives the procedure."""

from dataclasses import dataclass, field
from typing import NamedTuple

import numpy as np

from hpca_mode.report.analysis import Result, Section, why_not_compared
from hpca_mode.report.gains import Gain, Outcome, level, outcome
from hpca_mode.report.pooling import fitted_alike
from hpca_mode.report.statistics import Interval

#: Kernels that turned by fewer degrees than this count as those of their matched control.
UNTURNED = 0.1
#: The two figures that a verdict can rest on. Only trials that kept no predictions use the second.
RIDGE = "ridge's balanced accuracy, over seeds and images"
PROTOCOL = "the protocol's accuracy, over seeds alone"
#: The run format from which each control is needed for `learns`.
_NEEDED_SINCE = {"matched": 3, "blind": 3, "plain": 5}


class Contest(NamedTuple):
    """A rule's gain over one of its controls, or over its reference."""

    rival: Result
    #: `matched`, `none`, `blind`, `plain` or `reference`.
    kind: str
    gain: Gain
    rests_on: str
    #: Whether the two networks behave exactly alike in every seed.
    is_tie: bool


@dataclass
class Finding:
    """The outcome for one rule, with everything that led to it."""

    result: Result
    #: One for each control that has run. The first is against the matched control, or else the `none` control.
    contests: list[Contest]
    #: The number of verdicts that share the chance of a false finding.
    family: int
    against_reference: Contest | None = None
    outcome: Outcome = "undecided"
    deciding: Contest | None = None
    seeds_needed: int | None = None
    #: The names of the controls that `learns` would need, and that have not run.
    lacking: list[str] = field(default_factory=list)

    def alpha(self, contest: Contest) -> float:
        """Return the chance of a false finding that the contest may take."""
        return level(contest.gain.n, self.family)

    def interval(self, contest: Contest) -> Interval | None:
        """Return the interval of the contest's gain, at that level."""
        return contest.gain.interval(self.alpha(contest))

    def could_be_chance(self, contest: Contest) -> bool:
        """Return whether the contest's interval includes 0, or is undefined."""
        interval = self.interval(contest)
        return interval is None or interval[0] <= 0 <= interval[1]

    @property
    def rests_on(self) -> str:
        """The figure that the finding rests on, which is RIDGE or PROTOCOL."""
        if self.deciding:
            return self.deciding.rests_on
        return RIDGE if self.result.ridges else PROTOCOL

    @property
    def predates_plain_control(self) -> bool:
        """Whether a rule that whitens is judged without a plain control, because its release had none."""
        has_plain = any(contest.kind == "plain" for contest in self.contests)
        return self.result.settings.whitens and not has_plain and "plain" not in _needed_controls(self.result)


def is_unturned(result: Result) -> bool:
    """Return whether the rule left the directions of its kernels as they were.

    The angles cannot tell if the rule has a response of its own, or if an earlier release left out a bias.
    """
    has_bias = any(layer.bias for layer in result.settings.layers)
    responds = any(choice.responds for choice in result.settings.choices)
    angles_tell = not (has_bias or responds) or all(record.linear for record in result.done)
    if not result.done or not angles_tell:
        return False
    angles = result.by_layer("angle")
    return max(angles) < UNTURNED if angles else result.inert


def _contest(section: Section, result: Result, rival: Result | None, kind: str) -> Contest | None:
    """Pair the trials by seed. Return None if the two have no seed that can be paired."""
    if rival is None or why_not_compared(result, rival):
        return None
    seeds = sorted(result.accuracies.keys() & rival.accuracies.keys())
    if not seeds:
        return None

    ridges = [one.records[seed].ridge for one in (result, rival) for seed in seeds]
    digests = {ridge.scored for ridge in ridges if ridge}
    if not all(ridges) or len(digests) > 1:
        gain = Gain.of_scores(np.array([result.accuracies[seed] - rival.accuracies[seed] for seed in seeds]))
        return Contest(rival, kind, gain, PROTOCOL, gain.is_tie)

    ours = result.ridges
    theirs = rival.ridges
    seeds = [seed for seed in sorted(ours.keys() & theirs.keys()) if fitted_alike(ours[seed], theirs[seed])]
    if not seeds:
        return None
    scored = section.scored[digests.pop()]
    labels = np.array(scored.labels)
    our_hits = np.array([ours[seed].predictions for seed in seeds]) == labels
    their_hits = np.array([theirs[seed].predictions for seed in seeds]) == labels
    differences = our_hits.astype(np.int8) - their_hits

    curves = [(result.records[seed].curves, rival.records[seed].curves) for seed in seeds]
    same_training = all(our_curves and our_curves == their_curves for our_curves, their_curves in curves)
    twins = same_training or (kind == "matched" and is_unturned(result))
    gain = Gain.of_hits(differences, labels, np.array(scored.groups), twins)
    return Contest(rival, kind, gain, RIDGE, twins and not differences.any())


def _controls_to_beat(result: Result) -> list[str]:
    kinds = ["matched"]
    if result.settings.has_own_rule:
        kinds.append("blind")
    if result.settings.whitens:
        kinds.append("plain")
    return kinds


def _needed_controls(result: Result) -> list[str]:
    """Return the kinds of control that must have run. Earlier trials are judged by what their release had."""
    newest = max((record.format for record in result.done), default=0)
    return [kind for kind in _controls_to_beat(result) if newest >= _NEEDED_SINCE[kind]]


def _contests(section: Section, result: Result) -> list[Contest]:
    if result.chosen_on_scored:
        return []
    control = section.control(result)
    kind = "matched" if control and control.settings.control else "none"
    first = _contest(section, result, control, kind)
    if first is None:
        return []
    others = [_contest(section, result, section.control(result, kind), kind) for kind in _controls_to_beat(result)[1:]]
    return [first, *filter(None, others)]


def _decide(finding: Finding, useful: float) -> tuple[Contest, Outcome]:
    """Return the contest that decides, and its outcome.

    An exact tie with any control comes first, since the rule then owes nothing to the images. Harm is shown against
    the first control alone. A gain must hold against every control, so the weakest result decides.
    """
    for contest in finding.contests:
        if contest.is_tie:
            return contest, "no-gain"

    outcomes: list[tuple[Contest, Outcome]] = []
    for contest in finding.contests:
        found = outcome(finding.interval(contest), useful)
        if found == "harms" and contest is finding.contests[0]:
            return contest, found
        outcomes.append((contest, "no-gain" if found == "harms" else found))
    weakest_first = "no-gain", "undecided", "learns"
    return min(outcomes, key=lambda pair: (weakest_first.index(pair[1]), pair[0].gain.mean))


def _judge(section: Section, result: Result, contests: list[Contest], family: int) -> Finding:
    finding = Finding(result, contests, family)
    if contests:
        have = {contest.kind for contest in contests}
        finding.lacking = [f"{result.name}-{kind}" for kind in _needed_controls(result) if kind not in have]
        finding.deciding, finding.outcome = _decide(finding, section.useful_gain)
        if finding.outcome == "undecided":
            finding.seeds_needed = finding.deciding.gain.seeds_needed(section.useful_gain, family)
        if finding.outcome in ("learns", "harms") and is_unturned(result):
            finding.outcome = "undecided"
        if finding.outcome == "learns" and finding.lacking:
            finding.outcome = "undecided"

    reference = section.reference(result)
    if reference and not (result.chosen_on_scored or reference.chosen_on_scored):
        contest = _contest(section, result, reference, "reference")
        if contest and contest.rests_on == finding.rests_on:
            finding.against_reference = contest
    return finding


def findings(section: Section) -> list[Finding]:
    """Return a finding for each rule. Those that have a control share the chance of a false finding equally."""
    contests = [_contests(section, result) for result in section.rules]
    family = max(1, sum(map(bool, contests)))
    return [_judge(section, result, own, family) for result, own in zip(section.rules, contests, strict=True)]
