"""Single figures, for the middle of a sentence. A `folder` is a run folder's name, and `a` and `b` are conditions."""

from statistics import fmean

from hpca_mode.report import formatting
from hpca_mode.report.analysis import Result, difference, hardware_of, paper_figures
from hpca_mode.report.statistics import Summary, welch
from hpca_mode.runs.folder import RunFolder
from tools.records import Records


def _with_seeds(result: Result) -> str:
    return f"{formatting.mean_and_sd(result.summary)} (n = {len(result.done)})"


def score(records: Records, dataset: str, name: str) -> str:
    """A condition's one figure on a data set, from whichever folders hold it."""
    return _with_seeds(records.figure_of(dataset, name))


def accuracy(records: Records, folder: str, name: str) -> str:
    """Of one folder's trials, such as those of a changed run."""
    return _with_seeds(records.result(folder, name))


def published(records: Records, dataset: str, name: str) -> str:
    return formatting.paper_figure(name, paper_figures()[dataset][name])


def against_paper(records: Records, dataset: str, name: str) -> str:
    """Ours less the paper's, with Welch's interval. For the rows that the paper ran itself, which have ten seeds."""
    ours = records.figure_of(dataset, name).summary
    assert ours is not None
    return formatting.gain(welch(ours, Summary(10, *paper_figures()[dataset][name])))


def _change(a: Result, b: Result) -> str:
    """A − B in points, over the seeds that both have, with its interval or else with its one seed."""
    found = difference(a, b)
    if found is None:
        raise LookupError(f"{a.name} in {a.folder.path.name} and {b.name} in {b.folder.path.name} share no seed")
    return formatting.gain(found) if found.ci else f"{formatting.gain(found)} (n = {found.n})"


def change(records: Records, folder: str, a: str, b: str) -> str:
    """Within one folder."""
    return _change(records.result(folder, a), records.result(folder, b))


def score_change(records: Records, dataset: str, a: str, b: str) -> str:
    """Between two conditions' figures on a data set, from whichever folders hold them."""
    return _change(records.figure_of(dataset, a), records.figure_of(dataset, b))


def training_accuracy(records: Records, folder: str, name: str) -> str:
    """In the readout's last epoch."""
    last = (trial.curves["train_accuracy"][-1] for trial in records.result(folder, name).done)
    return f"{fmean(value for value in last if value is not None):.1f}"


def weights(records: Records, folder: str, name: str) -> str:
    """Of the layers below the readout."""
    return f"{records.result(folder, name).done[0].counts['feature_parameters'] / 1e6:.1f} million"


def weight_change(records: Records, folder: str, name: str) -> str:
    """Of the layer that changed most, as a share of its norm."""
    return f"{100 * max(records.result(folder, name).by_layer('weight_change')):.2g}%"


def hardware(records: Records, folder: str, name: str) -> str:
    return "; ".join(hardware_of([records.result(folder, name)]))


def _seconds(result: Result) -> float:
    """Of a seed's three stages together, on average. The verdict's ridge is not one of them."""
    return fmean(sum(trial.seconds.values()) - trial.seconds.get("ridge", 0) for trial in result.done)


def seconds(records: Records, folder: str, name: str) -> str:
    return f"{_seconds(records.result(folder, name)):,.0f}"


def whole_seed(records: Records, folder: str, name: str, seed: str) -> str:
    """The time of one seed with its ridge, and its hardware. For a folder in which only that seed ran alone."""
    (trial,) = (one for one in records.result(folder, name).done if one.seed == int(seed))
    return f"{sum(trial.seconds.values()) / 60:.0f} minutes on {trial.environment['hardware']}"


def times(records: Records, folder: str, a: str, b: str) -> str:
    """How many times as long A takes as B."""
    return f"{_seconds(records.result(folder, a)) / _seconds(records.result(folder, b)):.1f}"


def hours(records: Records, folder: str) -> str:
    """Of all its trials together, those of its tuning too."""
    runs = (RunFolder(file.parent) for file in records.folder(folder).path.rglob("run.json"))
    trials = (trial for run in runs for trial in run.records() if not trial.same_as)
    return f"{sum(sum(trial.seconds.values()) for trial in trials) / 3600:.1f}"
