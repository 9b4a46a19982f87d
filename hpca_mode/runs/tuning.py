"""Hyperparameter tuning, for a study's `tune` section.

Optuna proposes values in rounds. Each round is an ordinary run in the subfolder tuning/, scored on validation data.
"""

from dataclasses import dataclass, replace
from importlib.metadata import version

from hpca_mode.config.flat_settings import format_value
from hpca_mode.config.settings import DataSettings, Settings
from hpca_mode.config.study import Study
from hpca_mode.config.study_file import MAX_SEEDS
from hpca_mode.config.tuning import SearchSpace
from hpca_mode.data.dataset import Dataset
from hpca_mode.errors import HpcaError
from hpca_mode.runs import proposals
from hpca_mode.runs.conflicts import NEW_FOLDER_REMEDY, SAME_CODE_REMEDY
from hpca_mode.runs.launchers.dispatch import dispatch
from hpca_mode.runs.plan import Plan
from hpca_mode.runs.proposals import Values
from hpca_mode.runs.records import Condition, Objective, Record, RunSpec, TuningResult, TuningTrial
from hpca_mode.runs.run_data import RunData
from hpca_mode.runs.run_spec import build_condition, build_run_spec
from hpca_mode.runs.worker_context import WorkerContext
from hpca_mode.support import console
from hpca_mode.support.files import fingerprint

#: It is past every seed that a study can ask for, so that the chosen values are then scored on fresh seeds.
TUNING_SEED = MAX_SEEDS
#: With pruning, a trial is first screened: it learns from one in this many training images.
_SCREENING_DIVISOR = 4
_SCREENING_SUFFIX = ".screen"


def _choose_objective(space: SearchSpace) -> Objective:
    """Return what to maximise. The settings of the readout have no effect on ridge, so they need its accuracy too."""
    return "both" if any(key.startswith("readout.") for key in space) else "ridge"


def _score(record: Record, objective: Objective) -> float | None:
    """Return a trial's score, or None if it failed."""
    if record.accuracy is None or record.ridge is None:
        return None
    if objective == "both":
        return (record.ridge.balanced_accuracy + record.accuracy) / 2
    return record.ridge.balanced_accuracy


