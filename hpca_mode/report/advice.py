"""Say what to try next after a verdict other than `learns`, or after a layer has collapsed."""

from hpca_mode.config.settings import Settings
from hpca_mode.report.collapse import find_collapsed_layers
from hpca_mode.report.decisions import PROTOCOL_METRIC, ControlComparison, Decision, kernels_kept_direction
from hpca_mode.report.section import ReportSection

#: If a control's balanced accuracy is above this percentage, a rule has little left to gain.
_NEAR_PERFECT_ACCURACY = 95.0
_USE_NEW_FOLDER = "Run the study again in a new folder (--out) to get the current controls."


def write_advice(section: ReportSection, decision: Decision) -> str:
    """Return what to try next for one rule, in whole sentences. It is empty if the rule learns without problems."""
    result = decision.result
    if not result.finished_trials:
        return ""
    if result.tuned_on_scored_images:
        return "Score it on the test split (data.split: test)."
    training_advice = _advise_on_training(decision, find_collapsed_layers(section, result))
    sentences = [training_advice, *_advise_on_further_runs(section, decision)]
    return " ".join(filter(None, sentences))


def _advise_on_training(decision: Decision, collapsed_layers: list[int]) -> str:
    """Return the one change to the training that is most likely to help, or an empty string if none is needed."""
    result = decision.result
    tied_kinds = {comparison.kind for comparison in decision.comparisons if comparison.is_tie}
    if "blind" in tied_kinds and not result.weights_unchanged:
        return "Its update ignores the images: check that it uses the inputs or the units' activity."
    if collapsed_layers:
        return _advise_after_collapse(result.settings, collapsed_layers)
    if decision.outcome == "learns":
        return ""
    if result.weights_unchanged or kernels_kept_direction(result):
        return _advise_after_no_change(decision)
    if decision.outcome == "harms":
        return f"Try a lower {_learning_rate_phrase(result.settings)}, and check the sign of the update."
    if decision.deciding and decision.outcome == "no-gain":
        return _advise_after_no_gain(result.settings, decision.deciding)
    return ""


def _advise_after_collapse(settings: Settings, layers: list[int]) -> str:
    numbers = " and ".join(map(str, layers))
    subject = f"Layer {numbers} has" if len(layers) == 1 else f"Layers {numbers} have"
    return (
        f"{subject} collapsed in at least one seed: many units give the same response, or none. "
        f"Try more competition between the units, or a lower {_learning_rate_phrase(settings)}."
    )


def _advise_after_no_change(decision: Decision) -> str:
    settings = decision.result.settings
    remedy = f"try a higher {_learning_rate_phrase(settings)} or {_more_training_phrase(settings)}"
    if not decision.result.weights_unchanged:
        return f"Its kernels did not change direction: {remedy}."
    if settings.learner:
        return f"Its weights did not change: check that its learn method updates them, or {remedy}."
    return f"Its weights did not change: {remedy}."


def _advise_after_no_gain(settings: Settings, deciding: ControlComparison) -> str:
    learning_rate = _learning_rate_phrase(settings)
    more_training = _more_training_phrase(settings)
    if deciding.is_tie:
        return f"Learning made no difference to its features: try a higher {learning_rate} or {more_training}."
    if deciding.kind == "blind":
        return (
            "It learns as much from noise as from the images: "
            f"try more competition between the units, or {more_training}."
        )
    if deciding.kind == "plain":
        amount = "more accuracy than" if deciding.gain.mean < 0 else "about as much accuracy as"
        return f"Whitening costs {amount} learning gains: try turning it off ({_whitening_off_setting(settings)})."

    control_accuracy = deciding.control.ridge_summary
    if control_accuracy and control_accuracy.mean > _NEAR_PERFECT_ACCURACY:
        return (
            "The control is already so accurate that there is little to gain: "
            "try fewer labels (readout.labels_per_class) or harder data."
        )
    return f"Try a higher and a lower {learning_rate}, or {more_training}."


def _advise_on_further_runs(section: ReportSection, decision: Decision) -> list[str]:
    """Return what still has to be run before the verdict can be trusted or settled."""
    result = decision.result
    if result.version == "earlier":
        return [_USE_NEW_FOLDER]
    if decision.deciding is None:
        if section.find_control(result) or section.count_left_out_trials(result):
            return [_USE_NEW_FOLDER]
        return [f"Run its control with --only {result.name}-matched."]

    sentences = []
    if decision.outcome == "undecided" and not decision.is_significant(decision.deciding):
        sentences.append(_advise_on_sample_size(section, decision, decision.deciding))
    if decision.outcome == "undecided" and decision.missing_controls:
        if section.count_left_out_trials(result):
            sentences.append(_USE_NEW_FOLDER)
        else:
            flags = " ".join(f"--only {name}" for name in decision.missing_controls)
            sentences.append(f"Run the missing controls with {flags}.")
    if decision.outcome == "learns" and decision.predates_plain_control:
        sentences.append(f"It has not been compared with a network without whitening: run --only {result.name}-plain.")
    return sentences


def _advise_on_sample_size(section: ReportSection, decision: Decision, deciding: ControlComparison) -> str:
    # Resuming a folder does not repeat the trials of an earlier release, and those would not count in full.
    has_earlier_trials = section.count_left_out_trials(decision.result) > 0 or deciding.metric == PROTOCOL_METRIC
    location = " in a new folder" if has_earlier_trials else ""
    n_seeds = decision.seeds_needed
    if n_seeds:
        return f"About {n_seeds} seeds would settle it: run with --seeds {n_seeds}{location}."
    if deciding.gain.n == 1:
        return f"A verdict needs several seeds: run with --seeds 3{location}."
    if deciding.gain.image_variance:
        return f"More seeds alone will not settle it: score more {section.key.split} images."
    return "More seeds are unlikely to settle it."


def _learning_rate_phrase(settings: Settings) -> str:
    """Name the learning rate, with its key unless a learner sets it through options that are unknown here."""
    return "learning rate" if settings.learner else "learning rate (hebbian.rate)"


def _more_training_phrase(settings: Settings) -> str:
    return "more steps (patches.steps)" if settings.learner_name == "patches" else "more epochs (hebbian.epochs)"


def _whitening_off_setting(settings: Settings) -> str:
    if settings.preprocessing == "zca":
        return "preprocessing: none"
    return "patches.whitening: none" if settings.learner_name == "patches" else "network.whiten: false"
