"""The `hpca` command: options only. Each command imports its work when it runs, so that help is instant."""

import io
import re
import sys
from collections.abc import Callable
from pathlib import Path
from typing import Annotated, Any

import typer
from typer import Argument, Option

from hpca_mode.errors import HpcaError, unknown

app = typer.Typer(
    help="Run Hebbian PCA and the reference Hebbian rules side by side.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
patches = typer.Typer(help="Manage the patches of the two upstream codebases.", no_args_is_help=True)
app.add_typer(patches, name="patches")


def _one_of(name: str, *choices: str, help: str) -> Any:
    def check(given: str | list[str] | None) -> str | list[str] | None:
        for value in [given] if isinstance(given, str) else given or []:
            if value not in choices and not (name == "device" and re.fullmatch(r"(cuda|mps|xpu)(:\d+)?", value)):
                raise HpcaError(unknown(name, value, choices))
        return given

    return Option(callback=check, metavar="|".join(choices), help=help)


Json = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]
Device = Annotated[str, _one_of("device", "auto", "cpu", "cuda", "mps", help="Where to compute; also cuda:N.")]
Precision = Annotated[str, _one_of("precision", "float32", "tf32", "bfloat16", "auto", help="Of the large products.")]
ImageSize = Annotated[int | None, Option(min=1, max=4096, metavar="SIDE", help="Resize images to SIDE×SIDE.")]
PixelRange = Annotated[str | None, Option(metavar="LOW:HIGH", help="The pixel values that mean black and white.")]
Channels = Annotated[str | None, Option(metavar="first|last", help="The axis of an array's bands.")]
Splits = Annotated[
    list[str] | None,
    Option(metavar="NAME=ROLE", help="A folder's or table's role: train, test, validation, unlabelled, skip or class."),
]
LabelColumn = Annotated[str | None, Option(metavar="NAME", help="The labels' column, or a level such as folder2.")]
ImageColumn = Annotated[str | None, Option(metavar="NAME", help="The column that names the images.")]
GroupColumn = Annotated[str | None, Option(metavar="NAME|none", help="The column of groups, which no split parts.")]
Labels = Annotated[
    str | None, Option(metavar="merged|as-written", help="Whether `Cat` and `cat` are one class, and `NA` none.")
]
Backend = Annotated[
    str, _one_of("backend", "auto", "vendor", "builtin", help="The patched upstreams, or our networks.")
]
Jobs = Annotated[
    int | None,
    Option(min=1, max=256, metavar="N", help="Trials to run at once here; by default, one per core if they are small."),
]
Launcher = Annotated[str, _one_of("launcher", "local", "slurm", help="Where trials run.")]
Slurm = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="A Slurm option, as in partition=gpu; repeatable.")
]
Rules = Annotated[Path | None, Option(metavar="DIR", help="Where your own rule or learner is, if the model needs it.")]
ModelFile = Annotated[Path, Argument(metavar="MODEL", help="A file kept by `run --keep-models`.")]
Images = Annotated[list[Path], Argument(metavar="IMAGES...", help="Image files, folders, .npy or .npz.")]
Upstream = Annotated[str | None, Argument(help="softhebb or modular; both by default.")]


