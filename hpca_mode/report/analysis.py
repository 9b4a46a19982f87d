"""Run folders → sections of comparable results. Runs of different data, split or scale never share one."""

from collections import defaultdict
from collections.abc import Iterable
from dataclasses import dataclass, field, replace
from functools import cache, cached_property
from pathlib import Path
from typing import Any, NamedTuple

import numpy as np
import yaml

from hpca_mode import learners
from hpca_mode.config.display import as_keys, as_text, differences
from hpca_mode.config.evaluations import ACCURACY, BY_DEFAULT, EvalSpec
from hpca_mode.config.settings import Settings
from hpca_mode.config.study import USEFUL_GAIN
from hpca_mode.data.sources import RESERVED
from hpca_mode.errors import HpcaError
from hpca_mode.report import pooling
from hpca_mode.report.statistics import Comparison, Summary, holm, paired, welch
from hpca_mode.runs.folder import RunFolder, recorded_folder
from hpca_mode.runs.records import Condition, Measurement, Record, Ridge, Scored, Tuned
from hpca_mode.runs.tables import saw_more_labels

#: A rule that moves no layer's weights by this share of their size has changed nothing that matters.
INERT = 1e-3
#: The paper does not give these rows' settings, so its figures are not a target for ours.
GUESSED = "softhebb-global-rate", "softhebb-alternative-schedule"
_OUR_STUDIES = "beyond", "sharing", "league", "measures"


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
    tuned: Tuned | None = None
    #: It has values that tuning chose on the very images that it is scored on.
    chosen_on_scored: bool = False
    #: The finished trials that are not among `records`, because their version cannot be pooled or paired here.
    left_out: list[Record] = field(default_factory=list)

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
    def version(self) -> pooling.Version | None:
        """Whether the trials are from before run format 5. It is None where that makes no difference."""
        return pooling.version_of(self.settings, self.done)

    @property
    def ridges(self) -> dict[int, Ridge]:
        """Each seed's ridge readout, of those that can be pooled."""
        return pooling.pooled_ridges(self.done)

    @property
    def ridge_layer(self) -> int | None:
        """The layer that ridge read, where that is not the last one."""
        layer = next((ridge.layer for ridge in self.ridges.values()), None)
        return None if layer == self.condition.depth else layer

    @property
    def balanced(self) -> Summary | None:
        """The summary of ridge's balanced accuracy, over the trials that have one."""
        scores = [ridge.balanced_accuracy for ridge in self.ridges.values()]
        return Summary.of(scores) if scores else None

    @property
    def settings(self) -> Settings:
        return self.condition.settings

    @property
    def control_kind(self) -> str | None:
        """The kind of control that this is, or None for a rule."""
        if self.settings.has_rule:
            return self.settings.control
        return "plain" if self.name.endswith("-plain") and not self.settings.whitens else "none"

    def saw_more_labels(self, point: EvalSpec | None = None) -> bool:
        """Return whether the features learned from more labels than the point, or the condition's readout, uses."""
        return any(saw_more_labels(self.settings, record, point) for record in self.done)

    @property
    def past_the_paper(self) -> bool:
        name = self.condition.reference if self.settings.is_control else self.name
        return self.study in _OUR_STUDIES and name not in paper_figures()["cifar10"]

    def by_layer(self, measure: str) -> list[float]:
        """The mean `weight_change`, `angle` or `length_ratio`, over the trials that recorded it."""
        values = [found for record in self.done if (found := getattr(record, measure))]
        return np.mean(values, 0).tolist() if values else []

    @property
    def inert(self) -> bool:
        """Whether its rule left the weights as they were."""
        changes = self.by_layer("weight_change")
        return not self.settings.is_control and bool(changes) and max(changes) < INERT

    @cached_property
    def by_point(self) -> dict[EvalSpec, dict[int, Measurement]]:
        found: dict[EvalSpec, dict[int, Measurement]] = {}
        for record in self.done:
            for one in (*record.measurements, *record.by_default):
                found.setdefault(one.point, {})[record.seed] = one
        return found

    def measurements(self, point: EvalSpec) -> dict[int, Measurement]:
        """By seed."""
        return self.by_point.get(point, {})

    def measured(self, point: EvalSpec | None, row: str = ACCURACY) -> dict[int, float]:
        """Seed → value, where it is defined. None is the condition's own readout."""
        if point is None:
            return self.accuracies
        found = self.measurements(point)
        return {seed: value for seed, one in found.items() if (value := one.rows.get(row)) is not None}

    def count(self, key: str) -> float | None:
        """The mean of one of the `counts`, over the trials that recorded it."""
        counts = [record.counts[key] for record in self.done if key in record.counts]
        return float(np.mean(counts)) if counts else None

    @property
    def classes(self) -> list[str]:
        return self.folder.manifest().data.classes

    @property
    def recalls_by_turn(self) -> dict[int, list[float]]:
        """The class whose turn has ended → each class's recall then, as a mean over the seeds."""
        found: dict[int, list[list[float | None]]] = {}
        for record in self.done:
            for label, recalls in record.by_class:
                found.setdefault(label, []).append(recalls)
        return {label: np.array(found[label], float).mean(0).tolist() for label in sorted(found)}

    @property
    def scored(self) -> tuple[int, float | None]:
        """Equal, within a section, for conditions that are scored on the same images."""
        data = self.settings.data
        return self.done[0].counts["scored_images"], data.validation_share if data.split == "validation" else None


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


