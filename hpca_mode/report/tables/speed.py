"""The table of what `hpca bench` measures beside whole seeds. The command prints it, and the manual shows it."""

from collections.abc import Iterator
from statistics import median
from typing import Any

from hpca_mode.report.tables.table import TextRows

#: A piece of work, and the words for what was measured.
_Figure = tuple[str, str]


def _describe_layers(layers: dict[str, Any]) -> Iterator[_Figure]:
    for size, seconds_by_rule in layers.items():
        ratios = {rule: seconds["peer"] / seconds["ours"] for rule, seconds in seconds_by_rule.items()}
        ordered = sorted(ratios, key=ratios.__getitem__)
        extremes = " to ".join(f"{ratios[rule]:.2f} ({rule})" for rule in (ordered[0], ordered[-1]))
        yield f"{size}, against each rule by hand", f"{median(ratios.values()):.2f} times as fast; from {extremes}"


def _describe_interfaces(interfaces: dict[str, Any]) -> Iterator[_Figure]:
    for title, seconds_by_size in interfaces.items():
        small, large = (seconds["ours"] / seconds["peer"] for seconds in seconds_by_size.values())
        yield title, f"{small:.2f} times as long when small, and {large:.2f} when large"


def _describe_start_up(seconds: dict[str, float]) -> Iterator[_Figure]:
    yield "hpca --help", f"{seconds['help']:.2f} s"
    if "status" in seconds:
        yield "hpca status on the league's folder", f"{seconds['status']:.2f} s"
    for name, command in (("rules", "hpca rules"), ("dry_run", "hpca run softhebb --dry-run")):
        yield (
            f"{command}, against importing torch",
            f"{seconds[name]:.2f} s, against {seconds['importing_torch']:.2f} s",
        )


def _describe_all(bench: dict[str, Any]) -> Iterator[_Figure]:
    yield from _describe_layers(bench.get("layers", {}))
    yield from _describe_interfaces(bench.get("interfaces", {}))
    if "local" in bench:
        local = bench["local"]
        yield (
            "A locally connected layer, against a masked dense one",
            f"{local['ratio']:.1f} times as fast, or {local['ratio_pooled']:.1f} with energy pooling on both sides",
        )
    if "scaling" in bench:
        yield "A trial on ten times the images", f"{bench['scaling']['ratio']:.1f} times as long"
    if "evaluation" in bench:
        yield "Six ridge evaluations of one trial, against one", f"{bench['evaluation']['ratio']:.2f} times as long"
    if "large" in bench:
        large = bench["large"]
        yield (
            "The whole command on 500,000 images, against 50,000",
            f"{large['seconds_ratio']:.1f} times as long, with {large['anonymous_gib_ratio']:.2f} times the memory",
        )
    if "start-up" in bench:
        yield from _describe_start_up(bench["start-up"]["seconds"])


def format_speeds(bench: dict[str, Any]) -> TextRows:
    """Return a row for each figure in the JSON of `hpca bench`, except those of whole seeds."""
    return [{"Work": work, "Measured": figure} for work, figure in _describe_all(bench)]
