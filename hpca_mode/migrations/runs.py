"""Run folders and models, which share their format number."""

import hashlib
import json
import re
from pathlib import Path
from typing import Any

from hpca_mode.migrations import format_2, format_3, format_4


def upgraded_settings(settings: dict[str, Any], stored_format: int) -> dict[str, Any]:
    if stored_format < 3:
        settings = format_2.to_format_3(settings)
    if stored_format < 4:
        settings = format_3.to_format_4(settings)
    return settings


def _tuned_as(manifest: dict[str, Any], name: str | None) -> str | None:
    """The nearest tuned condition among this one and those that it refers to."""
    for _ in range(len(manifest["conditions"]) + 1):
        if name in manifest.get("tuning", {}):
            return name
        name = manifest["conditions"].get(name, {}).get("reference")
    return None


def upgraded_record(record: dict[str, Any]) -> dict[str, Any]:
    """It keeps its `format`, which tells what it lacks."""
    if record["format"] >= 3:
        return record
    hardware = re.sub(r"\b1 threads", "1 thread", record["environment"]["hardware"])
    return record | {"environment": record["environment"] | {"hardware": hardware}}


def upgraded_manifest(manifest: dict[str, Any]) -> dict[str, Any]:
    """It keeps its `format`, which tells how its checkpoints are named."""
    conditions = {}
    for name, condition in manifest["conditions"].items():
        settings = upgraded_settings(condition["settings"], manifest["format"])
        depth = len(settings["layers"])
        added = {"depth": depth, "matrices": depth, "tuned_as": _tuned_as(manifest, name)}
        conditions[name] = added | condition | {"settings": settings}
    if manifest["format"] < 5:
        conditions = {name: format_4.with_its_learners_views(one, conditions) for name, one in conditions.items()}
    return manifest | {"conditions": conditions}


def upgraded_model(tensors: dict[str, Any], facts: dict[str, Any]) -> tuple[dict[str, Any], dict[str, Any]]:
    settings = upgraded_settings(facts["settings"], facts["format"])
    if facts["format"] < 3:
        network = {name.removeprefix("network."): tensors[name] for name in tensors if name.startswith("network.")}
        network = format_2.tensors_to_format_3(network, [layer["rule"]["name"] for layer in settings["layers"]])
        others = {name: tensor for name, tensor in tensors.items() if not name.startswith("network.")}
        tensors = others | {f"network.{name}": tensor for name, tensor in network.items()}
        facts = facts | {"scale": {}, "rules": {}}
    return tensors, facts | {"settings": settings}


def job_keys(manifest: dict[str, Any]) -> dict[str, str]:
    """Condition → the name under which a folder of formats 1 to 3 keeps its checkpoints."""
    of_features, keys = format_2.of_features if manifest["format"] < 3 else format_3.of_features, {}
    for name, condition in manifest["conditions"].items():
        named_by = json.dumps([of_features(condition["settings"]), condition.get("code", "")], sort_keys=True)
        keys[name] = hashlib.sha256(named_by.encode()).hexdigest()[:16]
    return keys


def whole_file_digest(source: Path) -> str:
    """What format 2 kept of a user's rule."""
    return hashlib.sha256(source.read_bytes()).hexdigest()[:16]
