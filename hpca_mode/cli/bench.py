"""Runs the benchmarks that `hpca bench` asks for, and prints their results."""

from collections.abc import Callable
from functools import partial
from typing import Any

from hpca_mode.bench.calibration import benchmark_verdicts
from hpca_mode.bench.components import benchmark_local_layer, benchmark_start_up
from hpca_mode.bench.growth import benchmark_evaluations, benchmark_large_data, benchmark_scaling
from hpca_mode.bench.inputs import TRAIN_IMAGES
from hpca_mode.bench.interfaces import benchmark_interfaces
from hpca_mode.bench.layers import benchmark_layers
from hpca_mode.bench.protocols import PROTOCOLS, benchmark_protocol
from hpca_mode.report.tables.error_rates import format_error_rates
from hpca_mode.report.tables.speed import format_speeds
from hpca_mode.runs.environment import describe_environment
from hpca_mode.support import console
from hpca_mode.support.devices import choose_device

#: What `--only all` runs. It leaves out `large` and `verdicts`, which need much disk space or a download.
_DEFAULT_BENCHMARKS = (*PROTOCOLS, "layers", "interfaces", "local", "scaling", "start-up", "evaluation")


def _format_stage(stage: str, precision: str, ours: dict[str, Any], peer: dict[str, Any]) -> dict[str, str]:
    efficiency = ""
    if stage in ours["share_of_best"]:
        efficiency = f"{ours['share_of_best'][stage]:.0%} / {ours['executed_share_of_best'][stage]:.0%}"
    return {
        "Stage": f"{stage}, {precision}",
        "Ours (s)": f"{ours['seconds'][stage]:,.0f}",
        "Peer (s)": f"{peer['seconds'][stage]:,.0f}" if stage in peer["seconds"] else "in its readout",
        "Ratio": f"{ours['ratio'][stage]:.1f}×" if stage in ours["ratio"] else "",
        "Share of best rate (equations' FLOP / executed)": efficiency,
    }


def _print_protocol(name: str, result: dict[str, Any]) -> None:
    timed = "timed whole" if result["images"] == TRAIN_IMAGES else f"scaled up from {result['images']:,} images"
    print(f"\n{name}: a seed of CIFAR-10's size, {timed}. The peer is {result['peer_is']}, projected from steps.\n")

    peer = result["peer"]
    precisions = [precision for precision in ("float32", "bfloat16") if precision in result]
    rows = []
    for precision in precisions:
        ours = result[precision]
        rows += [_format_stage(stage, precision, ours, peer) for stage in ours["seconds"]]
    console.print_table(rows)

    print()
    for precision in precisions:
        ours = result[precision]
        print(f"Best {precision} matrix rate: {ours['best_gflops']:.0f} GFLOP/s.")
        print(f"Peak memory: ours {ours['peak_gib']:.1f} GiB with its features, the peer's {peer['peak_gib']:.1f} GiB.")


def _print_results(results: dict[str, Any]) -> None:
    environment = results["environment"]
    print(f"{environment['hardware']}; torch {environment['torch']}; medians of {results['rounds']} rounds.")
    for name in PROTOCOLS:
        if name in results:
            _print_protocol(name, results[name])
    if "verdicts" in results:
        print()
        console.print_table(format_error_rates(results["verdicts"]["rows"]))
    speeds = format_speeds(results)
    if speeds:
        print()
        console.print_table(speeds)


def bench(only: list[str], rounds: int, images: int, device_name: str, data: str, as_json: bool) -> None:
    """Run the benchmarks that `only` names, and print their results as text or as JSON."""
    device = choose_device(device_name)
    benchmarks: dict[str, Callable[[], dict[str, Any]]] = {
        "softhebb": partial(benchmark_protocol, "softhebb", rounds, device, images),
        "modular": partial(benchmark_protocol, "modular", rounds, device, images),
        "layers": partial(benchmark_layers, rounds, device),
        "interfaces": partial(benchmark_interfaces, rounds, device),
        "local": partial(benchmark_local_layer, rounds, device),
        "scaling": partial(benchmark_scaling, rounds, device),
        "start-up": partial(benchmark_start_up, rounds, device),
        "evaluation": partial(benchmark_evaluations, rounds, device),
        "large": partial(benchmark_large_data, device),
        "verdicts": partial(benchmark_verdicts, data, device),
    }
    names: list[str] = []
    for choice in only:
        names += _DEFAULT_BENCHMARKS if choice == "all" else [choice]

    results: dict[str, Any] = {"environment": describe_environment(device), "rounds": rounds}
    with console.bars():
        for name in dict.fromkeys(names):
            console.note(f"Measuring {name}…")
            results[name] = benchmarks[name]()

    if as_json:
        console.print_json(results)
    else:
        _print_results(results)
