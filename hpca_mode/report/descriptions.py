"""Describe in words what a section ran: its networks, its labels, its controls and its two accuracies."""

from collections.abc import Iterable, Sequence
from itertools import groupby

from hpca_mode.config.display import as_text
from hpca_mode.config.layers import BlockSettings, Layer, RuleChoice
from hpca_mode.config.settings import Settings
from hpca_mode.report import formatting
from hpca_mode.report.analysis import Result, Section
from hpca_mode.report.verdicts import Verdict

_CONTROLS = {
    "matched": "The same network with its random starting weights, scaled to the lengths that learning gave them.",
    "blind": "The same network, trained by the same rule on noise instead of the images.",
    "plain": "The untrained network without whitening, which shows whether the whole method beats doing nothing.",
    "none": "The same network with its random starting weights.",
    "shuffled": "The same rule, trained on all classes at once instead of one class after another.",
}
_KINDS = {"conv": "convolutional", "local": "locally connected", "dense": "fully connected"}
_NORMS = {"batch": "batch normalisation", "sample": "normalisation of each image"}
_ACTIVATIONS = {"triangle": "the triangle activation", "relu": "ReLU", "abs": "the absolute value as activation"}
_PREPROCESSING = {"common": "standardised images", "zca": "images whitened with ZCA", "none": "the images"}


def _listed(words: Iterable[object]) -> str:
    """Join as in `a, b and c`."""
    *others, last = map(str, words)
    return f"{', '.join(others)} and {last}" if others else last


def _kind(layer: Layer) -> str:
    if isinstance(layer, BlockSettings):
        return _KINDS[layer.kind]
    return _KINDS["local" if layer.connectivity == "local" else "dense"]


def _layers(layers: Sequence[Layer]) -> str:
    """Describe consecutive layers of one kind."""
    kind = _kind(layers[0])
    widths = _listed(f"{layer.channels:,}" for layer in layers)
    unit = "channels" if layers[0].kind in ("conv", "local") else "units"
    text = f"{formatting.counted(len(layers), f'{kind} layer')} of {widths} {unit}"
    if kind == _KINDS["dense"]:
        return text
    kernels = [f"{layer.kernel}×{layer.kernel}" for layer in layers]
    return f"{text} ({kernels[0] if len(set(kernels)) == 1 else _listed(kernels)} kernels)"


def network(result: Result) -> str:
    """Describe the architecture in a sentence."""
    settings = result.settings
    if settings.learner:
        return f"The model {settings.learner.name}, with {formatting.counted(result.condition.depth, 'layer')}."
    text = ", then ".join(_layers(list(alike)) for _, alike in groupby(settings.layers, _kind))
    blocks = [layer for layer in settings.layers if isinstance(layer, BlockSettings)]
    parts = [_NORMS[block.norm] for block in blocks if block.norm != "none"]
    parts += [_ACTIVATIONS[block.activation] for block in blocks if block.activation != "none"]
    parts += ["pooling" for block in blocks if block.pool != "none"]
    return f"{text}, with {_listed(dict.fromkeys(parts))}." if parts else f"{text}."


def _options(choice: RuleChoice) -> str:
    return ", ".join(f"{key}={as_text(value)}" for key, value in choice.options.items())


def _method(settings: Settings) -> str:
    if settings.learner:
        return "its own method"
    names = list(dict.fromkeys(layer.rule.name for layer in settings.layers if layer.learns))
    if not names:
        return "a learning rate of 0"
    return f"the {'rule' if len(names) == 1 else 'rules'} {_listed(names)}"


def training(result: Result) -> str:
    """Describe how the features are learned, and from which labels."""
    settings = result.settings
    inputs = _PREPROCESSING[settings.preprocessing]
    if settings.model_copy(update={"preprocessing": "none"}).whitens:
        inputs = f"whitened patches of {inputs}"
    if settings.learner_name == "patches":
        length = f"{formatting.counted(settings.patches.steps, 'step')} per layer"
    else:
        length = formatting.counted(settings.hebbian.epochs, "epoch")
    labels = formatting.labels_seen(result) if settings.supervised else "no labels"
    text = f"Trained with {_method(settings)} on {inputs} for {length}, using {labels}."
    if settings.learner and settings.learner.options:
        text += f" Its options are {_options(settings.learner)}."
    return text


def networks(section: Section) -> dict[str, list[tuple[str, str]]]:
    """Return the description of each architecture, with the name and the training of each rule that uses it."""
    found: dict[str, list[tuple[str, str]]] = {}
    for result in section.rules or section.results.values():
        rules = found.setdefault(network(result), [])
        if not result.settings.is_control:
            title = f"{result.condition.title}. " if result.condition.title else ""
            rules.append((result.name, title + training(result)))
    return found


def labels(section: Section) -> str:
    """Say how the features are scored, and how many labels and images that takes."""
    results = list(section.results.values())
    counts = {result.settings.readout.labels_per_class for result in results}
    if len(counts) > 1:
        used = "all training labels" if None in counts else "a few labels"
    else:
        count = counts.pop()
        used = f"only {formatting.labels_per_class(count)}" if count else "all training labels"
    text = f"A classifier, the readout, is then trained on the frozen features with {used}."
    sizes = sorted({result.scored[0] for result in results if result.done})
    if sizes:
        images = " or ".join(f"{size:,}" for size in sizes)
        text += f" It is scored on {images} {section.kind.split} images of {section.dataset}."
    return " ".join(filter(None, [text, formatting.unequal_labels(section)]))


def controls(section: Section, judged: list[Verdict]) -> dict[str, str]:
    """Return the definition of each kind of control that appears, by the ending of its name."""
    kinds = {result.control_kind for result in section.results.values()}
    kinds |= {verdict.control_kind for verdict in judged}
    return {f"-{kind}": definition for kind, definition in _CONTROLS.items() if kind in kinds}


def accuracies(section: Section) -> dict[str, str]:
    """Return the definition of each accuracy that appears, by its heading in the tables."""
    definitions = {}
    if any(result.balanced for result in section.results.values()):
        definitions["Balanced, by ridge"] = (
            "The balanced accuracy, in which each class counts equally, of a ridge regression. The verdicts rest on it."
        )
    definitions["Accuracy"] = (
        "The share of images that the condition's own readout classifies correctly. Papers report this one."
    )
    return definitions
