"""Put each rule's verdict into one plain sentence. Every number in a sentence comes from the same figure."""

from hpca_mode.report.analysis import Section
from hpca_mode.report.judging import RIDGE, Contest, Finding, is_unturned

_OUTCOMES = {
    "learns": "learns",
    "no-gain": "shows no useful gain",
    "harms": "harms the features",
    "undecided": "is undecided",
}
_CONTROLS = {
    "matched": "the same network with random weights",
    "none": "the untrained network",
    "blind": "the same network trained on noise",
    "plain": "the untrained network without whitening",
}


def _score(finding: Finding) -> str:
    result = finding.result
    if finding.rests_on == RIDGE and result.balanced:
        layer = f" from layer {result.ridge_layer}" if result.ridge_layer else ""
        return f"{result.balanced.mean:.1f}% balanced accuracy{layer}"
    assert result.summary is not None
    return f"{result.summary.mean:.1f}% accuracy"


def _distance(contest: Contest, rival: str) -> str:
    """Return words such as `3.4 points above softhebb`."""
    if contest.is_tie:
        return f"exactly level with {rival}"
    size = abs(contest.gain.mean)
    if size < 0.05:
        return f"about level with {rival}"
    return f"{size:.1f} points {'above' if contest.gain.mean > 0 else 'below'} {rival}"


def _chance(finding: Finding, contest: Contest) -> str:
    """Return a remark in brackets if the difference may be luck."""
    if contest.is_tie or not finding.could_be_chance(contest):
        return ""
    return " (on one seed)" if contest.gain.n == 1 else " (within chance)"


def _against_control(finding: Finding) -> str:
    deciding = finding.deciding
    if deciding is None:
        return ""
    return _distance(deciding, _CONTROLS[deciding.kind]) + _chance(finding, deciding)


def _against_reference(finding: Finding) -> str:
    contest = finding.against_reference
    if contest is None:
        return ""
    return _distance(contest, contest.rival.name) + _chance(finding, contest)


def _claim(finding: Finding) -> str:
    """Return the verdict in words, with whatever qualifies it."""
    result = finding.result
    if result.chosen_on_scored:
        return "gets no verdict, because it was tuned on the images that score it"
    if finding.deciding is None:
        return "is undecided, because it has no control to be compared with"
    claim = _OUTCOMES[finding.outcome]
    if finding.outcome == "undecided" and not finding.could_be_chance(finding.deciding):
        claim += ", because its kernels did not turn" if is_unturned(result) else ", because a control is missing"
    if result.version == "earlier":
        claim += " (by the controls of an earlier release, which can be wrong)"
    return claim


def sentence(section: Section, finding: Finding) -> str:
    """Say whether the rule learns, by how much, and how it compares with its reference.

    For example: "mine learns: it reaches 90.9% balanced accuracy, 3.4 points above the same network with random
    weights, and 0.3 points below softhebb (within chance)."
    """
    result = finding.result
    if not result.done:
        return f"{result.name} has no result" + (": all of its trials failed." if result.records else " yet.")

    subject = f"{result.name} (supervised)" if result.settings.supervised else result.name
    comparisons = ", and ".join(filter(None, [_against_control(finding), _against_reference(finding)]))
    text = f"{subject} {_claim(finding)}: it reaches {_score(finding)}"
    if comparisons:
        text += f", {comparisons}"
    reference = section.reference(result)
    if reference and reference.done and finding.against_reference is None:
        text += f"; it cannot be compared with {reference.name}"
    return f"{text}."