def versions_differ(a: Result, b: Result) -> bool:
    """Return whether one has trials from before run format 5 that must not be paired with the other's."""
    return {a.version, b.version} == {"earlier", "current"}


def why_not_compared(a: Result, b: Result) -> str | None:
    """Return a sentence that says why the two cannot be compared, or None if they can."""
    if versions_differ(a, b):
        earlier = a if a.version == "earlier" else b
        return f"{a.name} and {b.name} are not compared: the trials of {earlier.name} are from an earlier release."
    if not (a.done and b.done) or a.scored == b.scored:
        return None
    counts = f"{a.scored[0]} and {b.scored[0]}"
    return f"{a.name} and {b.name} are not compared: they are scored on different test images ({counts})."


def difference(
    a: Result | None, b: Result | None, point: EvalSpec | None = None, row: str = ACCURACY
) -> Comparison | None:
    """Paired by seed within a benchmark; Welch's test across benchmarks, where a seed means nothing in common."""
    if not (a and b and a.measured(point, row) and b.measured(point, row)) or why_not_compared(a, b):
        return None
    if a.settings.benchmark == b.settings.benchmark:
        return paired(a.measured(point, row), b.measured(point, row))
    return welch(*(Summary.of(list(one.measured(point, row).values())) for one in (a, b)))


def ridge_difference(a: Result, b: Result) -> Comparison | None:
    """Return the difference in ridge's balanced accuracy, paired by seed, or None if the two cannot be paired."""
    ours = a.ridges
    theirs = b.ridges
    seeds = [seed for seed in ours.keys() & theirs.keys() if pooling.fitted_alike(ours[seed], theirs[seed])]
    if why_not_compared(a, b):
        return None
    return paired(*({seed: ridges[seed].balanced_accuracy for seed in seeds} for ridges in (ours, theirs)))


