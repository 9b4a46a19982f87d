"""Grouping the trials of a run into jobs."""

from dataclasses import dataclass

from hpca_mode.runs.records import RunSpec


@dataclass(frozen=True)
class Job:
    """One seed of the conditions that share their learned features. Locks and launchers work on jobs."""

    #: The name of the job's lock, checkpoint folder and log in the run folder's work/.
    key: str
    seed: int
    conditions: tuple[str, ...]


def list_jobs(run_spec: RunSpec) -> list[Job]:
    """Return the jobs of a run seed by seed, so that conditions can be compared before the run ends."""
    feature_keys = {name: condition.feature_key for name, condition in run_spec.conditions.items()}
    groups: dict[tuple[int, str], list[str]] = {}
    for name, seed in sorted(run_spec.trials(), key=lambda trial: trial[1]):
        groups.setdefault((seed, feature_keys[name]), []).append(name)
    return [Job(f"{feature_key}.seed{seed}", seed, tuple(names)) for (seed, feature_key), names in groups.items()]


def list_jobs_in_run_order(run_spec: RunSpec) -> list[Job]:
    """Return the jobs of a run in the order in which to start them.

    Within each seed, the conditions that an evaluation compares with come first, so that the other jobs find their
    weights.
    """
    compared = {eval_spec.to for eval_spec in run_spec.evaluate}
    return sorted(list_jobs(run_spec), key=lambda job: (job.seed, compared.isdisjoint(job.conditions)))
