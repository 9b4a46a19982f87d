"""Matching the user's code, as it is now, with the fingerprints that a run folder has stored.

A fingerprint goes into the keys of jobs, checkpoints and tuning trials, and into every measurement by a user's measure.
So a folder never replaces one. When other code is to count as the same, `RunSpec.same_code` lists the new fingerprint
under the stored one, and everything keeps its stored fingerprint. This happens in two cases:

- The user says with `--same-code` that an edit does not affect the results.
- The code is unchanged, but an earlier release computed its fingerprint in another way.
"""

from typing import TYPE_CHECKING

from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError
from hpca_mode.runs.conflicts import SAME_CODE_REMEDY
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.records import Condition

if TYPE_CHECKING:  # The registry imports torch.
    from hpca_mode.plugins.registry import Registry


class CodeHistory:
    """The fingerprints of the user's code that a run folder held when this command started.

    Args:
        folder: The run folder, which need not exist yet. Nothing is written to it.
        registry: Where the user's code is found.
        same_code: Whether the code counts as the same as the folder's, even if it has been edited.

    Attributes:
        accepted: What to store as `RunSpec.same_code`. It grows as the methods compare code with the folder's.
    """

    def __init__(self, folder: RunFolder, registry: "Registry", same_code: bool) -> None:
        self._folder = folder
        self._registry = registry
        self._same_code = same_code
        self._conditions: dict[str, Condition] = {}
        self._previously_accepted: dict[str, list[str]] = {}
        if folder.exists:
            self._conditions.update(folder.read_spec().conditions)
            self._previously_accepted = folder.read_spec().same_code
        if folder.tuning_folder.exists:
            # A run that was stopped while tuning has its fingerprint only here. The latest trials come first.
            self._conditions.update(reversed(folder.tuning_folder.read_spec().conditions.items()))
        self.accepted = {stored: list(later) for stored, later in self._previously_accepted.items()}

    def _counts_as_same(self, names: list[str], stored: str) -> bool:
        if self._same_code:
            return True
        # An earlier kind of fingerprint may cover less of the code, so it is trusted only until a current one is known.
        return stored not in self._previously_accepted and stored in self._registry.earlier_fingerprints(names)

    def _match(self, names: list[str], candidates: list[str]) -> str:
        """Return the first stored fingerprint that stands for the named code, or else the code's current one."""
        current = self._registry.fingerprint(names)
        matches = []
        for stored in dict.fromkeys(candidates):
            if current == stored or current in self.accepted.get(stored, []):
                matches.append(stored)
            elif self._counts_as_same(names, stored):
                self.accepted.setdefault(stored, []).append(current)
                matches.append(stored)
        return matches[0] if matches else current

    def match_condition(self, settings: Settings, related: tuple[str | None, ...] = ()) -> str:
        """Return the fingerprint to store for the user's rules, learner and views that `settings` names.

        Args:
            settings: The settings of a condition. If they name no code of the user's, the result is empty.
            related: The names of the stored conditions to look at first: the condition's own, then its reference's.
        """
        names = settings.user_code_names
        if not names:
            return ""
        conditions = [self._conditions[name] for name in related if name is not None and name in self._conditions]
        conditions += self._conditions.values()
        candidates = [condition.code for condition in conditions if condition.settings.user_code_names == names]
        return self._match(names, candidates)

    def match_all(self, conditions: list[Settings]) -> None:
        """Compare the code of all these conditions with the folder's, and add what counts as the same to `accepted`."""
        if not self._conditions:
            return
        with_distinct_code = {tuple(settings.user_code_names): settings for settings in conditions}
        for settings in with_distinct_code.values():
            self.match_condition(settings)

    def match_measure(self, evaluation: str, measure: str) -> str:
        """Return the fingerprint to store for the user's `measure` in the named evaluation.

        Raises:
            HpcaError: If the folder has results of this evaluation from other code.
        """
        if not self._folder.exists:
            return self._match([measure], [])
        measured = [measurement.point for record in self._folder.read_records() for measurement in record.measurements]
        measured = [eval_spec for eval_spec in measured if eval_spec.evaluation == evaluation]
        planned = [eval_spec for eval_spec in self._folder.read_spec().evaluate if eval_spec.evaluation == evaluation]
        candidates = [spec.code for spec in (*measured, *reversed(planned)) if spec.code and spec.measure == measure]
        code = self._match([measure], candidates)
        if any(eval_spec.code not in (None, code) for eval_spec in measured):
            raise HpcaError(
                f"{self._folder.path} holds the evaluation {evaluation} from before its measure was edited. "
                f"{SAME_CODE_REMEDY} Otherwise give the evaluation another name."
            )
        return code
