"""Describe in words what a section ran: its networks, its labels, its controls and its two accuracies."""

from collections.abc import Iterable, Sequence
from itertools import groupby
from typing import Any

from hpca_mode.config.flat_settings import diff_settings, flatten_settings, format_value
from hpca_mode.config.layers import BlockSettings, LayerSettings
from hpca_mode.config.settings import Settings
from hpca_mode.report.captions import describe_unequal_labels
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.names import describe_label_limit, describe_labels_seen
from hpca_mode.report.number_formats import format_count
from hpca_mode.report.section import ReportSection
from hpca_mode.report.verdicts import Verdict

_CONTROL_DEFINITIONS = {
    "matched": "The same network with its random initial weights, scaled to the lengths that learning gave them.",
    "blind": "The same network, trained by the same rule on noise instead of the images.",
    "plain": "The untrained network without whitening, which shows whether the whole method beats doing nothing.",
    "none": "The same network with its random initial weights.",
    "shuffled": "The same rule, trained on all classes at once instead of one class after another.",
}
_LAYER_KINDS = {"conv": "convolutional", "local": "locally connected", "dense": "fully connected"}
_NORMS = {"batch": "batch normalisation", "sample": "normalisation of each image"}
_ACTIVATIONS = {"triangle": "the triangle activation", "relu": "ReLU", "abs": "the absolute value as activation"}
_INPUTS = {"common": "standardised images", "zca": "images whitened with ZCA", "none": "the images"}


def describe_networks(section: ReportSection) -> dict[str, list[tuple[str, str]]]:
    """Map the description of each architecture to the rules that use it, as pairs of a name and its training."""
    rules_by_network: dict[str, list[tuple[str, str]]] = {}
    for result in section.rules or section.results.values():
        rules = rules_by_network.setdefault(describe_network(result), [])
        if not result.settings.is_control:
            title = f"{result.condition.title}. " if result.condition.title else ""
            rules.append((result.name, title + describe_training(result)))
    return rules_by_network


def describe_network(result: ConditionResult) -> str:
    """Describe the architecture in a sentence."""
    settings = result.settings
    if settings.learner_name == "pixels":
        return "No network: the features are the pixels."
    if settings.learner and settings.has_fixed_features:
        return f"The model {settings.learner.options['model']} of the library timm, with its own preprocessing."
    if settings.learner:
        return f"The model {settings.learner.name}, with {format_count(result.condition.depth, 'layer')}."

    groups = [_describe_layers(list(layers)) for _, layers in groupby(settings.layers, _name_layer_kind)]
    text = ", then ".join(groups)
    blocks = [layer for layer in settings.layers if isinstance(layer, BlockSettings)]
    extras = [_NORMS[block.norm] for block in blocks if block.norm != "none"]
    extras += [_ACTIVATIONS[block.activation] for block in blocks if block.activation != "none"]
    extras += ["pair pooling" if block.pool == "pairs" else "pooling" for block in blocks if block.pool != "none"]
    if extras:
        text += f", with {join_with_and(dict.fromkeys(extras))}"
    return f"{text}."


def _name_layer_kind(layer: LayerSettings) -> str:
    if isinstance(layer, BlockSettings):
        return _LAYER_KINDS[layer.kind]
    return _LAYER_KINDS["local" if layer.connectivity == "local" else "dense"]


def _describe_layers(layers: Sequence[LayerSettings]) -> str:
    """Describe consecutive layers of one kind."""
    kind = _name_layer_kind(layers[0])
    count = format_count(len(layers), f"{kind} layer")
    widths = join_with_and(f"{layer.channels:,}" for layer in layers)
    unit = "channels" if layers[0].kind in ("conv", "local") else "units"
    text = f"{count} of {widths} {unit}"
    if kind == _LAYER_KINDS["dense"]:
        return text
    kernel_sizes = [f"{layer.kernel}×{layer.kernel}" for layer in layers]
    if len(set(kernel_sizes)) == 1:
        kernel_sizes = kernel_sizes[:1]
    return f"{text} ({join_with_and(kernel_sizes)} kernels)"


