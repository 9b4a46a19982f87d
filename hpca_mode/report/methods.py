"""A paragraph for a paper's methods section, written from the settings that ran, with its references."""

from collections.abc import Callable, Iterable
from typing import Any, NamedTuple

from hpca_mode.config.evaluations import ACCURACY, FINETUNE, EvalSpec
from hpca_mode.config.flat_settings import flatten_settings, format_value
from hpca_mode.config.settings import Settings
from hpca_mode.report import descriptions
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.decisions import RIDGE_METRIC
from hpca_mode.report.descriptions import join_with_and
from hpca_mode.report.names import OBJECTIVE_NAMES, describe_label_limit
from hpca_mode.report.number_formats import format_count
from hpca_mode.report.section import ReportSection
from hpca_mode.report.verdicts import compute_verdicts

_MEASURE_REFERENCES = {
    "rsa": "Kriegeskorte, Mur and Bandettini (2008), Front. Syst. Neurosci. 2, 4",
    "similarity": "Kornblith, Norouzi, Lee and Hinton (2019), ICML; with the estimator of Song et al. (2012), JMLR 13",
}


class Methods(NamedTuple):
    """The text of a methods section."""

    paragraph: str
    references: list[str]


def write_methods(section: ReportSection) -> Methods:
    """Describe the conditions that have finished trials. The paragraph is empty if there are none."""
    finished = section.finished_results
    if not finished:
        return Methods("", [])
    rules = [result for result in finished if not result.settings.is_control]
    described = [result for result in rules if not result.condition.sweep] or rules or finished
    references = _list_references(section, rules)

    def describe_learning(result: ConditionResult) -> str:
        numbers = [str(references.index(reference) + 1) for reference in _find_references(result)]
        citation = f" [{', '.join(numbers)}]" if numbers else ""
        return f"{_describe_learning(result)}{citation}"

    sentences = _describe_by_group(described, "The data", _describe_data)
    with_network = [result for result in described if result.settings.learner_name != "pixels"]
    sentences += _describe_by_group(with_network, "The network", _describe_network)
    sentences += _describe_by_group(described if rules else [], "The features", describe_learning)
    sentences += _describe_by_group(described, "The readout", _describe_readout)
    sentences += _describe_tuning(finished) + _describe_sweeps(rules) + _describe_evaluations(section, references)
    sentences += _describe_statistics(section) + _describe_software(section)
    return Methods(" ".join(sentences), references)


def _describe_by_group(
    results: list[ConditionResult], subject: str, describe: Callable[[ConditionResult], str]
) -> list[str]:
    """Return a sentence for each distinct description. It names its conditions, unless it holds for all of them."""
    names_by_text: dict[str, list[str]] = {}
    for result in results:
        names_by_text.setdefault(describe(result), []).append(result.condition.title or result.name)
    if len(names_by_text) == 1:
        return [f"{subject} {text}." for text in names_by_text]
    return [f"{subject} of {join_with_and(names)} {text}." for text, names in names_by_text.items()]


def _describe_data(result: ConditionResult) -> str:
    settings = result.settings
    data = result.folder.read_spec().data
    counts = result.finished_trials[0].counts
    channels, height, width = data.shape
    size = f"{channels}×{settings.data.image_size or height}×{settings.data.image_size or width}"
    text = (
        f"was {counts['train_images']:,} labelled training images and {counts['scored_images']:,} "
        f"{settings.data.split} images of {data.name}, of {size} pixels in {len(data.classes)} classes"
    )
    return text if settings.augmentation == "none" else f"{text}, with the augmentation {settings.augmentation}"


def _describe_network(result: ConditionResult) -> str:
    sentence = descriptions.describe_network(result).removesuffix(".")
    text = f"was {sentence[0].lower()}{sentence[1:]}"
    return f"{text}, averaged over each image and its mirror image" if result.settings.network.mirror else text


def _describe_learning(result: ConditionResult) -> str:
    settings = result.settings
    if settings.learner_name == "pixels":
        return "were the pixels themselves"
    if settings.learner and settings.has_fixed_features:
        return f"came from {'published' if settings.learner.options['weights'] else 'random'} weights"
    sentence = descriptions.describe_training(result).replace(". Its options are", ", with").removesuffix(".")
    unit = "patches" if settings.learner_name == "patches" else "images"
    text = f"were {sentence[0].lower()}{sentence[1:]}, in batches of {settings.hebbian.batch_size:,} {unit}"
    if settings.views > 1:
        text += f", with views made by {join_with_and(settings.hebbian.views)}"
    return text if settings.learner else f"{text} ({_list_layer_values(settings)})"


def _list_layer_values(settings: Settings) -> str:
    """Return the learning rates and the rules' options, with a list where they differ between the layers."""
    values = flatten_settings(settings)
    shown = {"learning rate": values["hebbian.rate"]}
    if settings.learner_name == "layerwise":
        shown["step"] = values["hebbian.step"]
    for option in dict.fromkeys(option for rule in settings.rules for option in rule.options):
        per_layer = [rule.options.get(option) for rule in settings.rules]
        shown[option] = per_layer[0] if per_layer.count(per_layer[0]) == len(per_layer) else per_layer
    return "; ".join(f"{name} {format_value(value)}" for name, value in shown.items())


