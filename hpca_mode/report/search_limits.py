"""Find tuned values that lie at a limit of their search range, where a better value may lie outside it."""

from hpca_mode.config.flat_settings import format_value
from hpca_mode.runs.records import TuningResult

#: A value is at a limit if it lies within this fraction of the range from it, on the range's own scale.
_MARGIN = 0.1


def describe_values_at_limits(tuned: TuningResult) -> list[str]:
    """Return a remark for each chosen value at or beyond a limit of its range. A list of choices has no limits."""
    if tuned.best.accuracy is None:
        return []
    remarks = []
    for key, search_range in tuned.space.items():
        if search_range.scale == "list":
            continue
        chosen = tuned.best.values[key]
        position = search_range.to_fraction(chosen)  # 0 at the lower limit, and 1 at the upper limit.
        if _MARGIN < position < 1 - _MARGIN:
            continue

        tried = [trial.values[key] for trial in tuned.trials]
        end = "low" if position < 0.5 else "high"
        extreme = min(tried) if end == "low" else max(tried)
        if 0 <= search_range.to_fraction(extreme) <= 1:
            remarks.append(f"{key} is at the {end} end of its range, and nothing beyond was tried")
        elif extreme == chosen:
            remarks.append(f"{key} is still at the {end} end after a wider search, to {format_value(extreme)}")
        else:
            remarks.append(f"{key} is near the {end} end; a wider search, to {format_value(extreme)}, did no better")
    return remarks
