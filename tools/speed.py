"""The timings of docs/performance.md, from the records of `hpca bench`, tools/against.py and tools/gpu_check.py."""

import json
from typing import Any

from hpca_mode.report.tables.speed import format_speeds
from hpca_mode.report.tables.table import TextRows
from hpca_mode.report.tables.text_formats import render_markdown
from tools.records import Records

_NETWORKS = {"softhebb": "SoftHebb", "modular": "Modular"}
_STAGES = {"whole": "whole seed", "hebbian": "Hebbian stage"}


def _against_the_peer(bench: dict[str, Any]) -> TextRows:
    rows = []
    for key, network in _NETWORKS.items():
        measured = bench.get(key, {})
        for precision in ("float32", "bfloat16"):
            if precision not in measured:
                continue
            rows += [
                {
                    "Work": f"{network}, {title}, {precision}",
                    "Ours (s)": f"{measured[precision]['seconds'][stage]:,.0f}",
                    "Peer (s)": f"{measured['peer']['seconds'][stage]:,.0f}",
                    "Times as fast": f"{measured[precision]['ratio'][stage]:.1f}",
                    "The peer": measured["peer_is"],
                }
                for stage, title in _STAGES.items()
            ]
    return rows


def speed(records: Records) -> str:
    """Return the tables of `hpca bench`, after a sentence on how they were measured."""
    bench = records.benchmark("speed")
    machine = f"{bench['environment']['hardware']}, with torch {bench['environment']['torch']}"
    method = f"This is one run on {machine}. Short timings are medians of {bench['rounds']} rounds."
    tables = [render_markdown(rows) for rows in (_against_the_peer(bench), format_speeds(bench)) if rows]
    return "\n\n" + "\n".join([f"{method}\n", *tables]) + "\n"


def speed_up(records: Records, protocol: str) -> str:
    """Return how many times as fast as the peer a whole seed runs, in float32."""
    return f"{records.benchmark('speed')[protocol]['float32']['ratio']['whole']:.0f}"


def ridge_share(records: Records) -> str:
    """Return what the verdict's ridge adds to the time of a SoftHebb seed."""
    seconds = records.benchmark("release")["softhebb"]["now"]
    seed_seconds = seconds["hebbian"] + seconds["features"] + seconds["readout"]
    return f"{seconds['ridge'] / seed_seconds:.0%}"


def _describe_seed(seed: dict[str, Any]) -> str:
    if "unfinished" in seed:
        return str(seed["unfinished"])
    return f"{seed['accuracy']:.2f}% on {seed['data']}, in {sum(seed['seconds'].values()):,.0f} s"


def _gpu_row(record: dict[str, Any]) -> dict[str, str]:
    tests = record["tests"]
    bench = record["bench"]
    ratios = (
        f"{name} {bench[key]['float32']['ratio']['whole']:.1f}× {bench[key]['peer_is']}"
        for key, name in _NETWORKS.items()
        if key in bench
    )
    return {
        "GPU": record["environment"]["hardware"],
        "CUDA tests": tests.get("unfinished")
        or f"{tests['passed']} passed, {len(tests['failed'])} failed, {tests['skipped']} skipped",
        "A seed of `softhebb`, builtin": _describe_seed(record["seed"]),
        "The same, vendor": _describe_seed(record["vendor_seed"]),
        "Benchmark, float32": bench.get("unfinished") or "; ".join(ratios),
    }


def gpus(records: Records) -> str:
    """Return a row for each GPU that has been checked, or a sentence that none has."""
    rows = [_gpu_row(json.loads(path.read_bytes())) for path in sorted(records.path.glob("gpu/*.json"))]
    none = "**No line of the CUDA path has run yet**, so neither its speed nor `tf32` is measured.\n"
    return f"\n\n{render_markdown(rows) if rows else none}\n"
