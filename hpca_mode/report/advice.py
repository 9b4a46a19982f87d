"""Say what to try next, after a verdict other than `learns` or after a collapse."""

from hpca_mode.config.settings import Settings
from hpca_mode.report.analysis import Section
from hpca_mode.report.collapse import collapsed_layers
from hpca_mode.report.judging import PROTOCOL, Contest, Finding, is_unturned

#: A control with a higher balanced accuracy than this leaves a rule little room to gain.
_NEAR_CEILING = 95.0
_NEW_FOLDER = "Run the study into a new folder (--out) to get the current controls."


def _learning_rate(settings: Settings) -> str:
    """A learner's own options are unknown here, so only the key of our layers is named."""
    return "learning rate" if settings.learner else "learning rate (hebbian.rate)"


def _more_training(settings: Settings) -> str:
    return "more steps (patches.steps)" if settings.learner_name == "patches" else "more epochs (hebbian.epochs)"


def _no_whitening(settings: Settings) -> str:
    if settings.preprocessing == "zca":
        return "preprocessing: none"
    return "patches.whitening: none" if settings.learner_name == "patches" else "network.whiten: false"


def _after_collapse(settings: Settings, layers: list[int]) -> str:
    which = f"Layer {layers[0]} has" if len(layers) == 1 else f"Layers {' and '.join(map(str, layers))} have"
    return (
        f"{which} collapsed in at least one seed, so that many units respond alike or not at all: "
        f"try more competition between the units, or a lower {_learning_rate(settings)}."
    )


def _after_no_movement(finding: Finding) -> str:
    settings = finding.result.settings
    remedy = f"try a higher {_learning_rate(settings)} or {_more_training(settings)}"
    if not finding.result.inert:
        return f"Its kernels did not turn: {remedy}."
    if settings.learner:
        return f"Its weights did not change: check that its learn method updates them, or {remedy}."
    return f"Its weights did not change: {remedy}."


def _after_no_gain(finding: Finding, deciding: Contest) -> str:
    settings = finding.result.settings
    rate = _learning_rate(settings)
    if deciding.is_tie:
        return f"Learning made no difference to its features: try a higher {rate} or {_more_training(settings)}."
    if deciding.kind == "blind":
        return (
            "It learns as much from noise as from the images: "
            f"try more competition between the units, or {_more_training(settings)}."
        )
    if deciding.kind == "plain":
        cost = "more than" if deciding.gain.mean < 0 else "about as much as"
        return f"The whitening costs {cost} learning gains: try it without ({_no_whitening(settings)})."
    if deciding.rival.balanced and deciding.rival.balanced.mean > _NEAR_CEILING:
        return "The control leaves little room to gain: try fewer labels (readout.labels_per_class) or harder data."
    return f"Try a higher and a lower {rate}, or {_more_training(settings)}."


def _after_undecided(section: Section, finding: Finding, deciding: Contest) -> str:
    # A folder does not run its earlier trials again, and those would not count in full.
    has_earlier_trials = section.trials_left_out(finding.result) or deciding.rests_on == PROTOCOL
    where = " in a new folder" if has_earlier_trials else ""
    if finding.seeds_needed:
        return f"About {finding.seeds_needed} seeds would settle it: run with --seeds {finding.seeds_needed}{where}."
    if deciding.gain.n == 1:
        return f"A verdict needs several seeds: run with --seeds 3{where}."
    if deciding.gain.image_variance:
        return f"More seeds alone will not settle it: score more {section.kind.split} images."
    return "More seeds are unlikely to settle it."


def _on_training(finding: Finding, collapsed: list[int]) -> str:
    """Return the one change to the training that is most likely to help, if any is called for."""
    settings = finding.result.settings
    deciding = finding.deciding
    ties = {contest.kind for contest in finding.contests if contest.is_tie}
    if "blind" in ties and not finding.result.inert:
        return "Its update ignores the images: check that it uses the inputs or the units' activity."
    if collapsed:
        return _after_collapse(settings, collapsed)
    if finding.outcome == "learns":
        return ""
    if finding.result.inert or is_unturned(finding.result):
        return _after_no_movement(finding)
    if finding.outcome == "harms":
        return f"Try a lower {_learning_rate(settings)}, and check the sign of the update."
    if deciding and finding.outcome == "no-gain":
        return _after_no_gain(finding, deciding)
    return ""


def _on_evidence(section: Section, finding: Finding) -> list[str]:
    """Return what is still to be run before the verdict can be trusted or settled."""
    result = finding.result
    deciding = finding.deciding
    if result.version == "earlier":
        return [_NEW_FOLDER]
    if deciding is None:
        if section.control(result) or section.trials_left_out(result):
            return [_NEW_FOLDER]
        return [f"Run its control with --only {result.name}-matched."]

    steps = []
    if finding.outcome == "undecided" and finding.could_be_chance(deciding):
        steps.append(_after_undecided(section, finding, deciding))
    if finding.outcome == "undecided" and finding.lacking:
        flags = " ".join(f"--only {name}" for name in finding.lacking)
        steps.append(_NEW_FOLDER if section.trials_left_out(result) else f"Run the missing controls with {flags}.")
    if finding.outcome == "learns" and finding.predates_plain_control:
        steps.append(f"It has not been compared with a network without whitening: run --only {result.name}-plain.")
    return steps


def advice(section: Section, finding: Finding) -> str:
    """Return what to try next for one rule, in whole sentences. It is empty if the rule learns and nothing is amiss."""
    result = finding.result
    if not result.done:
        return ""
    if result.chosen_on_scored:
        return "Score it on the test split (data.split: test)."
    steps = [_on_training(finding, collapsed_layers(section, result)), *_on_evidence(section, finding)]
    return " ".join(filter(None, steps))