@dataclass
class Section:
    kind: Kind
    results: dict[str, Result] = field(default_factory=dict)
    compare: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    useful_gain: float = USEFUL_GAIN
    #: By the digest that a record's `ridge` names.
    scored: dict[str, Scored] = field(default_factory=dict)

    @property
    def dataset(self) -> str:
        """With `-subset` if every condition uses only a part of it."""
        names = {result.condition.dataset for result in self.results.values()}
        return names.pop() if len(names) == 1 else self.kind.dataset

    @property
    def studies(self) -> list[str]:
        return list(dict.fromkeys(result.study for result in self.results.values()))

    @property
    def labels_per_class(self) -> int | None:
        """The labels per class of the readout, if every condition has the same limit."""
        counts = {result.settings.readout.labels_per_class for result in self.results.values()}
        return counts.pop() if len(counts) == 1 else None

    @property
    def title(self) -> str:
        kind = self.kind
        parts = [self.dataset, f"{kind.split} split", "full scale" if kind.base_scale == "paper" else "quick scale"]
        if count := self.labels_per_class:
            parts.append(f"{count} label{'s' if count > 1 else ''} per class")
        if kind.scale == "custom":
            parts.append("changed settings")
        if kind.precision != "float32":
            parts.append(kind.precision)
        return ", ".join(parts)

    @property
    def has_papers_conditions(self) -> bool:
        return any(name in paper_figures()["cifar10"] for name in self.results)

    @property
    def is_papers_protocol(self) -> bool:
        return self.kind.scale == "paper" and self.kind.split == "test" and self.dataset in paper_figures()

    @property
    def hardware(self) -> list[str]:
        return hardware_of(self.results.values())

    @property
    def points(self) -> list[EvalSpec]:
        """The default representation of a layer is left out where the study has asked for its own."""
        every = dict.fromkeys(point for result in self.results.values() for point in result.by_point)
        asked = {
            point.layer
            for point in every
            if point.measure == "representation"
            and point.evaluation != BY_DEFAULT
            and not point.data
            and point.at is None
        }
        found = [point for point in every if point.evaluation != BY_DEFAULT or point.layer not in asked]
        written = (point for result in self.results.values() for point in result.folder.manifest().evaluate)
        order = list(dict.fromkeys(point.evaluation for point in (*written, *found)))
        return sorted(
            found,
            key=lambda p: (order.index(p.evaluation), p.at is None, p.at, p.layer or 0, p.labels_per_class or 1e9),
        )

    def rows(self, point: EvalSpec) -> list[str]:
        """The names of the numbers that the point's measure gave."""
        taken = (one for result in self.results.values() for one in result.measurements(point).values())
        return list(dict.fromkeys(row for one in taken for row in one.rows))

    @property
    def rules(self) -> list[Result]:
        """The results that are not controls."""
        return [result for result in self.results.values() if not result.settings.is_control]

    def accepts(self, results: list[Result]) -> bool:
        known = [(self.results[new.name], new) for new in results if new.name in self.results]
        return all(old.condition.same_trial(new.condition) and old.backend == new.backend for old, new in known)

    def paper(self, result: Result) -> list[float] | None:
        whole = self.is_papers_protocol and result.condition.dataset == self.dataset
        return paper_figures()[self.dataset].get(result.name) if whole else None

    def reference(self, result: Result) -> Result | None:
        return self.results.get(result.condition.reference or "")

    def control(self, result: Result, *kinds: str) -> Result | None:
        """Return the first of these kinds of control that was run, under whatever name.

        The kinds are `matched` and then `none` by default. Untrained controls may be shared between rules.
        """
        for kind in () if result.settings.is_control else kinds or ("matched", "none"):
            wanted = result.settings.as_control(kind)
            found = [other for other in self.results.values() if other.done and other.settings == wanted]
            found = [other for other in found if not versions_differ(result, other)]
            if kind not in ("none", "plain"):
                found = [other for other in found if other.condition.code == result.condition.code]
            if found:
                return max(found, key=lambda other: (len(other.done), not other.done[0].same_as))
        return None

    def trials_left_out(self, result: Result) -> int:
        """Return the number of trials of a rule and its controls that are left out because of their version."""
        affected = [other for other in self.results.values() if other.left_out]
        own = [other for other in affected if other is result or pooling.is_control_of(other.settings, result.settings)]
        return sum(len(other.left_out) for other in own)

    def shuffled(self, result: Result) -> Result | None:
        """Of a rule that learned class by class: what differs from it in that alone."""
        if not result.settings.by_class:
            return None
        twin = result.condition.model_copy(update={"settings": result.settings.in_shuffled_order()})
        others = (other for other in self.rules if other.done and other.condition.same_trial(twin))
        return self.control(result, "shuffled") or next(others, None)

    def _best_alike(self, result: Result, candidates: Iterable[Result]) -> float | None:
        """The highest mean accuracy of those that have a network of the same shape, and the same images."""

        def form(one: Result) -> object:
            sizes = {"kind", "channels", "kernel", "stride", "connectivity"}
            own_model = one.settings.learner and one.settings.learner.name
            return one.settings.data, own_model, [layer.model_dump(include=sizes) for layer in one.settings.layers]

        alike = [one for one in candidates if form(one) == form(result) and not versions_differ(one, result)]
        return max((one.summary.mean for one in alike if one.summary), default=None)

    def share_of_the_way(self, result: Result) -> float | None:
        """From the best untrained network, 0, to the best of backprop, 1. None unless backprop is the better."""
        bound = self._best_alike(result, (one for one in self.rules if one.settings.learner_name == learners.BOUND))
        untrained = (one for one in self.results.values() if one.settings.is_control and not one.settings.plastic)
        floor = None if bound is None or result.settings.is_control else self._best_alike(result, untrained)
        if bound is None or floor is None or bound <= floor or not result.summary:
            return None
        return (result.summary.mean - floor) / (bound - floor)

    def differences(self, result: Result) -> dict[str, tuple[Any, Any]]:
        """Key → (the condition's value, its reference's)."""
        reference = self.reference(result)
        if reference is None or result.settings.control:
            return {}
        if result.settings.has_rule:
            return differences(result.settings, reference.settings)
        rule = {"rule": ("none", as_keys(reference.settings).get("rule", reference.settings.learner_name))}
        return rule | differences(result.settings, reference.settings.without_learning())

    def tests(self) -> list[Test]:
        """The studies' comparisons that can be made, with Holm's correction over those of each family."""
        tests = []
        for family, pairs in self.compare.items():
            made = [(a, b, found) for a, b in pairs if (found := difference(self.results.get(a), self.results.get(b)))]
            adjusted = holm([found.p for *_, found in made])
            tests += [Test(family, *row, p) for row, p in zip(made, adjusted, strict=True)]
        return tests


