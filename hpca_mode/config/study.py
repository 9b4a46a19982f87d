"""A study: a set of conditions, and what to measure, tune and compare.

A condition states only how it differs from its reference, which is another condition. A control is named after its
condition with a suffix, as in `oja-matched`, and has that condition as its reference.
"""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from hpca_mode.config.changes import NO_CHANGES, ChangeSet, parse_changes
from hpca_mode.config.evaluations import Evaluation
from hpca_mode.config.lookup import MethodLookup
from hpca_mode.config.overrides import BASE_PROTOCOL, MIN_SIDE_FOR_CROPS, merge_overrides, without_crops
from hpca_mode.config.resolve import ResolvedSettings, resolve_overrides
from hpca_mode.config.settings import Settings
from hpca_mode.config.tuning import DEFAULT_TUNING_TRIALS, SearchSpace
from hpca_mode.errors import HpcaError, describe_unknown_name

#: The controls that a study may list among its conditions.
LISTABLE_CONTROLS = ("none", "matched", "blind")
CONTROLS = (*LISTABLE_CONTROLS, "plain", "shuffled")
#: The gain, in percentage points, that the verdict `no-gain` rules out, unless the study states another.
USEFUL_GAIN = 1.0

#: The paper's data sets in which all pixels vary about equally, so that the floor of ZCA would change nothing.
_EVENLY_LIT_DATASETS = ("cifar10", "cifar10-5k", "stl10")


class ResolveContext(NamedTuple):
    """Everything outside the study that a condition's settings depend on."""

    #: The lookup of rules and learners.
    registry: MethodLookup
    #: The preset's section for the data set.
    protocol: str = BASE_PROTOCOL
    #: Whether the run is at the quick scale.
    quick: bool = False
    #: The changes from `--set`.
    flags: ChangeSet = NO_CHANGES
    #: Whether a mirrored image keeps its class.
    allow_flips: bool = True
    #: The shorter side of the images as they are loaded, once that is known.
    image_side: int | None = None
    #: The name of the data set.
    dataset: str = BASE_PROTOCOL


class ConditionEntry(NamedTuple):
    """What a study file says about one condition."""

    reference: str | None
    changes: ChangeSet
    #: Further changes that apply at the quick scale only.
    quick: ChangeSet
    #: The condition's name in plots and in a paper's tables.
    title: str | None = None
    #: Changes to the benchmark's preset itself, which everything else overrides.
    defaults: ChangeSet | None = None
    #: Whether the study marks it as a baseline, which gets no controls and no verdict.
    baseline: bool = False
    #: The evaluations that it and its controls leave out.
    skip: tuple[str, ...] = ()
    #: If it is a cell of a sweep over its reference, the swept keys with their values.
    swept: dict[str, Any] | None = None


class QuickScale(NamedTuple):
    """The number of seeds and the changes that the quick scale takes on one data set."""

    seeds: int | None
    changes: ChangeSet