@app.command()
def run(
    study: Annotated[
        str, Argument(help="softhebb, modular, local, beyond, sharing, league, measures, published, or a study file.")
    ],
    data: Annotated[
        str | None, Option(metavar="NAME|PATH", help="A name such as cifar10, or a folder, archive, table or .npz.")
    ] = None,
    scale: Annotated[
        str, _one_of("scale", "quick", "full", "paper", help="Minutes, or the full size; `paper` is `full`.")
    ] = "quick",
    only: Annotated[list[str] | None, Option(metavar="CONDITION", help="Run this condition; repeatable.")] = None,
    seeds: Annotated[int | None, Option(min=1, max=1000, metavar="N", help="Seeds 0 to N−1; 3 quick, 10 full.")] = None,
    changes: Annotated[
        list[str] | None, Option("--set", metavar="KEY=VALUE", help="Change a setting; repeatable.")
    ] = None,
    image_size: ImageSize = None,
    pixel_range: PixelRange = None,
    channels: Channels = None,
    split: Splits = None,
    label_column: LabelColumn = None,
    image_column: ImageColumn = None,
    group_column: GroupColumn = None,
    labels: Labels = None,
    allow_flips: Annotated[
        bool, Option("--allow-flips", help="Your images keep their class in a mirror, so conditions may flip them.")
    ] = False,
    backend: Backend = "auto",
    device: Device = "auto",
    precision: Precision = "float32",
    out: Annotated[Path | None, Option(metavar="DIR", help="The run folder; by default one under runs/.")] = None,
    keep_models: Annotated[bool, Option("--keep-models", help="Save each trial's model.")] = False,
    jobs: Jobs = None,
    launcher: Launcher = "local",
    slurm: Slurm = None,
    feature_memory: Annotated[float, Option(min=0, metavar="GIB", help="Features past this size go to disk.")] = 6.0,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan and the settings, and stop.")] = False,
) -> None:
    """Run a study's conditions over several seeds, and compare them. Running again skips what is finished."""
    from hpca_mode.cli.run import run
    from hpca_mode.data.load_options import reading_from
    from hpca_mode.runs.request import SCALES, Request

    request = Request(
        study=study,
        scale=SCALES[scale],
        data=data,
        only=only or [],
        seeds=seeds,
        changes=changes or [],
        image_size=image_size,
        reading=reading_from(pixel_range, channels, split, label_column, image_column, group_column, labels),
        allow_flips=allow_flips,
        backend=backend,
        device=device,
        precision=precision,
        out=out,
        keep_models=keep_models,
        jobs=jobs,
        launcher=launcher,
        slurm=slurm or [],
        feature_memory=feature_memory,
    )
    raise typer.Exit(run(request, dry_run))


@app.command()
def status(folder: Annotated[Path, Argument(metavar="DIR")], as_json: Json = False) -> None:
    """Show which trials of a run folder are done, running, failed and waiting."""
    from hpca_mode.cli import results

    results.status(folder, as_json)


@app.command()
def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Run folders, or a folder that holds some.")],
    out: Annotated[
        Path | None, Option(metavar="DIR", help="By default report/, in the one DIR or beside several.")
    ] = None,
    as_json: Json = False,
) -> None:
    """Give the verdicts of run folders, and write their tables, plots and HTML page."""
    from hpca_mode.cli import results

    results.report(folders, out, as_json)


@app.command()
def compare(table: Annotated[Path, Argument(metavar="RUNS.csv")], a: str, b: str, as_json: Json = False) -> None:
    """Compare condition A with B, paired by seed, in any table with condition, seed and accuracy."""
    from hpca_mode.cli import results

    results.compare(table, a, b, as_json)


@app.command()
def data(
    source: Annotated[str, Argument(metavar="NAME|PATH")],
    image_size: ImageSize = None,
    pixel_range: PixelRange = None,
    channels: Channels = None,
    split: Splits = None,
    label_column: LabelColumn = None,
    image_column: ImageColumn = None,
    group_column: GroupColumn = None,
    labels: Labels = None,
    manifest: Annotated[
        Path | None, Option(metavar="FILE", help="Write each image's label, split and group as CSV, for --data.")
    ] = None,
    contact_sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Write a PNG with a few images of each class and split.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace a FILE that exists.")] = False,
    as_json: Json = False,
) -> None:
    """Show how a data set is understood, and what is left out."""
    from hpca_mode.cli.data import show
    from hpca_mode.data.load_options import reading_from

    reading = reading_from(pixel_range, channels, split, label_column, image_column, group_column, labels)
    show(source, image_size, reading, as_json, manifest, contact_sheet, force)


@app.command()
def rules(
    check: Annotated[
        str | None, Option(metavar="RULE", help="Test a rule or a learner, such as rules.py:MyRule.")
    ] = None,
    learner: Annotated[bool, Option("--learner", help="Check the learner, where a rule has the same name.")] = False,
    as_json: Json = False,
) -> None:
    """List the builtin rules, with their options and references."""
    from hpca_mode.cli import rules

    rules.check(check, learner, as_json) if check else rules.show(as_json)


