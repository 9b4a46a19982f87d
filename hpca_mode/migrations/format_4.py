"""Run folders of format 4, in which the controls of a learner never called its `learn`."""

from typing import Any


def with_its_learners_views(condition: dict[str, Any], conditions: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Give the `-none` control of a learner the views of its condition, which it did not use and so did not store."""
    settings = condition["settings"]
    reference = conditions.get(condition.get("reference") or "")
    if not reference or not (settings.get("learner") or {}).get("frozen"):
        return condition
    views = {key: reference["settings"]["hebbian"][key] for key in ("views", "shift")}
    return condition | {"settings": settings | {"hebbian": settings["hebbian"] | views}}