def describe_training(result: ConditionResult) -> str:
    """Describe how the features are learned, and from which labels."""
    settings = result.settings
    inputs = _INPUTS[settings.preprocessing]
    if settings.learner and settings.has_fixed_features:
        if not settings.learner.options:
            return f"The readout takes {inputs}."
        return "It has its published weights." if settings.learner.options["weights"] else "It has random weights."
    whitens_patches = settings.model_copy(update={"preprocessing": "none"}).whitens
    if whitens_patches:
        inputs = f"whitened patches of {inputs}"
    if settings.learner_name == "patches":
        duration = f"{format_count(settings.patches.steps, 'step')} per layer"
    else:
        duration = format_count(settings.hebbian.epochs, "epoch")
    labels = describe_labels_seen(result) if settings.supervised else "no labels"

    text = f"Trained with {_describe_method(settings)} on {inputs} for {duration}, using {labels}."
    if settings.learner and settings.learner.options:
        options = ", ".join(f"{key}={format_value(value)}" for key, value in settings.learner.options.items())
        text += f" Its options are {options}."
    return text


def _describe_method(settings: Settings) -> str:
    if settings.learner:
        return "its own method"
    rule_names = list(dict.fromkeys(layer.rule.name for layer in settings.layers if layer.learns))
    if not rule_names:
        return "a learning rate of 0"
    noun = "rule" if len(rule_names) == 1 else "rules"
    return f"the {noun} {join_with_and(rule_names)}"


def describe_scoring(section: ReportSection) -> str:
    """Say how the features are scored, and how many labels and images are used for that."""
    limits = {result.settings.readout.labels_per_class for result in section.results.values()}
    if None in limits:
        labels = "all training labels"
    elif len(limits) > 1:
        labels = "a few labels"
    else:
        labels = f"only {describe_label_limit(limits.pop())}"
    sentences = [f"A classifier, the readout, is then trained on the frozen features with {labels}."]

    sizes = sorted({result.scored_split.n_images for result in section.finished_results})
    if sizes:
        n_images = " or ".join(f"{size:,}" for size in sizes)
        sentences.append(f"It is scored on {n_images} {section.key.split} images of {section.dataset}.")
    sentences.append(describe_unequal_labels(section))
    return " ".join(filter(None, sentences))


def define_controls(section: ReportSection, verdicts: list[Verdict]) -> dict[str, str]:
    """Return the definition of each kind of control that appears, by the suffix of its name."""
    kinds = {result.control_kind for result in section.results.values()}
    kinds |= {verdict.control_kind for verdict in verdicts}
    return {f"-{kind}": definition for kind, definition in _CONTROL_DEFINITIONS.items() if kind in kinds}


def define_accuracies(section: ReportSection) -> dict[str, str]:
    """Return the definition of each accuracy that appears, by its heading in the tables."""
    definitions = {}
    if any(result.ridges for result in section.results.values()):
        definitions["Balanced accuracy, ridge"] = (
            "The accuracy of a ridge regression on the features, with every class weighted equally. "
            "The verdicts are based on it."
        )
    definitions["Accuracy"] = (
        "The percentage of images that the condition's own readout classifies correctly. Papers report this one."
    )
    return definitions


def find_changes_from_reference(section: ReportSection, result: ConditionResult) -> dict[str, tuple[Any, Any]]:
    """Map each setting in which a condition differs from its reference to its own value and the reference's."""
    reference = section.find_reference(result)
    if reference is None or result.settings.control:
        return {}
    if result.settings.has_rule:
        return diff_settings(result.settings, reference.settings)
    # An untrained network lacks every setting of the learning, so only the missing rule is listed for them all.
    reference_rule = flatten_settings(reference.settings).get("rule", reference.settings.learner_name)
    return {"rule": ("none", reference_rule)} | diff_settings(result.settings, reference.settings.without_learning())


def join_with_and(words: Iterable[str]) -> str:
    """Join one or more words, as in `a, b and c`."""
    *others, last = words
    return f"{', '.join(others)} and {last}" if others else last