@app.command()
def predict(
    model: ModelFile, images: Images, device: Device = "auto", rules: Rules = None, as_json: Json = False
) -> None:
    """Classify images with a kept model, as CSV. Where they have labels, also give the accuracy."""
    from hpca_mode.cli import models

    raise typer.Exit(models.predict(model, images, device, rules, as_json))


@app.command()
def embed(
    model: ModelFile,
    images: Images,
    out: Annotated[Path, Option(metavar="FILE", help="An .npz of `features` and `images`, or an .npy.")] = Path(
        "features.npz"
    ),
    force: Annotated[bool, Option("--force", help="Replace FILE if it exists.")] = False,
    rules: Rules = None,
    device: Device = "auto",
) -> None:
    """Write the frozen features of images, from a kept model."""
    from hpca_mode.cli import models

    raise typer.Exit(models.embed(model, images, device, rules, out, force))


@app.command()
def bench(
    only: Annotated[
        list[str] | None,
        _one_of(
            "part",
            "all",
            "softhebb",
            "modular",
            "local",
            "scaling",
            "start-up",
            "evaluation",
            "large",
            "verdicts",
            help="What to measure; repeatable. The default, `all`, leaves out the last two.",
        ),
    ] = None,
    rounds: Annotated[int, Option(min=1, max=100, help="Times that short work is timed; the median counts.")] = 5,
    images: Annotated[
        int, Option(min=100, max=50_000, help="Of our seeds of softhebb and modular; fewer are scaled up.")
    ] = 50_000,
    device: Device = "auto",
    data: Annotated[str, Option(metavar="NAME|PATH", help="The images of `verdicts`.")] = "cifar10",
    as_json: Json = False,
) -> None:
    """Time the builtin networks against the upstreams, interleaved in one run."""
    from hpca_mode.cli.bench import bench

    bench(only or ["all"], rounds, images, device, data, as_json)


def _each_upstream(name: str | None, action: Callable[[Any], str]) -> None:
    """One upstream's fault does not hide the other's."""
    from hpca_mode.upstream.patching.checkout import upstreams

    failed = False
    for upstream in upstreams(name):
        try:
            print(action(upstream))
        except HpcaError as error:
            print(f"error: {error}", file=sys.stderr)
            failed = True
    raise typer.Exit(int(failed))


@patches.command()
def checkout(upstream: Upstream = None) -> None:
    """Get the upstreams from GitHub, at their pins."""
    from hpca_mode.upstream.patching import commands

    _each_upstream(upstream, commands.checkout)


@patches.command()
def apply(upstream: Upstream = None) -> None:
    """Apply the series. Doing so twice is harmless, and your edits are never overwritten."""
    from hpca_mode.upstream.patching import commands

    _each_upstream(upstream, commands.apply)


@patches.command()
def revert(upstream: Upstream = None) -> None:
    """Take the series out again."""
    from hpca_mode.upstream.patching import commands

    _each_upstream(upstream, commands.revert)


@patches.command()
def check(
    upstream: Upstream = None,
    any_commit: Annotated[bool, Option("--any-commit", help="Accept a checkout that is not at its pin.")] = False,
) -> None:
    """Verify that the series applies, and that the checkout holds nothing else."""
    from hpca_mode.upstream.patching import commands

    _each_upstream(upstream, lambda one: commands.check(one, any_commit))


@patches.command()
def diff(upstream: Upstream = None) -> None:
    """Show the whole change to the upstreams, in context."""
    from hpca_mode.upstream.patching import commands

    _each_upstream(upstream, commands.diff)


@patches.command()
def refresh(
    upstream: Upstream = None,
    new: Annotated[str | None, Option(metavar="NAME", help="Put new lines in a patch of this name.")] = None,
    why: Annotated[str | None, Option(help="The new patch's reason.")] = None,
) -> None:
    """Rewrite the series from an edited checkout. Edits may only add lines."""
    from hpca_mode.upstream.patching.refresh import refresh

    if new and not upstream:
        raise HpcaError("--new needs the name of an upstream")
    _each_upstream(upstream, lambda one: refresh(one, new, why))


def main() -> None:
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal has ± and ×.
    try:
        app(prog_name="hpca")
    except HpcaError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        where = f"{error.filename}: " if error.filename else ""
        sys.exit(f"error: {where}{error.strerror or error}")
