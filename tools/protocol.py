"""Decides whether a record is one of the paper's rows, by its settings and not by the release that made it."""

import math
from functools import cache

from hpca_mode.config.flat_settings import diff_settings, format_value
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import ResolveContext, Study
from hpca_mode.config.study_file import load_study
from hpca_mode.data.sources import NAMED_DATASETS
from hpca_mode.plugins.registry import Registry
from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.paper import load_paper_accuracies

#: The precisions in which a record of any model counts as one of the paper's rows.
FULL_PRECISIONS = ("float32", "tf32")


@cache
def find_paper_study(condition: str) -> Study:
    """Return the one of the paper's three studies that has this condition."""
    studies = [load_study(name) for name in ("softhebb", "modular", "local")]
    return next(study for study in studies if condition in study.entries)


@cache
def resolve_protocol(dataset: str, condition: str) -> Settings:
    """Return the paper's settings for this condition on this data set."""
    context = ResolveContext(Registry(), NAMED_DATASETS[dataset].protocol)
    return find_paper_study(condition).resolve(condition, context).settings


def get_published(result: ConditionResult) -> list[float] | None:
    """Return the paper's mean and SD for this condition on this data set, if it has them."""
    return load_paper_accuracies().get(result.condition.dataset, {}).get(result.name)


def _is_zca_limit_unused(result: ConditionResult, images_per_direction: int) -> bool:
    """Return whether there are so many images that ZCA whitens every direction, with or without its limit."""
    values_per_image = math.prod(result.folder.read_spec().data.shape)
    return all(
        trial.counts["train_images"] >= images_per_direction * values_per_image for trial in result.finished_trials
    )


def list_departures(result: ConditionResult) -> list[str]:
    """Return the settings in which a run differs from the paper's protocol, as KEY=VALUE.

    The list is empty for a condition that is not in the paper.
    """
    if not get_published(result):
        return []
    differences = diff_settings(result.settings, resolve_protocol(result.condition.dataset, result.name))
    if "zca_images" in differences and _is_zca_limit_unused(result, max(differences["zca_images"])):
        del differences["zca_images"]
    return [f"{key}={format_value(ours)}" for key, (ours, _) in sorted(differences.items())]


def format_departures(result: ConditionResult) -> str:
    """Return those settings as one line."""
    return ", ".join(list_departures(result))


def is_precise_enough(result: ConditionResult) -> bool:
    """Return whether the run is at full precision, or is of a model that scores the same in bfloat16.

    In the records of results/studies/precision.yaml, the LC model does and the FC model does not.
    """
    if result.folder.read_spec().precision in FULL_PRECISIONS:
        return True
    layers = result.settings.layers
    return len(layers) == 1 and layers[0].kind == "population" and layers[0].connectivity == "local"


def is_papers_row(result: ConditionResult) -> bool:
    """Return whether the run is one of the paper's conditions, with its protocol and in a precision that counts."""
    if not get_published(result) or not is_precise_enough(result):
        return False
    return not list_departures(result)


def get_tolerance(dataset: str, condition: str) -> float:
    """Return how many points a row may be from the paper's mean and still count as reproduced."""
    if condition == "modular-bcm":  # The paper quotes this row from another paper.
        _, published_sd = load_paper_accuracies()[dataset][condition]
        return max(1.0, 2 * published_sd)
    return 1.0
