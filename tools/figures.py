"""The slots that give a single figure, for the middle of a sentence.

A `folder` is a run folder's name, and `name`, `a` and `b` are conditions.
"""

from hpca_mode.report.comparisons import compare_conditions
from hpca_mode.report.condition_result import ConditionResult, list_hardware
from hpca_mode.report.paper import load_paper_accuracies
from hpca_mode.report.statistics import Summary, welch_t_test
from hpca_mode.runs.folder import RunFolder
from tools.cells import format_difference, format_mean, format_published
from tools.records import Records, describe_rounding


def _with_seeds(result: ConditionResult) -> str:
    return f"{format_mean(result.summary)} (n = {len(result.finished_trials)})"


def score(records: Records, dataset: str, name: str) -> str:
    """Return a condition's accuracy on a data set, from its best run."""
    result = records.get_best(dataset, name)
    return _with_seeds(result) + describe_rounding(result)


def accuracy(records: Records, folder: str, name: str) -> str:
    """Return a condition's accuracy in one folder."""
    return _with_seeds(records.result(folder, name))


def published(records: Records, dataset: str, name: str) -> str:
    """Return the paper's mean and SD."""
    return format_published(name, load_paper_accuracies()[dataset][name])


def against_paper(records: Records, dataset: str, name: str) -> str:
    """Return our accuracy minus the paper's, with Welch's interval, for a row that the paper ran with ten seeds."""
    ours = records.get_best(dataset, name).summary
    assert ours is not None
    return format_difference(welch_t_test(ours, Summary(10, *load_paper_accuracies()[dataset][name])))


def _change(a: ConditionResult, b: ConditionResult) -> str:
    """Return A − B in points over the seeds that both have, with its interval if there are several."""
    paired = compare_conditions(a, b)
    if paired is None:
        raise LookupError(f"{a.name} in {a.folder.path.name} and {b.name} in {b.folder.path.name} share no seed")
    return format_difference(paired) if paired.ci else f"{format_difference(paired)} (n = {paired.n})"


def change(records: Records, folder: str, a: str, b: str) -> str:
    """Return the paired difference A − B within one folder."""
    return _change(records.result(folder, a), records.result(folder, b))


def folder_change(records: Records, a: str, b: str, name: str) -> str:
    """Return the paired difference A − B between one condition's runs in two folders."""
    return _change(records.result(a, name), records.result(b, name))


def score_change(records: Records, dataset: str, a: str, b: str) -> str:
    """Return the paired difference A − B between two conditions' best runs on a data set."""
    return _change(records.get_best(dataset, a), records.get_best(dataset, b))


def accuracy_range(records: Records, folder: str, name: str, first_epoch: str) -> str:
    """Return the lowest and the highest accuracy that the readout scored, from this epoch on."""
    scores = []
    for trial in records.result(folder, name).finished_trials:
        scores += [score for score in trial.curves["accuracy"][int(first_epoch) - 1 :] if score is not None]
    return f"{min(scores):.2f} to {max(scores):.2f}"


def weights(records: Records, folder: str, name: str) -> str:
    """Return the number of weights below the readout."""
    return f"{records.result(folder, name).finished_trials[0].counts['feature_parameters'] / 1e6:.1f} million"


def weight_change(records: Records, folder: str, name: str) -> str:
    """Return the largest change of a layer's weights, as a share of their norm."""
    return f"{100 * max(records.result(folder, name).mean_per_layer('weight_change')):.2g}%"


def hardware(records: Records, folder: str, name: str) -> str:
    """Return the hardware on which a condition ran."""
    return "; ".join(list_hardware([records.result(folder, name)]))


def hours(records: Records, folder: str) -> str:
    """Return the hours of all of a folder's trials, including those of its tuning."""
    runs = (RunFolder(file.parent) for file in records.folder(folder).path.rglob("run.json"))
    trials = (trial for run in runs for trial in run.read_records() if not trial.same_as)
    return f"{sum(sum(trial.seconds.values()) for trial in trials) / 3600:.1f}"
