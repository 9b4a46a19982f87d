"""`tune:`: Optuna proposes values, and an ordinary run in the sub-folder tuning/ scores them on validation data."""

from dataclasses import dataclass, replace
from itertools import chain
from typing import Any

from hpca_mode.config.display import as_text
from hpca_mode.config.settings import DataSettings, Settings
from hpca_mode.config.study import Study
from hpca_mode.config.study_file import MOST_SEEDS
from hpca_mode.config.tuning import Space
from hpca_mode.data import sources
from hpca_mode.errors import HpcaError
from hpca_mode.runs import proposals
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.launchers.dispatch import dispatch
from hpca_mode.runs.plan import Plan
from hpca_mode.runs.records import Attempt, Condition, Objective, Record, RunSpec, Tuned
from hpca_mode.runs.run_spec import Manifests
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.files import fingerprint

#: Past every seed that a study can ask for, so that the chosen values are scored on fresh ones.
SEED = MOST_SEEDS
#: Under pruning, a trial first learns from one in this many training images.
_SCREENING = 4


def _notes_on_copies(launch: WorkerContext, part: DataSettings) -> list[str]:
    """What was done to keep copies out of the images that the trials are scored on."""
    whole = sources.load(launch.source, part.image_size, launch.reading)
    return [f"{whole.name}: {note}." for note in launch.data(part).notes if note not in whole.notes]


def _objective(space: Space) -> Objective:
    """Return what to maximise. The settings of the readout have no effect on ridge, so they need its accuracy too."""
    return "both" if any(key.startswith("readout.") for key in space) else "ridge"


def _score(record: Record, objective: Objective) -> float | None:
    """Return a trial's score, or None if it failed."""
    if record.accuracy is None or record.ridge is None:
        return None
    if objective == "both":
        return (record.ridge.balanced_accuracy + record.accuracy) / 2
    return record.ridge.balanced_accuracy


def _key(study: Study, name: str, base: Condition, has_copies: bool, objective: Objective) -> str:
    """What a choice is filed under. One that was made while copies were still scored has another."""
    ranges = {key: span.model_dump() for key, span in (study.space(name) or {}).items()}
    settings = base.settings.model_dump(mode="json", exclude_defaults=True)
    more = [base.images] if has_copies else []
    if objective != "protocol":
        more.append(objective)
    return fingerprint(ranges, settings, base.code, *more, *filter(vars(study).get, ("prune", "widen")))[:6]


def _goes_on(plan: Plan, stored: RunSpec, name: str, base: Condition) -> bool:
    """Whether the folder holds the condition as it is asked for now, whatever defaults have changed since."""
    then, study = stored.tuning[name], plan.study
    same_search = (then.space, then.prune, then.widen) == (study.space(name), study.prune, study.widen)
    return same_search and name in plan.begun and stored.conditions[name].code in (base.code, *base.earlier_code)


def _earlier_choice(plan: Plan, folder: RunFolder, name: str, base: Condition, has_copies: bool) -> Tuned | None:
    found = folder.manifest().tuning.get(name) if folder.begun else None
    if found and len(found.trials) == plan.study.trials:
        same_key = found.key == _key(plan.study, name, base, has_copies, found.objective)
        if same_key or (not has_copies and _goes_on(plan, folder.manifest(), name, base)):
            return found
    if folder.has_result(name):
        raise HpcaError(
            f"{folder.path} holds {name} from before its tuning, settings or code were edited, or before copies were "
            "kept out of its validation data; nothing was changed. Give --out a new folder, or delete that one."
        )
    return None


