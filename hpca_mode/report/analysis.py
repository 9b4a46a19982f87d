"""Run folders → sections of comparable results. Runs of different data, split or scale never share one."""

from dataclasses import dataclass, field
from functools import cache
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from hpca_mode.errors import HpcaError
from hpca_mode.report.statistics import Comparison, Summary, holm, paired, welch
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.records import Condition, Record
from hpca_mode.study.study import CONTROL

#: A rule that moves no layer's weights by this share of their size has changed nothing that matters.
INERT = 1e-3
#: The paper does not give these rows' settings, so its figures are not a target for ours.
GUESSED = "softhebb-global-rate", "softhebb-alternative-schedule"
_OUR_STUDIES = "beyond", "sharing"


@cache
def paper_figures() -> dict[str, dict[str, list[float]]]:
    return dict(yaml.safe_load(Path(__file__).with_name("paper.yaml").read_bytes()))


@dataclass
class Result:
    """One condition's trials."""

    name: str
    condition: Condition
    backend: str
    folder: RunFolder
    study: str
    records: dict[int, Record] = field(default_factory=dict)

    @property
    def done(self) -> list[Record]:
        return [record for _, record in sorted(self.records.items()) if record.status == "done"]

    @property
    def accuracies(self) -> dict[int, float]:
        return {record.seed: record.accuracy for record in self.done if record.accuracy is not None}

    @property
    def summary(self) -> Summary | None:
        return Summary.of(list(self.accuracies.values())) if self.done else None

    @property
    def learns(self) -> bool:
        return self.condition.settings.rule != "none"

    @property
    def past_the_paper(self) -> bool:
        return self.study in _OUR_STUDIES and self.name.removesuffix(CONTROL) not in paper_figures()["cifar10"]

    @property
    def weight_change(self) -> list[float]:
        return np.mean([record.weight_change for record in self.done], 0).tolist() if self.done else []

    @property
    def inert(self) -> bool:
        return self.learns and bool(self.done) and max(self.weight_change) < INERT


class Kind(NamedTuple):
    """What runs must share to be compared."""

    dataset: str
    digest: str
    split: str
    scale: str
    base_scale: str
    changes: str
    precision: str


class Test(NamedTuple):
    family: str
    a: str
    b: str
    result: Comparison
    holm: float | None


def difference(a: Result | None, b: Result | None) -> Comparison | None:
    """Paired by seed within a benchmark; Welch's test across benchmarks, where a seed means nothing in common."""
    if not (a and b and a.summary and b.summary):
        return None
    if a.condition.settings.benchmark == b.condition.settings.benchmark:
        return paired(a.accuracies, b.accuracies)
    return welch(a.summary, b.summary)


@dataclass
class Section:
    kind: Kind
    results: dict[str, Result] = field(default_factory=dict)
    compare: dict[str, list[tuple[str, str]]] = field(default_factory=dict)

    @property
    def title(self) -> str:
        kind = self.kind
        scale = f"{kind.base_scale} scale" + f" with {kind.changes or 'changed conditions'}" * (kind.scale == "custom")
        return f"{kind.dataset}, {kind.split} split, {scale}" + f", {kind.precision}" * (kind.precision != "float32")

    @property
    def is_papers_protocol(self) -> bool:
        return self.kind.scale == "paper" and self.kind.split == "test" and self.kind.dataset in paper_figures()

    @property
    def hardware(self) -> list[str]:
        return sorted({record.environment["hardware"] for result in self.results.values() for record in result.done})

    def accepts(self, results: list[Result]) -> bool:
        known = [(self.results[new.name], new) for new in results if new.name in self.results]
        return all(old.condition.same_trial(new.condition) and old.backend == new.backend for old, new in known)

    def paper(self, result: Result) -> list[float] | None:
        return paper_figures()[self.kind.dataset].get(result.name) if self.is_papers_protocol else None

    def reference(self, result: Result) -> Result | None:
        return self.results.get(result.condition.reference or "")

    def control(self, result: Result) -> Result | None:
        """Found by its settings, under whatever name it was run."""
        wanted = result.condition.settings.control()
        found = [other for other in self.results.values() if other.condition.settings == wanted and other.done]
        return max(found, key=lambda other: len(other.done), default=None) if result.learns else None

    def differences(self, result: Result) -> dict[str, tuple[Any, Any]]:
        """Key → (the condition's value, its reference's)."""
        if (reference := self.reference(result)) is None:
            return {}
        ours, theirs = result.condition.settings, reference.condition.settings
        if result.learns:
            return ours.differences(theirs)
        return {"rule": ("none", theirs.rule)} | ours.differences(theirs.control())

    def tests(self) -> list[Test]:
        """The studies' comparisons that can be made, with Holm's correction over those of each family."""
        tests = []
        for family, pairs in self.compare.items():
            made = [(a, b, found) for a, b in pairs if (found := difference(self.results.get(a), self.results.get(b)))]
            adjusted = holm([found.p for *_, found in made])
            tests += [Test(family, *row, p) for row, p in zip(made, adjusted, strict=True)]
        return tests


def find_folders(paths: list[Path]) -> list[RunFolder]:
    """A path is a run folder, or holds some."""
    folders = []
    for path in paths:
        found = [path] if (path / "run.json").exists() else sorted(file.parent for file in path.glob("*/run.json"))
        if not found:
            raise HpcaError(f"{path} is not a run folder, and holds none")
        folders += [RunFolder(folder.resolve()) for folder in found]
    return list(dict.fromkeys(folders))


def analyse(folders: list[RunFolder]) -> list[Section]:
    sections: list[Section] = []
    for folder in folders:
        manifest, records = folder.manifest(), folder.records()
        changes = ", ".join(f"{key}={value}".replace("'", "") for key, value in sorted(manifest.changes.items()))
        groups: dict[Kind, list[Result]] = {}
        for name, condition in manifest.conditions.items():
            split = condition.settings.data.split
            kind = Kind(
                condition.dataset,
                manifest.data.digest,
                split,
                manifest.scale,
                manifest.base_scale,
                changes,
                manifest.precision,
            )
            own = {record.seed: record for record in records if record.condition == name}
            groups.setdefault(kind, []).append(Result(name, condition, manifest.backend, folder, manifest.study, own))
        for kind, results in groups.items():
            section = next((old for old in sections if old.kind == kind and old.accepts(results)), None)
            if section is None:
                sections.append(section := Section(kind))
            for result in results:
                kept = section.results.setdefault(result.name, result)
                # A seed that two folders hold counts once.
                kept.records = kept.records | result.records | {record.seed: record for record in kept.done}
            for family, pairs in manifest.compare.items():
                section.compare[family] = list(dict.fromkeys([*section.compare.get(family, []), *pairs]))
    return sections
