"""`--backend auto`, and why the vendor backend cannot run something."""

from hpca_mode import console
from hpca_mode.errors import HpcaError
from hpca_mode.patching import commands
from hpca_mode.patching.upstream import upstreams
from hpca_mode.settings import Settings, fingerprint, flatten

#: Benchmark → the settings that its upstream fixes, with the values that it has.
_FIXED: dict[str, dict[str, tuple[object, ...]]] = {
    "softhebb": {
        "rule": ("softhebb", "hpca", "none"),
        "network.response": ("dot",),
        "network.start": ("normal",),
        "network.lateral": (False,),
        "hebbian.step": ("adaptive",),
        "hebbian.competition": ("softmax",),
    },
    "modular": {
        "rule": ("bcm", "hpca", "none"),
        "network.response": ("cosine",),
        "network.start": ("uniform",),
        "hebbian.step": ("scaled",),
        "hebbian.competition": ("winner",),
    },
}
_BOTH: dict[str, tuple[object, ...]] = {
    "activity": ("linear", "competitive"),
    "ordered": (False,),
    "network.shared": (True,),
    "network.taps": (None,),
    "network.contrast": ((0,),),
    "network.mirror": (False,),
    "hebbian.schedule": ("successive", "consecutive"),
}


def _beyond_upstream(settings: Settings) -> str | None:
    if settings.benchmark not in _FIXED:
        return "neither upstream has the fully or locally connected models"
    values = flatten(settings.model_dump())
    for key, allowed in (_BOTH | _FIXED[settings.benchmark]).items():
        unused = settings.rule == "none" and key in ("hebbian.step", "hebbian.competition")
        if values[key] not in allowed and not unused:
            return f"upstream has no {key}={values[key]}"
    if settings.network.lateral and 1 in settings.network.kernel:
        return "upstream has no lateral filter for a kernel of 1"
    return None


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
