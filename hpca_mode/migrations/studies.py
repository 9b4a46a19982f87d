"""The upgrade of study files."""

from typing import Any


def upgrade_study(study: dict[str, Any]) -> dict[str, Any]:
    """Convert the content of a study file of format 1 to format 2. Any other content is returned unchanged.

    Format 1 had no matched or blind controls, so an empty entry with such a name is an ordinary condition.
    """
    if str(study.get("format")) != "1" or not isinstance(study.get("conditions"), dict):
        return study
    conditions = dict(study["conditions"])
    for name, values in conditions.items():
        if not values and str(name).endswith(("-matched", "-blind")):
            conditions[name] = {"reference": None}
    return study | {"format": 2, "conditions": conditions}