@dataclass
class Study:
    """A parsed study file, merged with the bundled study that it extends. `study_file.load_study` makes one."""

    name: str
    #: The folder that the study's relative paths start from.
    folder: Path
    #: The file's content when it was read. It is empty for a study that was given as a mapping.
    text: bytes = b""
    #: The name of the bundled study that this is, or that it extends.
    bundled_name: str | None = None
    #: The listed conditions by name. A listed control has None.
    entries: dict[str, ConditionEntry | None] = field(default_factory=dict)
    #: The conditions that the quick scale runs.
    quick_conditions: list[str] = field(default_factory=list)
    #: The pairs of conditions to compare, by family.
    compare: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    #: The `settings` section of the bundled study.
    bundled_settings: ChangeSet = NO_CHANGES
    #: The `settings` section of the user's study.
    settings: ChangeSet = NO_CHANGES
    seeds: int | None = None
    data: str | None = None
    useful_gain: float = USEFUL_GAIN
    evaluate: dict[str, Evaluation] = field(default_factory=dict)
    #: The number of tuning trials for each tuned condition.
    trials: int = DEFAULT_TUNING_TRIALS
    #: Whether tuning drops trials that start badly.
    prune: bool = False
    #: Whether the last tuning trials go beyond the ends of the ranges.
    widen: bool = False
    #: The search space of each tuned condition.
    search_spaces: dict[str, SearchSpace] = field(default_factory=dict)
    #: The search space of the listed conditions that have none of their own.
    default_search_space: SearchSpace | None = None
    #: The folder in results/ whose conditions need not run again.
    recorded: str | None = None
    #: What the quick scale changes, by the data set's name or `any`.
    at_quick: dict[str, QuickScale] = field(default_factory=dict)

    def at_quick_scale(self, data: str) -> "Study":
        """Return the study with the seeds and settings that its `at_quick` section gives for this data set."""
        quick = self.at_quick.get(data) or self.at_quick.get("any") or QuickScale(None, NO_CHANGES)
        bundled_settings = self.bundled_settings
        if quick.changes.values:
            bundled_settings = quick.changes._replace(values=bundled_settings.values | quick.changes.values)
        return replace(self, seeds=quick.seeds or self.seeds, bundled_settings=bundled_settings)

    def names(self) -> list[str]:
        """Return the names of the listed conditions, followed by those of their controls that are not listed."""
        controls = [f"{name}-{kind}" for kind in CONTROLS for name, entry in self.entries.items() if entry]
        return list(dict.fromkeys([*self.entries, *controls]))

    def check_condition_name(self, name: str) -> None:
        """Raise HpcaError if the study has no condition or control of this name."""
        if name not in self.names():
            raise HpcaError(f"study {self.name}: {describe_unknown_name('condition', name, self.names())}")

    def control_kind(self, name: str) -> str | None:
        """Return the kind of control that a name stands for, or None if it is an ordinary condition."""
        return None if self.entries.get(name) else name.rpartition("-")[2]

    def reference(self, name: str) -> str | None:
        """Return the condition that this one is derived from, if there is one."""
        entry = self.entries.get(name)
        return entry.reference if entry else name.rpartition("-")[0]

    def is_bundled_condition(self, name: str) -> bool:
        """Return whether a bundled study defines the condition."""
        entry = self.entries.get(name)
        return entry is not None and entry.changes.bundled

    def title(self, name: str) -> str | None:
        """Return the condition's name for plots and tables, if the study gives one."""
        entry = self.entries.get(name)
        return entry.title if entry else None

    def is_baseline(self, name: str, settings: Settings) -> bool:
        """Return whether the condition with this name and these settings is a baseline."""
        entry = self.entries.get(name)
        return settings.has_fixed_features or (entry is not None and entry.baseline)

    def owner(self, name: str) -> ConditionEntry:
        """Return the condition's entry, or for a control the entry of the condition that it belongs to."""
        return self._lineage_entries(name)[0]

    def is_cell(self, name: str) -> bool:
        """Return whether the condition is a cell of a sweep."""
        entry = self.entries.get(name)
        return entry is not None and entry.swept is not None

    def lineage(self, name: str) -> list[str]:
        """Return the condition, its reference, that one's reference, and so on."""
        lineage = [name]
        reference = self.reference(name)
        while reference:
            if reference in lineage:
                raise HpcaError(f"study {self.name}: the references of {name!r} go round in a circle")
            lineage.append(reference)
            reference = self.reference(reference)
        return lineage

    def _lineage_entries(self, name: str) -> list[ConditionEntry]:
        entries = [self.entries.get(ancestor) for ancestor in self.lineage(name)]
        return [entry for entry in entries if entry]

    def has_own_layers(self, name: str) -> bool:
        """Return whether the condition or one of its references replaces the benchmark's list of layers."""
        return any("layers" in entry.changes.values for entry in self._lineage_entries(name))

    def search_space(self, name: str) -> SearchSpace | None:
        """Return the values that tuning may try for this condition, or None if it is not tuned itself."""
        if name in self.search_spaces:
            return self.search_spaces[name]
        return self.default_search_space if self.entries.get(name) and not self.is_cell(name) else None

    def tuned_as(self, name: str) -> str | None:
        """Return the nearest tuned condition in the lineage. This condition takes the values chosen for that one."""
        return next((ancestor for ancestor in self.lineage(name) if self.search_space(ancestor)), None)

    def change_sets(self, name: str, context: ResolveContext, chosen: dict[str, Any] | None = None) -> list[ChangeSet]:
        """Return the changes that make a condition: the study's `settings`, its references, its own, and the flags.

        Args:
            name: The condition or control.
            context: The scale and the flags.
            chosen: The values that tuning chose for `tuned_as(name)`. By default, the first value of each range.
        """
        tuned_name = self.tuned_as(name)
        if chosen is None and tuned_name:
            space = self.search_space(tuned_name) or {}
            chosen = {key: search_range.values[0] for key, search_range in space.items()}

        change_sets = [self.bundled_settings, self.settings]
        for ancestor in reversed(self.lineage(name)):
            entry = self.entries.get(ancestor)
            if entry:
                change_sets.append(entry.changes)
            if entry and context.quick:
                change_sets.append(entry.quick)
            if chosen and ancestor == tuned_name:
                change_sets.append(parse_changes(chosen, f"study {self.name}, tune, condition {ancestor}"))
        change_sets.append(context.flags)
        return [change_set for change_set in change_sets if change_set.values]

    def resolve(self, name: str, context: ResolveContext, chosen: dict[str, Any] | None = None) -> ResolvedSettings:
        """Return the validated settings of a condition or control. The arguments are those of `change_sets`."""
        nearest_defaults = next((entry.defaults for entry in self._lineage_entries(name) if entry.defaults), None)
        overrides = merge_overrides(
            self.change_sets(name, context, chosen),
            protocol=context.protocol,
            quick=context.quick,
            allow_flips=context.allow_flips,
            defaults=nearest_defaults,
        )
        is_papers_mnist_row = context.dataset == "mnist" and not context.quick and self.is_bundled_condition(name)
        paper_zca = is_papers_mnist_row or context.dataset in _EVENLY_LIT_DATASETS
        resolved = resolve_overrides(overrides, context.registry, paper_zca)

        image_side = resolved.settings.data.image_size or context.image_side
        if image_side and image_side < MIN_SIDE_FOR_CROPS:
            uncropped = without_crops(overrides)
            if uncropped != overrides:
                resolved = resolve_overrides(uncropped, context.registry, paper_zca)
        return resolved._replace(settings=self.apply_control(name, resolved.settings))

    def apply_control(self, name: str, settings: Settings) -> Settings:
        """Turn a condition's settings into the control that the name stands for. Other names leave them unchanged."""
        for ancestor in reversed(self.lineage(name)):
            kind = self.control_kind(ancestor)
            if not kind:
                continue
            if kind != "none" and (settings.has_fixed_features or not settings.has_rule):
                raise HpcaError(f"{name}: a condition without a rule has no {kind} control")
            is_shuffled_already = kind == "shuffled" and not settings.by_class
            if not is_shuffled_already:
                settings = settings.as_control(kind)
        return settings
