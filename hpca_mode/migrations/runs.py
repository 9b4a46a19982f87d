"""The upgrade of run folders and saved models. Up to format 4, the two shared their format numbers."""

import hashlib
import json
import re
from typing import Any

from hpca_mode.migrations import format_2, format_3, format_4


def upgrade_settings(settings: dict[str, Any], stored_format: int) -> dict[str, Any]:
    """Convert one condition's stored settings to the current format."""
    if stored_format < 3:
        settings = format_2.to_format_3(settings)
    if stored_format < 4:
        settings = format_3.to_format_4(settings)
    return settings


def upgrade_record(record: dict[str, Any]) -> dict[str, Any]:
    """Convert one trial's record. It keeps its `format`, which tells a reader what it lacks."""
    if record["format"] >= 3:
        return record
    environment = record["environment"]
    hardware = re.sub(r"\b1 threads", "1 thread", environment["hardware"])
    return record | {"environment": environment | {"hardware": hardware}}


def _nearest_tuned_condition(run_spec: dict[str, Any], name: str | None) -> str | None:
    """Return the first tuned condition among this one, its reference, and so on."""
    for _ in range(len(run_spec["conditions"]) + 1):  # The limit guards against circular references.
        if name in run_spec.get("tuning", {}):
            return name
        name = run_spec["conditions"].get(name, {}).get("reference")
    return None


def upgrade_run_spec(run_spec: dict[str, Any]) -> dict[str, Any]:
    """Convert the content of run.json. It keeps its `format`, which tells how its checkpoints are named."""
    conditions = {}
    for name, condition in run_spec["conditions"].items():
        settings = upgrade_settings(condition["settings"], run_spec["format"])
        depth = len(settings["layers"])
        later_fields = {"depth": depth, "matrices": depth, "tuned_as": _nearest_tuned_condition(run_spec, name)}
        conditions[name] = later_fields | condition | {"settings": settings}
    if run_spec["format"] < 5:
        conditions = {name: format_4.add_views_to_control(conditions[name], conditions) for name in conditions}
    return run_spec | {"conditions": conditions}


def upgrade_model(tensors: dict[str, Any], metadata: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    """Return a saved model's tensors and metadata in the current form."""
    settings = upgrade_settings(metadata["settings"], metadata["format"])
    metadata = metadata | {"settings": settings}
    if metadata["format"] >= 3:
        return tensors, metadata

    upgraded = {}
    network = {}
    for name, tensor in tensors.items():
        if name.startswith("network."):
            network[name.removeprefix("network.")] = tensor
        else:
            upgraded[name] = tensor
    rule_names = [layer["rule"]["name"] for layer in settings["layers"]]
    for name, tensor in format_2.tensors_to_format_3(network, rule_names).items():
        upgraded[f"network.{name}"] = tensor
    return upgraded, metadata | {"scale": {}, "rules": {}}


def earlier_job_keys(run_spec: dict[str, Any]) -> dict[str, str]:
    """Return, for each condition, the key under which a run folder of formats 1 to 3 keeps its checkpoints."""
    feature_settings = format_2.feature_settings if run_spec["format"] < 3 else format_3.feature_settings
    keys = {}
    for name, condition in run_spec["conditions"].items():
        identity = json.dumps([feature_settings(condition["settings"]), condition.get("code", "")], sort_keys=True)
        keys[name] = hashlib.sha256(identity.encode()).hexdigest()[:16]
    return keys
