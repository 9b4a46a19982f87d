"""Does a rule learn anything? docs/verdicts.md gives the procedure and its error rates."""

from dataclasses import asdict, dataclass, field, replace
from itertools import combinations
from typing import Any, Literal

from scipy import stats

from hpca_mode.report.analysis import Result, Section, difference
from hpca_mode.report.statistics import Comparison, Interval, holm

ALPHA = 0.05
#: Degrees. Kernels that turned by less are their matched control's.
UNTURNED = 0.1
#: The normal quantile for a chance of 80% that further seeds settle a verdict.
_POWER = 0.84
_MOST_SEEDS = 1000
#: Seeds of the repeated studies in which the error rates are measured.
STUDY_SIZES = 3, 5


@dataclass
class Verdict:
    condition: str
    verdict: Literal["learns", "no-gain", "harms", "undecided"] = "undecided"
    #: Seeds that the condition shares with `control`, the one of its `controls` that it gains least over.
    n: int = 0
    control: str | None = None
    controls: list[str] = field(default_factory=list)
    gain: float | None = None
    #: At 95%, for this gain alone. `p` is corrected for the number of verdicts.
    interval: Interval | None = None
    p: float | None = None
    #: Of an undecided verdict: about how many seeds, in all, would settle it.
    seeds_needed: int | None = None
    supervised: bool = False
    share_of_bound: float | None = None
    reason: str = ""


def seeds_needed(gain: Comparison, useful: float, alpha: float) -> int:
    """Enough to tell the gain from 0, or to rule the useful gain out, if its mean and spread stay as they are."""
    if gain.error is None:
        return gain.n + 2
    sd, distance = gain.error * gain.n**0.5, max(abs(gain.diff), useful - gain.diff)
    enough = (
        n for n in range(gain.n + 1, _MOST_SEEDS) if (stats.t.isf(alpha / 2, n - 1) + _POWER) * sd < distance * n**0.5
    )
    return next(enough, _MOST_SEEDS)


def _rules_out(gain: Comparison, useful: float, alpha: float) -> bool:
    """Whether the corrected interval lies below the useful gain. A tie in every seed has the interval [0, 0]."""
    if gain.error is None:
        return gain.n > 1 and gain.diff == 0
    return bool(gain.diff + stats.t.isf(alpha / 2, gain.n - 1) * gain.error < useful)


def _contests(section: Section, result: Result, blind: bool) -> list[tuple[Result, Comparison]]:
    """The first is against the matched control or, failing that, the one without learning."""
    controls = [section.control(result), *[section.control(result, "blind")] * blind]
    found = [(control, gain) for control in controls if control and (gain := difference(result, control))]
    return found if found and found[0][0] is controls[0] else []


def _lacking(result: Result, controls: list[Result], blind: bool) -> list[str]:
    """The controls that `learns` would need, and that have not run. An older record is judged by what it had."""
    if all(record.format < 3 for record in result.done):
        return []
    have = {control.settings.control for control in controls}
    return [f"{result.name}-{kind}" for kind in ("matched", *["blind"] * blind) if kind not in have]


def _p(contests: list[tuple[Result, Comparison]]) -> float | None:
    """Harm is shown against the first control. A gain must hold against all, so it has the largest of their p."""
    gains = [gain for _, gain in contests]
    if not gains or gains[0].p is None or gains[0].diff < 0:
        return gains[0].p if gains else None
    return max(gain.p if gain.p is not None and gain.diff > 0 else 1.0 for gain in gains)


def _judge(
    result: Result, contests: list[tuple[Result, Comparison]], p: float | None, useful: float, alpha: float, blind: bool
) -> Verdict:
    verdict = Verdict(result.name, supervised=result.settings.supervised, p=p)
    angles, responds = result.by_layer("angle"), any(rule.responds for rule in result.settings.rules)
    unturned = not responds and (result.inert or (bool(angles) and max(angles) < UNTURNED))
    reasons = ["changed nothing" if result.inert else "its kernels did not turn"] * unturned
    if not contests:
        missing = f"has no control here: --only {result.name}-matched runs it" if result.done else "has no result"
        verdict.reason, verdict.seeds_needed = "; ".join([*reasons, missing]), max(3, len(result.done))
        return verdict
    (first, main), controls = contests[0], [control for control, _ in contests]
    significant, lacking = p is not None and p < ALPHA and not unturned, _lacking(result, controls, blind)
    ruled_out = [one for one in contests if _rules_out(one[1], useful, alpha)]
    control, gain = min(ruled_out or contests, key=lambda one: one[1].diff)
    if significant and main.diff < 0:
        verdict.verdict, (control, gain) = "harms", contests[0]
    elif significant and not lacking:
        verdict.verdict = "learns"
    elif ruled_out and not significant:
        verdict.verdict = "no-gain"
        reasons.append("ties in every seed" if gain.error is None else f"a gain of {useful:g} is ruled out")
    else:
        verdict.seeds_needed = gain.n if significant else seeds_needed(gain, useful, alpha)
        reasons += ["the differences have no spread"] * (gain.error is None and gain.n > 1)
        reasons += [f"needs {' and '.join(f'--only {name}' for name in lacking)}"] * bool(lacking)
        reasons += [f"about {verdict.seeds_needed} seeds would settle it"] * (not significant)
    reasons += ["its control is unmatched, with learning off"] * (first.settings.control is None)
    verdict.control, verdict.controls, verdict.reason = control.name, [one.name for one in controls], "; ".join(reasons)
    verdict.n, verdict.gain = gain.n, gain.diff
    verdict.interval = (0.0, 0.0) if gain.ci is None and gain.diff == 0 and gain.n > 1 else gain.ci
    return verdict


def verdicts(section: Section, blind: bool = True) -> list[Verdict]:
    """One for each condition that has a rule. Holm's correction runs over all of the section's.

    Only `share_called_learns` turns `blind` off, to see what the matched control achieves alone.
    """
    contests = [_contests(section, result, blind and result.settings.has_own_rule) for result in section.rules]
    corrected, found = holm(list(map(_p, contests))), []
    alpha = ALPHA / max(1, sum(p is not None for p in corrected))
    for result, its_contests, p in zip(section.rules, contests, corrected, strict=True):
        found.append(
            _judge(result, its_contests, p, section.useful_gain, alpha, blind and result.settings.has_own_rule)
        )
        found[-1].share_of_bound = section.share_of_the_way(result)
    return found


def as_json(sections: list[Section]) -> dict[str, Any]:
    rows = []
    for section in sections:
        where = {"dataset": section.dataset, "split": section.kind.split, "scale": section.kind.scale}
        rows += [asdict(one) | where | {"useful_gain": section.useful_gain} for one in verdicts(section)]
    return {"verdicts": rows}


def share_called_learns(section: Section, name: str, size: int, blind: bool = True) -> float:
    """Over every study of `size` seeds that can be drawn from the section's, with this rule alone in it.

    Without `blind`, the rule is judged as a builtin one would be, by its matched control alone.
    """
    family = {key: one for key, one in section.results.items() if name in (key, one.condition.reference)}
    called = []
    for seeds in combinations(family[name].accuracies, size):
        results = {key: replace(one, records={n: one.records[n] for n in seeds}) for key, one in family.items()}
        called.append(verdicts(replace(section, results=results), blind)[0].verdict == "learns")
    return sum(called) / len(called)
