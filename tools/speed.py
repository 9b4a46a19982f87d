"""The timings of docs/performance.md, from the records of `hpca bench`, tools/against.py and tools/gpu_check.py."""

import json
from typing import Any

from hpca_mode.report.tables import Rows, as_markdown
from tools.records import Records

_NETWORKS = {"softhebb": "SoftHebb", "modular": "Modular"}
_STAGES = {"whole": "whole seed", "hebbian": "Hebbian stage"}


def _against_the_peer(bench: dict[str, Any]) -> Rows:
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


def _other_work(bench: dict[str, Any]) -> Rows:
    found = {}
    if local := bench.get("local"):
        found["A locally connected layer, against a masked dense one"] = f"{local['ratio']:.1f} times as fast"
    if scaling := bench.get("scaling"):
        found["A trial on ten times the images"] = f"{scaling['ratio']:.1f} times as long"
    if evaluation := bench.get("evaluation"):
        found["Six ridge evaluations of one trial, against one"] = f"{evaluation['ratio']:.2f} times as long"
    if large := bench.get("large"):
        found["The whole command on 500,000 images, against 50,000"] = (
            f"{large['seconds_ratio']:.1f} times as long, with {large['anonymous_gib_ratio']:.2f} times the memory"
        )
    if start_up := bench.get("start-up"):
        found["Printing the command's help"] = f"{start_up['seconds']['help']:.2f} s"
    return [{"Other work": work, "Measured": measured} for work, measured in found.items()]


def speed(records: Records) -> str:
    bench = records.benchmark("speed")
    machine = f"{bench['environment']['hardware']}, with torch {bench['environment']['torch']}"
    method = f"This is one run on {machine}. Short work counts with the median of {bench['rounds']} rounds."
    tables = [as_markdown(rows) for rows in (_against_the_peer(bench), _other_work(bench)) if rows]
    return "\n\n" + "\n".join([f"{method}\n", *tables]) + "\n"


_SEED = "hebbian", "features", "readout"
#: The title of a row → the work, and the stages of it that count.
_AGAINST = {
    "A SoftHebb seed": ("softhebb", _SEED),
    "Its Hebbian stage": ("softhebb", ("hebbian",)),
    "Its features": ("softhebb", ("features",)),
    "Its readout": ("softhebb", ("readout",)),
    "Its whole command": ("softhebb", ("command",)),
    "A modular seed with crops, on 1,000 images": ("modular", _SEED),
    "Five epochs of `lc-linear-readout`": ("local", ("readout",)),
    "The whole command for a seed at the quick scale": ("first", ("command",)),
}


def against_release(records: Records) -> str:
    record, rows, shown = records.benchmark("release"), [], set()
    for title, (work, stages) in _AGAINST.items():
        then, now = (record[work][version] for version in ("then", "now"))
        before, after = (sum(version[stage] for stage in stages) for version in (then, now))
        row = {"Work": title, "Then (s)": f"{before:,.1f}", "Now (s)": f"{after:,.1f}"}
        memory = "" if work in shown else f"{then['peak_gib']:.2f} → {now['peak_gib']:.2f}"
        rows.append(row | {"Times as fast": f"{before / after:.2f}", "Peak memory of the command (GiB)": memory})
        shown.add(work)
    method = f"This is release {record['commit']} against today's code, on {record['environment']['hardware']}."
    bandwidth = f"A large copy moves {record['gb_per_second']:.0f} GB a second there."
    return f"\n\n{method} {bandwidth}\n\n{as_markdown(rows)}\n"


def ridge_share(records: Records) -> str:
    """What the verdict's ridge adds to a SoftHebb seed's time."""
    seconds = records.benchmark("release")["softhebb"]["now"]
    return f"{seconds['ridge'] / sum(seconds[stage] for stage in _SEED):.0%}"


def _gpu_row(record: dict[str, Any]) -> dict[str, str]:
    tests, seed, bench = (record[step] for step in ("tests", "seed", "bench"))
    ratios = (
        f"{name} {bench[key]['float32']['ratio']['whole']:.1f}× {bench[key]['peer_is']}"
        for key, name in _NETWORKS.items()
        if key in bench
    )
    return {
        "GPU": record["environment"]["hardware"],
        "CUDA tests": tests.get("unfinished")
        or f"{tests['passed']} passed, {len(tests['failed'])} failed, {tests['skipped']} skipped",
        "A seed of `softhebb`": seed.get("unfinished")
        or f"{seed['accuracy']:.2f}% on {seed['data']}, in {sum(seed['seconds'].values()):,.0f} s",
        "Benchmark, float32": bench.get("unfinished") or "; ".join(ratios),
    }


def gpus(records: Records) -> str:
    rows = [_gpu_row(json.loads(path.read_bytes())) for path in sorted(records.path.glob("gpu/*.json"))]
    none = "**No line of the CUDA path has run yet**, so neither its speed nor `tf32` is measured.\n"
    return f"\n\n{as_markdown(rows) if rows else none}\n"