def _describe_readout(result: ConditionResult) -> str:
    readout = result.settings.readout
    kind = f"a classifier with {readout.hidden:,} hidden units" if readout.hidden else "a linear classifier"
    optimizer = "Adam and then SGD" if readout.schedule == "switch" else "Adam"
    return (
        f"was {kind} on the frozen features, trained on {describe_label_limit(readout.labels_per_class)} with "
        f"{optimizer} for {format_count(readout.epochs, 'epoch')} (initial learning rate {readout.rate:g}; "
        f"batch size {readout.batch_size:,}; dropout {readout.dropout:g})"
    )


def _describe_tuning(results: list[ConditionResult]) -> list[str]:
    sentences = []
    for result in results:
        if result.tuned:
            sentences.append(
                f"For {result.condition.title or result.name}, {join_with_and(result.tuned.space)} had the values with "
                f"the best score ({OBJECTIVE_NAMES[result.tuned.objective]}) in "
                f"{format_count(len(result.tuned.trials), 'trial')} on validation data."
            )
    return sentences


def _describe_sweeps(results: list[ConditionResult]) -> list[str]:
    grids: dict[str, dict[str, list[str]]] = {}
    for result in results:
        if result.condition.sweep:
            for key, value in result.condition.values.items():
                grids.setdefault(result.condition.sweep, {}).setdefault(key, []).append(format_value(value))
    sentences = []
    for name, grid in grids.items():
        ranges = join_with_and(f"{key} ({', '.join(dict.fromkeys(values))})" for key, values in grid.items())
        sentences.append(f"A sweep of {name} varied {ranges}.")
    return sentences


def _describe_evaluations(section: ReportSection, references: list[str]) -> list[str]:
    specs_by_name: dict[str, list[EvalSpec]] = {}
    for spec in _list_requested_specs(section):
        specs_by_name.setdefault(spec.evaluation, []).append(spec)
    phrases = [_describe_evaluation(specs, references) for specs in specs_by_name.values()]
    return [f"Further evaluations were: {'; '.join(phrases)}."] if phrases else []


def _list_requested_specs(section: ReportSection) -> list[EvalSpec]:
    requested = {spec for result in section.results.values() for spec in result.folder.read_spec().evaluate}
    return [spec for spec in section.eval_specs if spec in requested]


def _describe_evaluation(specs: list[EvalSpec], references: list[str]) -> str:
    first = specs[0]
    if first.readout == FINETUNE:
        text = (
            f"fine-tuning of the whole network with Adam for {format_count(first.epochs or 0, 'epoch')}, "
            "at a learning rate chosen on a fifth of the given labels"
        )
    else:
        text = f"the readout {first.readout}" if first.measure == ACCURACY else f"the measure {first.measure}"
    if first.measure in _MEASURE_REFERENCES:
        text += f" [{references.index(_MEASURE_REFERENCES[first.measure]) + 1}]"
    details: dict[str, list[Any]] = {
        ", in layer {}": [spec.layer for spec in specs],
        ", with {} labels per class": [spec.labels_per_class for spec in specs],
        ", on {}": [first.data],
        ", against {}": [first.rdm or first.to],
        ", under {}": [spec.degradation for spec in specs],
    }
    for template, values in details.items():
        if any(values):
            text += template.format(join_with_and(str(value) for value in dict.fromkeys(values) if value))
    return text


def _describe_statistics(section: ReportSection) -> list[str]:
    seed_counts = sorted({len(result.finished_trials) for result in section.finished_results})
    seeds = format_count(seed_counts[-1], "seed")
    sentences = [f"Each condition ran with {seeds if len(seed_counts) == 1 else f'{seed_counts[0]} to {seeds}'}."]
    verdicts = [verdict for verdict in compute_verdicts(section) if verdict.control]
    definitions = descriptions.define_controls(section, verdicts)
    kinds = {section.results[name].control_kind for verdict in verdicts for name in verdict.controls}
    for suffix, definition in definitions.items():
        if suffix[1:] in kinds:
            sentences.append(f"The control called {suffix[1:]} was {definition[0].lower()}{definition[1:]}")
    if any(verdict.rests_on == RIDGE_METRIC for verdict in verdicts):
        sentences.append(
            "A rule was compared with its controls by the balanced accuracy of ridge regression on its features, "
            "paired by seed. The confidence intervals cover both the seeds and the scored images, and are corrected "
            f"for {format_count(len(verdicts), 'verdict')} and for adding seeds later."
        )
    return sentences


def _describe_software(section: ReportSection) -> list[str]:
    records = [record for result in section.finished_results for record in result.finished_trials]

    def list_versions(package: str) -> str:
        return join_with_and(sorted({str(record.environment.get(package, "(unrecorded)")) for record in records}))

    return [
        f"Everything ran in hpca-mode {list_versions('hpca-mode')} with PyTorch {list_versions('torch')}, "
        f"in {section.key.precision}, on {'; '.join(section.hardware)}."
    ]


def _list_references(section: ReportSection, rules: Iterable[ConditionResult]) -> list[str]:
    references = [reference for result in rules for reference in _find_references(result)]
    references += [_MEASURE_REFERENCES.get(spec.measure, "") for spec in _list_requested_specs(section)]
    return list(dict.fromkeys(filter(None, references)))


def _find_references(result: ConditionResult) -> list[str]:
    """Return the publications of a condition's rules or learner. A report never loads the user's code to find them."""
    if result.condition.references is not None:
        return result.condition.references
    # The folder is from an earlier release, which stored none. This import is slow, since it brings in torch.
    from hpca_mode.plugins.registry import Registry

    return Registry().list_references(result.settings, include_user_code=False)
