"""`--backend auto`, and why the vendor backend cannot run something."""

from typing import cast

from hpca_mode.errors import HpcaError
from hpca_mode.patching import commands
from hpca_mode.patching.upstream import upstreams
from hpca_mode.spec.display import as_keys, as_text
from hpca_mode.spec.layers import Block
from hpca_mode.spec.settings import Settings
from hpca_mode.support import console
from hpca_mode.support.files import fingerprint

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
        "network.lateral": (True, False),
        "hebbian.step": ("scaled",),
        "hebbian.competition": ("winner",),
    },
}
_BOTH: dict[str, tuple[object, ...]] = {
    "activity": ("linear", "competitive"),
    "ordered": (False,),
    "network.stride": (1,),
    "network.padding": ("reflect",),
    "network.norm": ("batch",),
    "network.activation": ("triangle",),
    "network.taps": (0,),
    "network.contrast": (0,),
    "network.keep": (1,),
    "hebbian.decay": ("none",),
    "network.mirror": (False,),
    "hebbian.schedule": ("successive", "consecutive"),
}


def _beyond_upstream(settings: Settings) -> str | None:
    if settings.benchmark not in _FIXED or any(layer.kind == "population" for layer in settings.layers):
        return "neither upstream has the fully or locally connected models"
    values = as_keys(settings)
    if kinds := set(values["layers"]) - {"conv"}:
        return f"upstream has no {min(kinds)} layers"
    for key, allowed in (_BOTH | _FIXED[settings.benchmark]).items():
        unused = key not in values or (key == "hebbian.step" and values["rule"] == "none")
        if not unused and values[key] not in allowed:  # A list, where the layers differ, is never allowed.
            return f"upstream has no {key}={as_text(values[key])}"
    for layer in cast(tuple[Block, ...], settings.layers):
        if layer.pool not in ("max4", "avg4", "avg2"):
            return f"upstream has no network.pool={layer.pool}"
        if layer.lateral and layer.kernel == 1:
            return "upstream has no lateral filter for a kernel of 1"
    return None


def network_maker(backend: str, benchmark: str) -> type | None:
    """For `Machine.maker`."""
    if backend != "vendor":
        return None
    from hpca_mode.upstream.modular import VendorModular
    from hpca_mode.upstream.softhebb import VendorSoftHebb

    return {"softhebb": VendorSoftHebb, "modular": VendorModular}[benchmark]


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
