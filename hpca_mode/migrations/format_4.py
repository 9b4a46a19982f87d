"""The upgrade of run folders of format 4, in which the controls of a learner never called its `learn`."""

from typing import Any


def add_views_to_control(condition: dict[str, Any], conditions: dict[str, dict[str, Any]]) -> dict[str, Any]:
    """Give a learner's `none` control the views of its condition. It did not use them, and so did not store them.

    Any other condition is returned unchanged.
    """
    settings = condition["settings"]
    learner = settings.get("learner") or {}
    reference = conditions.get(condition.get("reference") or "")
    if not reference or not learner.get("frozen"):
        return condition
    views = {key: reference["settings"]["hebbian"][key] for key in ("views", "shift")}
    hebbian = settings["hebbian"] | views
    return condition | {"settings": settings | {"hebbian": hebbian}}