@dataclass
class _Search:
    """Runs trials in the sub-folder."""

    plan: Plan
    launch: WorkerContext
    manifests: Manifests
    #: The rest of the run, which a trial shares its data and backend with.
    untuned: RunSpec

    @property
    def folder(self) -> RunFolder:
        return RunFolder(self.launch.folder.path / "tuning")

    def _on_fewer_images(self, settings: Settings) -> Settings:
        data, labels = self.launch.data(settings.data), settings.readout.labels_per_class
        images = max(len(data.train) // _SCREENING, 2 * len(data.classes))
        fewer = {
            "data": settings.data.model_copy(update={"train_images": images}),
            "readout": settings.readout.model_copy(
                update={"labels_per_class": labels and max(labels // _SCREENING, 1)}
            ),
        }
        return settings.model_copy(update=fewer)

    def condition(self, name: str, values: dict[str, Any] | None = None, screening: bool = False) -> Condition:
        settings = self.plan.study.resolve(name, self.plan.context, values).settings
        settings = settings.model_copy(update={"data": settings.data.model_copy(update={"split": "validation"})})
        condition = self.manifests.condition(self._on_fewer_images(settings) if screening else settings, seeds=[SEED])
        return condition.model_copy(update={"values": values or {}})

    def _is_possible(self, name: str, values: dict[str, Any]) -> bool:
        try:
            self.condition(name, values)
        except HpcaError:
            return False
        return True

    def _proposed(self, name: str, tuned: Tuned, count: int) -> list[dict[str, Any]]:
        probes = []
        if self.plan.study.widen and tuned.trials and len(tuned.trials) + count == self.plan.study.trials:
            probes = [one for one in proposals.probes(tuned.space, tuned.best.values) if self._is_possible(name, one)]
        amendments = self.plan.study.amendments(name, self.plan.context, chosen={})
        stated = {key: value for amendment in amendments for key, value in amendment.values.items()}
        return [*probes, *proposals.propose(tuned.space, tuned.trials, count, stated)][:count]

    def _run(self, trials: dict[str, tuple[str, Attempt]], heading: str, screening: bool) -> dict[str, Record]:
        """Run the trials, and return their records by name."""
        ending = ".screen" if screening else ""
        conditions = {
            trial + ending: self.condition(name, attempt.values, screening) for trial, (name, attempt) in trials.items()
        }
        only_these: dict[str, Any] = {"conditions": conditions, "compare": {}, "evaluate": [], "beside": None}
        launch = replace(self.launch, folder=self.folder, keep_models=False, points=(), tuning=True)
        request = replace(self.plan.request, out=self.folder.path)
        dispatch(request, launch, self.untuned.model_copy(update=only_these), heading)
        records = {}
        for trial in trials:
            if (record := self.folder.record(trial + ending, SEED)) is None:
                raise HpcaError(f"the tuning trial {trial} did not finish; the same command tries it again")
            records[trial] = record
        return records

    def _screen(self, trials: dict[str, tuple[str, Attempt]], tuned: dict[str, Tuned], heading: str) -> None:
        for trial, record in self._run(trials, f"{heading}, on fewer images", screening=True).items():
            name, attempt = trials[trial]
            attempt.screened = _score(record, tuned[name].objective)
        for name, so_far in tuned.items():
            new = [attempt for owner, attempt in trials.values() if owner == name]
            earlier, scores = ([attempt.screened or 0 for attempt in some] for some in (so_far.trials, new))
            for attempt, pruned in zip(new, proposals.are_pruned(earlier, scores), strict=True):
                attempt.pruned = pruned and attempt.screened is not None
            if not so_far.trials:  # The stated values get their full trial, even if they learn slowly.
                new[0].pruned = False

    def take_round(self, tuned: dict[str, Tuned], start: int, count: int) -> None:
        """Adds `count` trials to each."""
        study, trials = self.plan.study, dict[str, tuple[str, Attempt]]()
        stored = self.folder.manifest().conditions if self.folder.begun else {}
        for name, so_far in tuned.items():
            for number, values in enumerate(self._proposed(name, so_far, count), start):
                trial = f"{name}.{so_far.key}.t{number}"
                # What a stopped run had proposed stands, whichever Optuna is installed now.
                begun = stored.get(trial) or stored.get(f"{trial}.screen")
                trials[trial] = name, Attempt(values=begun.values if begun else values, accuracy=None)
        heading = f"Tuning on validation data, trials {start + 1} to {start + count} of {study.trials}"
        going_on = trials
        if study.prune:
            self._screen(trials, tuned, heading)
            going_on = {key: one for key, one in trials.items() if one[1].screened is not None and not one[1].pruned}
        for trial, record in self._run(going_on, heading, screening=False).items() if going_on else ():
            name, attempt = trials[trial]
            attempt.accuracy = _score(record, tuned[name].objective)
            attempt.protocol_accuracy = record.accuracy
        for name, attempt in trials.values():
            tuned[name].trials.append(attempt)


def tune(plan: Plan, launch: WorkerContext, manifests: Manifests) -> dict[str, Tuned]:
    untuned, tuned = manifests.of([name for name in plan.names if not plan.study.tuned_as(name)]), {}
    launch.folder.check(untuned)
    search = _Search(plan, launch, manifests, untuned)
    bases = {name: search.condition(name) for name in plan.tuned}
    notes = {name: _notes_on_copies(launch, base.settings.data) for name, base in bases.items()}
    for note in dict.fromkeys(chain(*notes.values())):
        console.note(note)
    for name, base in bases.items():
        has_copies, study = bool(notes[name]), plan.study
        space = study.space(name) or {}
        objective = _objective(space)
        key = _key(study, name, base, has_copies, objective)
        untried = Tuned(key=key, space=space, trials=[], prune=study.prune, widen=study.widen, objective=objective)
        tuned[name] = _earlier_choice(plan, launch.folder, name, base, has_copies) or untried
    waiting = {name: one for name, one in tuned.items() if not one.trials}
    if waiting:
        launch.folder.adopt(untuned)
        for start in range(0, plan.study.trials, proposals.ROUND):
            search.take_round(waiting, start, min(proposals.ROUND, plan.study.trials - start))
    for name, one in waiting.items():
        best = one.best
        outcome = (
            "all of its trials failed"
            if best.accuracy is None
            else f"it scores {best.accuracy:.2f}% on validation data"
        )
        console.note(
            f"{name} takes {', '.join(f'{key}={as_text(value)}' for key, value in best.values.items())}: {outcome}."
        )
    return tuned