def _with_fewer_images(settings: Settings, data: Dataset) -> Settings:
    train_images = max(len(data.train) // _SCREENING_DIVISOR, 2 * len(data.classes))
    labels_per_class = settings.readout.labels_per_class
    if labels_per_class:
        labels_per_class = max(labels_per_class // _SCREENING_DIVISOR, 1)
    data_settings = settings.data.model_copy(update={"train_images": train_images})
    readout_settings = settings.readout.model_copy(update={"labels_per_class": labels_per_class})
    return settings.model_copy(update={"data": data_settings, "readout": readout_settings})


def _build_trial_condition(plan: Plan, name: str, values: Values | None = None, screening: bool = False) -> Condition:
    """Return the named condition with these values, scored on validation data. By default it has each range's first."""
    settings = plan.study.resolve(name, plan.context, values).settings
    settings = settings.model_copy(update={"data": settings.data.model_copy(update={"split": "validation"})})
    if screening:
        settings = _with_fewer_images(settings, plan.data.select(settings.data))
    condition = build_condition(plan, name, settings, seeds=[TUNING_SEED])
    condition.values = values or {}
    return condition


@dataclass(frozen=True)
class _Candidate:
    """A trial of the current round, whose scores are filled in as it runs."""

    #: The name of the condition that is being tuned.
    tuned_name: str
    #: The name of the trial, as a condition in the tuning folder.
    trial_name: str
    trial: TuningTrial


class _Search:
    """The search for the best values of several conditions at once.

    Args:
        plan: The plan of the run.
        context: The context of the run's final trials.
        untuned_spec: The spec of the rest of the run, whose data and backend the tuning trials share.
        results: For each condition to tune, a result that has no trials yet. They are added to it.
    """

    def __init__(
        self, plan: Plan, context: WorkerContext, untuned_spec: RunSpec, results: dict[str, TuningResult]
    ) -> None:
        self.plan = plan
        self.study = plan.study
        self.folder = plan.folder.tuning_folder
        self.context = replace(context, folder=self.folder, keep_models=False, eval_specs=(), is_tuning=True)
        self.untuned_spec = untuned_spec
        self.results = results

    def run(self) -> None:
        """Run all the trials, round by round."""
        for start in range(0, self.study.trials, proposals.TRIALS_PER_ROUND):
            self._run_round(start, count=min(proposals.TRIALS_PER_ROUND, self.study.trials - start))

    def _run_round(self, start: int, count: int) -> None:
        heading = f"Tuning on validation data, trials {start + 1} to {start + count} of {self.study.trials}"
        candidates = self._make_candidates(start, count)
        survivors = self._screen(candidates, heading) if self.study.prune else candidates
        if survivors:
            records = self._run_candidates(survivors, heading, screening=False)
            for candidate, record in zip(survivors, records, strict=True):
                candidate.trial.accuracy = _score(record, self.results[candidate.tuned_name].objective)
                candidate.trial.protocol_accuracy = record.accuracy
        for candidate in candidates:
            self.results[candidate.tuned_name].trials.append(candidate.trial)

    def _is_valid(self, name: str, values: Values) -> bool:
        try:
            _build_trial_condition(self.plan, name, values)
        except HpcaError:
            return False
        return True

    def _propose(self, name: str, count: int) -> list[Values]:
        """Return the values of a condition's next trials. With `widen`, the last round goes beyond the ranges."""
        result = self.results[name]
        proposed = []
        is_last_round = len(result.trials) + count == self.study.trials
        if self.study.widen and result.trials and is_last_round:
            beyond_range = proposals.propose_beyond_range(result.space, result.best.values)
            proposed = [values for values in beyond_range if self._is_valid(name, values)]
        stated: Values = {}
        for change_set in self.study.change_sets(name, self.plan.context, chosen={}):
            stated.update(change_set.values)
        proposed += proposals.propose(result.space, result.trials, count, stated)
        return proposed[:count]

    def _make_candidates(self, start: int, count: int) -> list[_Candidate]:
        stored_conditions = self.folder.read_spec().conditions if self.folder.exists else {}
        candidates = []
        for name, result in self.results.items():
            for number, values in enumerate(self._propose(name, count), start):
                trial_name = f"{name}.{result.key}.t{number}"
                # The values that an interrupted run proposed are kept, even if another Optuna would propose others.
                stored = stored_conditions.get(trial_name) or stored_conditions.get(trial_name + _SCREENING_SUFFIX)
                trial = TuningTrial(values=stored.values if stored else values, accuracy=None)
                candidates.append(_Candidate(name, trial_name, trial))
        return candidates

    def _run_candidates(self, candidates: list[_Candidate], heading: str, screening: bool) -> list[Record]:
        """Run the candidates in the tuning folder, and return their records in the same order."""
        suffix = _SCREENING_SUFFIX if screening else ""
        conditions = {}
        for candidate in candidates:
            condition = _build_trial_condition(self.plan, candidate.tuned_name, candidate.trial.values, screening)
            conditions[candidate.trial_name + suffix] = condition
        run_spec = self.untuned_spec.model_copy(
            update={
                "conditions": conditions,
                "compare": {},
                "evaluate": [],
                "beside": None,
                "same_code": self.plan.code_history.accepted,
            }
        )
        dispatch(replace(self.plan.request, out=self.folder.path), self.context, run_spec, heading)

        records = []
        for candidate in candidates:
            record = self.folder.read_record(candidate.trial_name + suffix, TUNING_SEED)
            if record is None:
                raise HpcaError(
                    f"the tuning trial {candidate.trial_name} did not finish; run the same command to try it again"
                )
            records.append(record)
        return records

    def _screen(self, candidates: list[_Candidate], heading: str) -> list[_Candidate]:
        """Run the candidates on fewer images, mark the weak ones as pruned, and return those that continue."""
        records = self._run_candidates(candidates, f"{heading}, on fewer images", screening=True)
        for candidate, record in zip(candidates, records, strict=True):
            candidate.trial.screened = _score(record, self.results[candidate.tuned_name].objective)

        for name, result in self.results.items():
            new_trials = [candidate.trial for candidate in candidates if candidate.tuned_name == name]
            decisions = proposals.choose_pruned(
                earlier_scores=[trial.screened or 0 for trial in result.trials],
                new_scores=[trial.screened or 0 for trial in new_trials],
            )
            for trial, is_pruned in zip(new_trials, decisions, strict=True):
                trial.pruned = is_pruned and trial.screened is not None
            if not result.trials:  # The condition's own values get a full trial, even if they learn slowly.
                new_trials[0].pruned = False
        return [
            candidate for candidate in candidates if candidate.trial.screened is not None and not candidate.trial.pruned
        ]


def _notes_on_copies(data: RunData, settings: DataSettings) -> list[str]:
    """Return notes on what was done to keep copies of other images out of the validation split."""
    dataset = data.load(settings.image_size)
    return [f"{dataset.name}: {note}." for note in data.select(settings).notes if note not in dataset.notes]


def _search_key(study: Study, name: str, base: Condition, has_copies: bool, objective: Objective) -> str:
    """Return a fingerprint of all that a condition's tuning depends on.

    Keys are stored, so a part that is optional adds nothing when it does not apply.
    """
    ranges = {key: key_range.model_dump() for key, key_range in (study.search_space(name) or {}).items()}
    parts = [ranges, base.settings.model_dump(mode="json", exclude_defaults=True), base.code]
    if has_copies:  # A choice that was made while copies were still scored must not be reused.
        parts.append(base.images)
    if objective != "protocol":
        parts.append(objective)
    if study.prune:
        parts.append("prune")
    if study.widen:
        parts.append("widen")
    return fingerprint(*parts)[:6]


def _find_reusable_result(plan: Plan, name: str, base: Condition, has_copies: bool) -> TuningResult | None:
    """Return the folder's tuning of the named condition, if it is the tuning that is asked for now."""
    if not plan.folder.exists:
        return None
    study = plan.study
    stored = plan.folder.read_spec()
    result = stored.tuning.get(name)
    if result is None or len(result.trials) != study.trials:
        return None
    if result.key == _search_key(study, name, base, has_copies, result.objective):
        return result
    # A new default changes the key too. The result still holds if the user has changed nothing.
    is_same_search = (
        result.space == study.search_space(name) and result.prune == study.prune and result.widen == study.widen
    )
    is_same_condition = name in plan.resumed and stored.conditions[name].code == base.code
    return result if is_same_search and is_same_condition and not has_copies else None


def _check_may_tune_again(plan: Plan, name: str, base: Condition) -> None:
    if not plan.folder.has_result(name):
        return
    remedy = NEW_FOLDER_REMEDY
    if base.settings.user_code_names and base.code != plan.folder.read_spec().conditions[name].code:
        remedy = f"{SAME_CODE_REMEDY} Otherwise give --out a new folder, or delete that one."
    raise HpcaError(
        f"{plan.folder.path} holds {name} from before its tuning, settings or code were edited, or before copies were "
        f"kept out of its validation data; nothing was changed. {remedy}"
    )


def _make_empty_result(study: Study, name: str, base: Condition, has_copies: bool) -> TuningResult:
    space = study.search_space(name) or {}
    objective = _choose_objective(space)
    key = _search_key(study, name, base, has_copies, objective)
    return TuningResult(
        key=key,
        space=space,
        trials=[],
        prune=study.prune,
        widen=study.widen,
        objective=objective,
        optuna=version("optuna"),
    )


def _announce_choice(name: str, best: TuningTrial) -> None:
    values = ", ".join(f"{key}={format_value(value)}" for key, value in best.values.items())
    if best.accuracy is None:
        console.note(f"{name} takes {values}: all of its trials failed.")
    else:
        console.note(f"{name} takes {values}: it scores {best.accuracy:.2f}% on validation data.")


def tune(plan: Plan, context: WorkerContext) -> dict[str, TuningResult]:
    """Return the result for each of the plan's tuned conditions, and run the searches that the folder does not hold."""
    untuned_names = [name for name in plan.names if not plan.study.tuned_as(name)]
    untuned_spec = build_run_spec(plan, untuned_names, context.eval_specs)
    plan.folder.check_compatible(untuned_spec)

    bases = {name: _build_trial_condition(plan, name) for name in plan.tuned}
    notes = {name: _notes_on_copies(plan.data, base.settings.data) for name, base in bases.items()}
    for note in dict.fromkeys(note for condition_notes in notes.values() for note in condition_notes):
        console.note(note)

    results = {}
    pending = {}
    for name, base in bases.items():
        has_copies = bool(notes[name])
        result = _find_reusable_result(plan, name, base, has_copies)
        if result is None:
            _check_may_tune_again(plan, name, base)
            result = _make_empty_result(plan.study, name, base, has_copies)
            pending[name] = result
        results[name] = result

    if pending:
        plan.folder.add_spec(untuned_spec)
        _Search(plan, context, untuned_spec, pending).run()
    for name, result in pending.items():
        _announce_choice(name, result.best)
    return results
