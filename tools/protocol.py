"""Whether a record is one of the paper's rows, judged by its settings and not by the release that made it."""

import math
from functools import cache

from hpca_mode.config.display import as_text, differences
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import Context, Study
from hpca_mode.config.study_file import load_study
from hpca_mode.data.sources import NAMED
from hpca_mode.report.analysis import Result, paper_figures

#: The precisions in which a record counts as one of the paper's rows. bfloat16 does not.
PRECISIONS = "float32", "tf32"


@cache
def study_of(name: str) -> Study:
    return next(study for study in map(load_study, ("softhebb", "modular", "local")) if name in study.entries)


@cache
def protocol(dataset: str, name: str) -> Settings:
    return study_of(name).resolve(name, Context(NAMED[dataset][1])).settings


def published(result: Result) -> list[float] | None:
    """The paper's mean and SD for this condition on this data, if it has them."""
    return paper_figures().get(result.condition.dataset, {}).get(result.name)


def _has_images_for_all_of_zca(result: Result, images_a_direction: int) -> bool:
    """ZCA has no more directions than an image has values, so with this many images its limit changes nothing."""
    values = math.prod(result.folder.manifest().data.shape)
    return all(trial.counts["train_images"] >= images_a_direction * values for trial in result.done)


def departed(result: Result) -> list[str]:
    """A run's settings that are not the protocol's, as KEY=VALUE. Only the paper's rows have a protocol."""
    if not published(result):
        return []
    found = differences(result.settings, protocol(result.condition.dataset, result.name))
    if "zca_images" in found and _has_images_for_all_of_zca(result, max(found["zca_images"])):
        del found["zca_images"]
    return [f"{key}={as_text(ours)}" for key, (ours, _) in sorted(found.items())]


def departures(result: Result) -> str:
    return ", ".join(departed(result))


def is_papers_row(result: Result) -> bool:
    if not published(result) or result.folder.manifest().precision not in PRECISIONS:
        return False
    return not departures(result)


def tolerance(dataset: str, name: str) -> float:
    """One point. `modular-bcm` is quoted from another paper, and gets two of its SDs if that is more."""
    return max(1.0, 2 * paper_figures()[dataset][name][1]) if name == "modular-bcm" else 1.0
