"""Making a folder's saved models load with edited code, after `--same-code` has accepted it.

A model that needs the user's code stores that code's fingerprint. Models are used away from their run folder, so they
cannot look up the later fingerprints that the folder accepts.
"""

from pathlib import Path

import torch

from hpca_mode import model
from hpca_mode.errors import HpcaError
from hpca_mode.migrations.runs import upgrade_model
from hpca_mode.plugins.model_code import describe_model_code
from hpca_mode.plugins.registry import Registry
from hpca_mode.runs.plan import Plan
from hpca_mode.support import console
from hpca_mode.support.tensors import read_tensors, write_tensors


def _update_model(path: Path, registry: Registry) -> None:
    # Loading shows that the edited code takes the stored weights, and keeps a damaged file from getting a new checksum.
    settings = model.Model.load(path, torch.device("cpu"), registry).settings
    tensors, metadata = upgrade_model(*read_tensors(path))
    description = describe_model_code(settings, registry)
    if metadata["rules"] == description:
        return
    write_tensors(path, tensors, metadata | {"format": model.FORMAT, "rules": description})


def update_saved_models(plan: Plan) -> None:
    """Write the current fingerprint of the user's code into the folder's models that need that code.

    Their weights are not changed. A model that cannot be loaded is left as it is, with a warning.
    """
    if not plan.folder.exists:
        return
    stored = plan.folder.read_spec()
    for name, settings in plan.resumed.items():
        if name not in stored.conditions or not describe_model_code(settings, plan.registry):
            continue
        for seed in stored.conditions[name].seeds:
            path = plan.folder.model_path(name, seed)
            if not path.exists():
                continue
            try:
                _update_model(path, plan.registry)
            except HpcaError as error:
                console.note(f"warning: a saved model is not updated for the edited code: {error}")
