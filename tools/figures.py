"""The slots that give a single figure, for the middle of a sentence.

A `folder` is a run folder's name, and `name`, `a` and `b` are conditions.
"""

from statistics import fmean

from hpca_mode.report import formatting
from hpca_mode.report.analysis import Result, difference, hardware_of, paper_figures
from hpca_mode.report.statistics import Summary, welch
from hpca_mode.runs.folder import RunFolder
from tools.records import Records


def _with_seeds(result: Result) -> str:
    return f"{formatting.mean_and_sd(result.summary)} (n = {len(result.done)})"


def score(records: Records, dataset: str, name: str) -> str:
    """Return a condition's accuracy on a data set, from its best run."""
    return _with_seeds(records.get_best(dataset, name))


def accuracy(records: Records, folder: str, name: str) -> str:
    """Return a condition's accuracy in one folder."""
    return _with_seeds(records.result(folder, name))


def published(records: Records, dataset: str, name: str) -> str:
    """Return the paper's mean and SD."""
    return formatting.paper_figure(name, paper_figures()[dataset][name])


def against_paper(records: Records, dataset: str, name: str) -> str:
    """Return our accuracy minus the paper's, with Welch's interval, for a row that the paper ran with ten seeds."""
    ours = records.get_best(dataset, name).summary
    assert ours is not None
    return formatting.gain(welch(ours, Summary(10, *paper_figures()[dataset][name])))


def _change(a: Result, b: Result) -> str:
    """Return A − B in points over the seeds that both have, with its interval if there are several."""
    paired = difference(a, b)
    if paired is None:
        raise LookupError(f"{a.name} in {a.folder.path.name} and {b.name} in {b.folder.path.name} share no seed")
    return formatting.gain(paired) if paired.ci else f"{formatting.gain(paired)} (n = {paired.n})"


def change(records: Records, folder: str, a: str, b: str) -> str:
    """Return the paired difference A − B within one folder."""
    return _change(records.result(folder, a), records.result(folder, b))


def score_change(records: Records, dataset: str, a: str, b: str) -> str:
    """Return the paired difference A − B between two conditions' best runs on a data set."""
    return _change(records.get_best(dataset, a), records.get_best(dataset, b))


def training_accuracy(records: Records, folder: str, name: str) -> str:
    """Return the training accuracy in the readout's last epoch."""
    last = (trial.curves["train_accuracy"][-1] for trial in records.result(folder, name).done)
    return f"{fmean(value for value in last if value is not None):.1f}"


def weights(records: Records, folder: str, name: str) -> str:
    """Return the number of weights below the readout."""
    return f"{records.result(folder, name).done[0].counts['feature_parameters'] / 1e6:.1f} million"


def weight_change(records: Records, folder: str, name: str) -> str:
    """Return the largest change of a layer's weights, as a share of their norm."""
    return f"{100 * max(records.result(folder, name).by_layer('weight_change')):.2g}%"


def hardware(records: Records, folder: str, name: str) -> str:
    """Return the hardware on which a condition ran."""
    return "; ".join(hardware_of([records.result(folder, name)]))


def _seconds(result: Result) -> float:
    """Return the mean seconds of a seed, without the verdict's ridge."""
    return fmean(sum(trial.seconds.values()) - trial.seconds.get("ridge", 0) for trial in result.done)


def seconds(records: Records, folder: str, name: str) -> str:
    """Return the mean seconds of a seed, without the verdict's ridge."""
    return f"{_seconds(records.result(folder, name)):,.0f}"


def whole_seed(records: Records, folder: str, name: str, seed: str) -> str:
    """Return the time of one seed with its ridge, and its hardware."""
    (trial,) = (trial for trial in records.result(folder, name).done if trial.seed == int(seed))
    return f"{sum(trial.seconds.values()) / 60:.0f} minutes on {trial.environment['hardware']}"


def times(records: Records, folder: str, a: str, b: str) -> str:
    """Return how many times as long A takes as B."""
    return f"{_seconds(records.result(folder, a)) / _seconds(records.result(folder, b)):.1f}"


def hours(records: Records, folder: str) -> str:
    """Return the hours of all of a folder's trials, including those of its tuning."""
    runs = (RunFolder(file.parent) for file in records.folder(folder).path.rglob("run.json"))
    trials = (trial for run in runs for trial in run.read_records() if not trial.same_as)
    return f"{sum(sum(trial.seconds.values()) for trial in trials) / 3600:.1f}"