def hardware_of(results: Iterable[Result]) -> list[str]:
    return sorted({record.environment["hardware"] for result in results for record in result.done})


def find_folders(paths: list[Path]) -> list[RunFolder]:
    """A path is a run folder, or holds some. The bundled records that a study extends come with it."""
    folders = []
    for path in paths:
        found = [path] if (path / "run.json").exists() else sorted(file.parent for file in path.glob("*/run.json"))
        if not found:  # It may hold groups of run folders, as results/ does.
            found = sorted(file.parent for file in path.glob("*/*/run.json"))
        if not found:
            raise HpcaError(f"{path} is not a run folder, and holds none")
        folders += [RunFolder(folder.resolve()) for folder in found]
    beside = [recorded_folder(folder.manifest().beside) for folder in folders]
    return list(dict.fromkeys([*filter(None, beside), *folders]))


def _pooled(copies: dict[str, list[Result]]) -> dict[str, Result]:
    """Merge the results that the folders hold under each name, and leave out the trials of the other version."""
    conditions = {
        name: (results[0].settings, [record for result in results for record in result.records.values()])
        for name, results in copies.items()
    }
    merged = {}
    for name, version in pooling.versions_to_keep(conditions).items():
        results = copies[name]
        kept, left_out = pooling.pool(*conditions[name], version)
        # The pictures and the tuning come from a folder whose trials are used.
        source = next((result for result in results if result.version == version), results[0])
        merged[name] = replace(source, records=kept, left_out=left_out)
    return merged


def analyse(folders: list[RunFolder]) -> list[Section]:
    """Read the folders, and return a section for each group of results that can be compared."""
    sections: list[Section] = []
    copies: dict[int, dict[str, list[Result]]] = defaultdict(lambda: defaultdict(list))  # By section, and then by name.
    for folder in folders:
        manifest, records = folder.manifest(), dict[str, dict[int, Record]]()
        for record in folder.records():
            records.setdefault(record.condition, {})[record.seed] = record
        changes = ", ".join(f"{key}={as_text(value)}" for key, value in sorted(manifest.changes.items()))
        groups: dict[Kind, list[Result]] = {}
        for name, condition in manifest.conditions.items():
            split = condition.settings.data.split
            kind = Kind(
                manifest.data.name,
                # Sorted by content, every copy of a recognised data set gives the same images.
                ""
                if condition.settings.data.order == "content" and manifest.data.name in RESERVED
                else manifest.data.digest,
                split,
                manifest.scale,
                manifest.base_scale,
                changes,
                manifest.precision,
            )
            groups.setdefault(kind, []).append(
                Result(
                    name,
                    condition,
                    manifest.backend,
                    folder,
                    manifest.study,
                    records.get(name, {}),
                    manifest.tuning.get(name),
                    split == "validation" and condition.tuned_as is not None,
                )
            )
        for kind, results in groups.items():
            section = next((old for old in sections if old.kind == kind and old.accepts(results)), None)
            if section is None:
                sections.append(section := Section(kind))
            section.useful_gain = manifest.useful_gain
            for digest in {record.ridge.scored for result in results for record in result.done if record.ridge}:
                section.scored[digest] = folder.scored(digest)
            for result in results:
                section.results.setdefault(result.name, result)
                copies[id(section)][result.name].append(result)
            for family, pairs in manifest.compare.items():
                section.compare[family] = list(dict.fromkeys([*section.compare.get(family, []), *pairs]))
    for section in sections:
        section.results = _pooled(copies[id(section)])
    return sections
