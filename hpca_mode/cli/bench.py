"""`hpca bench`"""

from collections.abc import Callable, Iterator
from functools import partial
from typing import Any

from hpca_mode.bench import calibration, growth, measure
from hpca_mode.bench.workloads import TRAIN
from hpca_mode.report.tables import error_rate_text
from hpca_mode.runs.environment import describe_environment
from hpca_mode.support import console
from hpca_mode.support.console import print_json, print_table
from hpca_mode.support.devices import choose_device


def _print_protocol(name: str, result: dict[str, Any]) -> None:
    timed = "timed whole" if result["images"] == TRAIN else f"scaled up from {result['images']:,} images"
    print(f"\n{name}: a seed of CIFAR-10's size, {timed}. The peer is {result['peer_is']}, projected from steps.\n")
    peer, rows = result["peer"], []
    precisions = [precision for precision in ("float32", "bfloat16") if precision in result]
    for precision in precisions:
        ours = result[precision]
        for stage, seconds in ours["seconds"].items():
            shares = (ours[key].get(stage) for key in ("share_of_best", "executed_share_of_best"))
            rows.append(
                {
                    "Stage": f"{stage}, {precision}",
                    "Ours (s)": f"{seconds:,.0f}",
                    "Peer (s)": f"{peer['seconds'][stage]:,.0f}" if stage in peer["seconds"] else "in its readout",
                    "Ratio": f"{ours['ratio'][stage]:.1f}×" if stage in ours["ratio"] else "",
                    "Share of best rate (equations' FLOP / executed)": " / ".join(
                        f"{share:.0%}" for share in shares if share
                    ),
                }
            )
    print_table(rows)
    print()
    for precision in precisions:
        ours = result[precision]
        print(f"Best {precision} matrix rate: {ours['best_gflops']:.0f} GFLOP/s.")
        print(f"Peak memory: ours {ours['peak_gib']:.1f} GiB with its features, the peer's {peer['peak_gib']:.1f} GiB.")


def _lines(results: dict[str, Any]) -> Iterator[str]:
    if local := results.get("local"):
        yield f"Locally connected layer: {local['ratio']:.1f}× the masked dense form."
        yield f"With energy pooling on both sides: {local['ratio_pooled']:.1f}×."
    if scaling := results.get("scaling"):
        yield f"Ten times the images: {scaling['ratio']:.1f}× the time."
    if evaluation := results.get("evaluation"):
        yield f"Ridge at three layers and two label counts: {evaluation['ratio']:.2f}× one feature pass and one fit."
    if large := results.get("large"):
        yield (
            f"500,000 images against 50,000: {large['seconds_ratio']:.1f}× the time, and "
            f"{large['anonymous_gib_ratio']:.2f}× the anonymous memory."
        )
    for name, seconds in results.get("start-up", {}).get("seconds", {}).items():
        yield f"Start-up, {name.replace('_', ' ')}: {seconds:.2f} s."


def bench(only: list[str], rounds: int, images: int, wanted_device: str, data: str, as_json: bool) -> None:
    device = choose_device(wanted_device)
    parts: dict[str, Callable[..., dict[str, Any]]] = {
        name: partial(measure.protocol, name, images=images) for name in measure.PROTOCOLS
    }
    parts |= {"local": measure.local_layer, "scaling": measure.scaling, "start-up": measure.start_up}
    parts["evaluation"], quick = growth.evaluation, [*parts, "evaluation"]
    parts |= {"large": growth.large, "verdicts": lambda _, device: calibration.measure(data, device)}
    wanted = [name for one in only for name in (quick if one == "all" else [one])]
    results: dict[str, Any] = {"environment": describe_environment(device), "rounds": rounds}
    with console.bars():
        for name in dict.fromkeys(wanted):
            console.note(f"Measuring {name}…")
            results[name] = parts[name](rounds, device)
    if as_json:
        return print_json(results)
    print(f"{results['environment']['hardware']}; torch {results['environment']['torch']}; medians of {rounds} rounds.")
    for name in measure.PROTOCOLS:
        if name in results:
            _print_protocol(name, results[name])
    if "verdicts" in results:
        print()
        print_table(error_rate_text(results["verdicts"]["rows"]))
    print("", *_lines(results), sep="\n")
