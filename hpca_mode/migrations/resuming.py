"""What differs when a run folder of an earlier format is resumed or tabulated."""

import json
from pathlib import Path

from hpca_mode.migrations.runs import earlier_job_keys


def rename_checkpoints(run_folder: Path, stored_format: int, feature_keys: dict[str, str]) -> None:
    """Give the checkpoints and kernel lengths of formats 1 to 3 the names under which later formats look for them.

    Args:
        run_folder: A folder whose run.json has not been rewritten yet.
        stored_format: The format of that run.json.
        feature_keys: The current key of each condition, by its name.
    """
    if stored_format >= 4:
        return
    work = run_folder / "work"
    stored_spec = json.loads((run_folder / "run.json").read_bytes())
    for name, earlier_key in earlier_job_keys(stored_spec).items():
        for path in [*work.glob(f"{earlier_key}.seed*"), *work.glob(f"lengths/{earlier_key}.seed*")]:
            new_path = path.with_name(path.name.replace(earlier_key, feature_keys[name]))
            if path.suffix != ".lock" and not new_path.exists():
                path.rename(new_path)


def guess_user_edited(changed_keys: set[str], user_keys: set[str], allow_flips: bool) -> bool:
    """Return whether the user changed a condition of formats 1 to 3, which store no fingerprint of what was asked.

    Args:
        changed_keys: The settings whose stored values differ from those that the study gives now.
        user_keys: The settings that the user writes now, and those in the folder's `changes`.
        allow_flips: Whether `--allow-flips` is given now.
    """
    flip_keys = {"augmentation", "network.mirror"} if allow_flips else set()
    return not changed_keys.isdisjoint(user_keys | flip_keys)


def stores_image_size(stored_format: int) -> bool:
    """Return whether run.json says at which size the images were read. Formats 1 and 2 do not."""
    return stored_format >= 3


def features_saw_all_labels(record_format: int) -> bool:
    """Return whether a supervised trial learned from all labels whatever its settings say, as in formats 1 to 4."""
    return record_format < 5
