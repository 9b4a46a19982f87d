"""The accuracies that the paper reports, and which of our results may be shown beside them."""

from functools import cache
from pathlib import Path

import yaml

from hpca_mode.report.condition_result import ConditionResult
from hpca_mode.report.number_formats import FormattedNumber
from hpca_mode.report.section import ReportSection

#: The paper does not give the settings of these conditions, so its accuracies are not a target for ours.
_CONDITIONS_WITH_UNKNOWN_SETTINGS = "softhebb-global-rate", "softhebb-alternative-schedule"
#: The bundled studies that add conditions which the paper does not have.
_STUDIES_BEYOND_THE_PAPER = "beyond", "sharing", "league", "measures", "pretraining"


@cache
def load_paper_accuracies() -> dict[str, dict[str, list[float]]]:
    """Return the paper's test accuracy as `[mean, SD]` in percent, by data set and then by condition."""
    return dict(yaml.safe_load(Path(__file__).with_name("paper.yaml").read_bytes()))


def is_in_paper(name: str | None) -> bool:
    """Return whether the paper has a condition of this name. All of its conditions were run on CIFAR-10."""
    return name in load_paper_accuracies()["cifar10"]


def is_beyond_paper(result: ConditionResult) -> bool:
    """Return whether a bundled study added this condition to the paper's. A control counts as its rule does."""
    name = result.condition.reference if result.settings.is_control else result.name
    return result.study in _STUDIES_BEYOND_THE_PAPER and not is_in_paper(name)


def follows_paper_protocol(section: ReportSection) -> bool:
    """Return whether the section was run unchanged at full scale, on the test split of one of the paper's data sets."""
    return section.key.scale == "paper" and section.key.split == "test" and section.dataset in load_paper_accuracies()


def find_paper_accuracy(section: ReportSection, result: ConditionResult) -> list[float] | None:
    """Return the paper's `[mean, SD]` for a condition, or None if it has none that is comparable."""
    uses_all_images = result.condition.dataset == section.dataset
    if not (follows_paper_protocol(section) and uses_all_images):
        return None
    return load_paper_accuracies()[section.dataset].get(result.name)


def format_paper_accuracy(name: str, mean: float, sd: float) -> FormattedNumber:
    """Format the paper's accuracy for a condition, with a remark if the paper does not give its settings."""
    number = FormattedNumber(f"{mean:.2f}", sd=f"{sd:.2f}")
    return number.with_remark("settings unknown") if name in _CONDITIONS_WITH_UNKNOWN_SETTINGS else number
