"""The device, the precision and the backend that a request gets."""

import torch

from hpca_mode import learners
from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError
from hpca_mode.plugins.registry import builtin
from hpca_mode.runs.request import Request
from hpca_mode.support import console
from hpca_mode.support.devices import choose_device, choose_precision
from hpca_mode.support.files import fingerprint
from hpca_mode.upstream.patching import commands
from hpca_mode.upstream.patching.checkout import upstreams


def device_for(request: Request) -> torch.device:
    """A login node may lack the GPU that its tasks will have."""
    return choose_device("cpu" if request.launcher == "slurm" and request.device != "auto" else request.device)


def precision_for(request: Request) -> str:
    """`auto` is the fastest that the backend has, and upstream has float32 alone."""
    if request.precision != "auto":
        return request.precision
    return "float32" if request.backend == "vendor" else choose_precision("auto", device_for(request))


def _beyond_upstream(settings: Settings) -> str | None:
    if settings.learner:
        return f"{settings.learner.name} is a model of its own"
    if settings.benchmark not in learners.UPSTREAMS or any(layer.kind == "population" for layer in settings.layers):
        return "neither upstream has the fully or locally connected models"
    return builtin("upstream", learners.UPSTREAMS[settings.benchmark]).fault_in(settings)


def choose_backend(wanted: str, conditions: list[Settings], precision: str, prepare: bool = True) -> str:
    """With `prepare`, a checkout that lacks the patches gets them."""
    if wanted == "builtin":
        return wanted
    reason = next(filter(None, map(_beyond_upstream, conditions)), None)
    if not reason and precision == "bfloat16":
        reason = "upstream computes in float32 only"
    needed = [upstream for upstream in upstreams() if upstream.name in {settings.benchmark for settings in conditions}]
    try:
        for upstream in [] if reason else needed:
            # An edited checkout runs as it is, so that a patch can be tried before it is refreshed.
            if prepare and commands.pending(upstream):
                console.note(commands.apply(upstream))
            upstream.patched()
    except HpcaError as error:
        reason = str(error)
    if reason and wanted == "vendor":
        raise HpcaError(f"the vendor backend cannot run this: {reason}. --backend builtin can.")
    if reason:
        console.note(f"Using the builtin backend: {reason}.")
    return "builtin" if reason else "vendor"


def upstream_changes(benchmark: str) -> str:
    """Empty for the pin plus the series; otherwise a digest of what else the checkout holds."""
    upstream = upstreams(benchmark)[0]
    edits = [(path, upstream.working(path).hex()) for path in upstream.edited()]
    return fingerprint(upstream.head, edits) if edits or upstream.head != upstream.pin else ""
