"""A study: conditions, each stated as its difference from a reference, and what to measure, tune and compare."""

from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Any, NamedTuple

from hpca_mode.config.changes import Changes, changes
from hpca_mode.config.evaluations import Evaluation
from hpca_mode.config.overrides import SMALLEST_CROPPED, in_order, without_crops
from hpca_mode.config.settings import Settings
from hpca_mode.config.tree import Resolved, build
from hpca_mode.config.tuning import Space
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.plugins.registry import Registry

CONTROLS = "none", "matched", "blind"
#: The gain, in points, that `no-gain` rules out, unless the study states another.
USEFUL_GAIN = 1.0
_NOTHING = Changes({}, "")


class Context(NamedTuple):
    """All that a condition's settings depend on, beside its study."""

    #: The section of a preset that the data takes.
    protocol: str = "cifar10"
    quick: bool = False
    flags: Changes = _NOTHING
    #: Whether a mirrored image keeps its class.
    flips: bool = True
    #: By default, a rule's file is looked for beside the study.
    library: Registry | None = None
    #: The shorter side of the images as they are loaded, once that is known.
    side: int | None = None


class Entry(NamedTuple):
    reference: str | None
    changes: Changes
    quick: Changes
    #: Its name in a paper's tables.
    title: str | None = None
    #: Changes to the benchmark's preset itself.
    defaults: Changes | None = None


@dataclass
class Study:
    name: str
    folder: Path
    #: The bundled study that this is, or extends.
    root: str | None = None
    #: A listed control has no entry of its own.
    entries: dict[str, Entry | None] = field(default_factory=dict)
    quick: list[str] = field(default_factory=list)
    compare: dict[str, list[tuple[str, str]]] = field(default_factory=dict)
    #: The `settings` of the bundled study, and the user's.
    inherited: Changes = _NOTHING
    settings: Changes = _NOTHING
    seeds: int | None = None
    data: str | None = None
    useful_gain: float = USEFUL_GAIN
    evaluate: dict[str, Evaluation] = field(default_factory=dict)
    trials: int = 12
    #: Whether tuning drops trials that start badly, and whether its last trials go past the ends of the ranges.
    prune: bool = False
    widen: bool = False
    spaces: dict[str, Space] = field(default_factory=dict)
    other_space: Space | None = None
    #: The folder in results/ whose rows need not run again.
    recorded: str | None = None
    #: A data set's name, or `any` → the seeds and the settings that the quick scale takes on it.
    at_quick: dict[str, tuple[int | None, Changes]] = field(default_factory=dict)

    def quick_on(self, data: str) -> "Study":
        seeds, more = self.at_quick.get(data) or self.at_quick.get("any") or (None, _NOTHING)
        inherited = more._replace(values=self.inherited.values | more.values) if more.values else self.inherited
        return replace(self, seeds=seeds or self.seeds, inherited=inherited)

    def names(self) -> list[str]:
        """The listed conditions, then the controls that are not listed."""
        kinds = *CONTROLS, "plain", "shuffled"
        controls = [f"{name}-{kind}" for kind in kinds for name, entry in self.entries.items() if entry]
        return list(dict.fromkeys([*self.entries, *controls]))

    def check(self, name: str) -> None:
        if name not in self.names():
            raise HpcaError(f"study {self.name}: {unknown('condition', name, self.names())}")

    def control_of(self, name: str) -> str | None:
        """`none`, `plain`, `matched`, `blind` or `shuffled`, if the name is a control's."""
        return None if self.entries.get(name) else name.rpartition("-")[2]

    def reference(self, name: str) -> str | None:
        entry = self.entries.get(name)
        return entry.reference if entry else name.rpartition("-")[0]

    def inherits(self, name: str) -> bool:
        """Whether the condition is a bundled study's own."""
        entry = self.entries.get(name)
        return bool(entry and entry.changes.bundled)

    def title(self, name: str) -> str | None:
        entry = self.entries.get(name)
        return entry.title if entry else None

    def lineage(self, name: str) -> list[str]:
        """The condition, its reference, and so on."""
        lineage = [name]
        while reference := self.reference(lineage[-1]):
            if reference in lineage:
                raise HpcaError(f"study {self.name}: the references of {name!r} go round in a circle")
            lineage.append(reference)
        return lineage

    def space(self, name: str) -> Space | None:
        return self.spaces.get(name, self.other_space if self.entries.get(name) else None)

    def tuned_as(self, name: str) -> str | None:
        """The nearest tuned condition in the lineage, whose chosen values this one takes."""
        return next((ancestor for ancestor in self.lineage(name) if self.space(ancestor)), None)

    def has_own_layers(self, name: str) -> bool:
        """Whether the condition has a list of layers in place of its benchmark's."""
        return any(entry and "layers" in entry.changes.values for entry in map(self.entries.get, self.lineage(name)))

    def amendments(self, name: str, context: Context, chosen: dict[str, Any] | None = None) -> list[Changes]:
        """The study's `settings`, each reference in turn, the condition, and the flags.

        `chosen` are the values of `tuned_as(name)`. Without them, the first of each range stand in.
        """
        amendments, tuned = [self.inherited, self.settings], self.tuned_as(name)
        if chosen is None and tuned:
            chosen = {key: span.values[0] for key, span in (self.space(tuned) or {}).items()}
        for ancestor in reversed(self.lineage(name)):
            if entry := self.entries.get(ancestor):
                amendments += [entry.changes, entry.quick] if context.quick else [entry.changes]
            if chosen and ancestor == tuned:
                amendments.append(changes(chosen, f"study {self.name}, tune, condition {ancestor}"))
        return [amendment for amendment in [*amendments, context.flags] if amendment.values]

    def resolve(self, name: str, context: Context, chosen: dict[str, Any] | None = None) -> Resolved:
        entries = filter(None, map(self.entries.get, self.lineage(name)))
        defaults = next((entry.defaults for entry in entries if entry.defaults), None)
        amendments = self.amendments(name, context, chosen)
        overrides = in_order(amendments, context.protocol, context.quick, context.flips, defaults)
        library = context.library or Registry(self.folder)
        resolved = build(overrides, library)
        side = resolved.settings.data.image_size or context.side
        if side and side < SMALLEST_CROPPED and (uncropped := without_crops(overrides)) != overrides:
            resolved = build(uncropped, library)
        return resolved._replace(settings=self.as_named(name, resolved.settings))

    def as_named(self, name: str, settings: Settings) -> Settings:
        """As the control that the name stands for, if it does."""
        for kind in filter(None, map(self.control_of, reversed(self.lineage(name)))):
            if kind != "none" and not settings.has_rule:
                raise HpcaError(f"{name}: a condition without a rule has no {kind} control")
            if kind != "shuffled" or settings.by_class:  # Any other condition is shuffled already.
                settings = settings.as_control(kind)
        return settings
