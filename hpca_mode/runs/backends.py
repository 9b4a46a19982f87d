"""Choosing the device, the precision and the backend of a run."""

import torch

from hpca_mode.config import builtin_names
from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError
from hpca_mode.plugins.builtin import import_builtin
from hpca_mode.runs.folder import RunFolder
from hpca_mode.runs.request import Request
from hpca_mode.support import console
from hpca_mode.support.devices import choose_device, choose_precision
from hpca_mode.support.files import fingerprint
from hpca_mode.upstream.patching import commands
from hpca_mode.upstream.patching.checkout import get_upstream, list_upstreams


def choose_local_device(request: Request) -> torch.device:
    """Return the device that the request gets on this machine.

    A cluster's login node may lack the GPU that the tasks will have, so there a named device is not looked for.
    """
    if request.launcher == "slurm" and request.device != "auto":
        return choose_device("cpu")
    return choose_device(request.device)


def runs_on_local_cpu(request: Request) -> bool:
    """Return whether the trials will compute on this machine's CPU."""
    return request.launcher == "local" and choose_device(request.device).type == "cpu"


def resolve_precision(request: Request) -> str:
    """Return the request's precision, with `auto` replaced by the fastest that the backend and the device have.

    In a folder that has been started, `auto` is the precision that the folder has.
    """
    if request.precision != "auto":
        return request.precision
    if request.out and RunFolder(request.out).exists:
        return RunFolder(request.out).read_spec().precision
    if request.backend == "vendor":  # The upstreams compute in float32 only.
        return "float32"
    return choose_precision("auto", choose_local_device(request))


def _check_upstream_supports(settings: Settings) -> None:
    if settings.learner:
        raise HpcaError(f"{settings.learner.name} is a model of its own")
    has_population = any(layer.kind == "population" for layer in settings.layers)
    if has_population or settings.benchmark not in builtin_names.UPSTREAMS:
        raise HpcaError("neither upstream has the fully or locally connected models")
    import_builtin("upstream", builtin_names.UPSTREAMS[settings.benchmark]).validate(settings)


def _prepare_upstreams(conditions: list[Settings], precision: str, apply_patch_files: bool) -> None:
    """Raise HpcaError, with the reason, unless the upstreams are checked out and can run all the conditions."""
    for settings in conditions:
        _check_upstream_supports(settings)
    if precision == "bfloat16":
        raise HpcaError("upstream computes in float32 only")
    benchmarks = {settings.benchmark for settings in conditions}
    for upstream in list_upstreams():
        if upstream.name not in benchmarks:
            continue
        # An edited checkout runs as it is, so that a change can be tried before it goes into a patch file.
        if apply_patch_files and commands.has_unapplied_patches(upstream):
            console.note(commands.apply(upstream))
        upstream.patched_files()  # It raises an error if the checkout is missing or the patch files do not fit it.


def choose_backend(requested: str, conditions: list[Settings], precision: str, prepare: bool = True) -> str:
    """Return `vendor` if the upstreams can run all the conditions and `requested` allows it, and otherwise `builtin`.

    With `prepare`, the patch files are applied to a checkout that lacks them.

    Raises:
        HpcaError: If `vendor` is requested and cannot run the conditions.
    """
    if requested == "builtin":
        return "builtin"
    try:
        _prepare_upstreams(conditions, precision, apply_patch_files=prepare)
    except HpcaError as error:
        if requested == "vendor":
            raise HpcaError(f"the vendor backend cannot run this: {error}. --backend builtin can.") from error
        console.note(f"Using the builtin backend: {error}.")
        return "builtin"
    return "vendor"


def fingerprint_upstream_edits(benchmark: str) -> str:
    """Return a fingerprint of how an upstream differs from its pinned commit with our patch files, or "" if not."""
    upstream = get_upstream(benchmark)
    edits = [(path, upstream.read_working_file(path).hex()) for path in upstream.edited_paths()]
    if not edits and upstream.head == upstream.pin:
        return ""
    return fingerprint(upstream.head, edits)
