"""The `hpca` commands and their options. Each command imports its work when it runs, so that `--help` is instant."""

import io
import sys
from pathlib import Path
from typing import Annotated

import typer
from typer import Argument, Option

from hpca_mode.cli import patches
from hpca_mode.cli.options import (
    BackendOption,
    ChannelsOption,
    DeviceOption,
    FeatureMemoryOption,
    GroupColumnOption,
    ImageColumnOption,
    ImagesArgument,
    ImageSizeOption,
    JobsOption,
    JsonOption,
    LabelColumnOption,
    LabelsOption,
    LauncherOption,
    ModelArgument,
    ModelSameCodeOption,
    PixelRangeOption,
    PrecisionOption,
    RulesOption,
    SlurmOption,
    SplitOption,
    choice_option,
)
from hpca_mode.errors import HpcaError

app = typer.Typer(
    help="Run Hebbian and other local learning rules beside controls, and find out whether they learn.",
    no_args_is_help=True,
    add_completion=False,
    pretty_exceptions_enable=False,
    rich_markup_mode=None,
    context_settings={"help_option_names": ["-h", "--help"]},
)
app.add_typer(patches.app, name="patches")


def _print_version(requested: bool) -> None:
    if requested:
        from hpca_mode.support.files import package_version

        print(f"hpca-mode {package_version()}")
        raise typer.Exit


@app.callback()
def _global_options(
    version: Annotated[
        bool, Option("--version", callback=_print_version, is_eager=True, help="Show the version and exit.")
    ] = False,
) -> None:
    pass


@app.command()
def run(
    study: Annotated[
        str,
        Argument(
            help="A study file, or a bundled study: softhebb, modular, local, beyond, sharing, league, measures, "
            "pretraining or published."
        ),
    ],
    data: Annotated[
        str | None,
        Option(metavar="NAME|PATH", help="A data set's name, such as cifar10, or a folder, archive, table or .npz."),
    ] = None,
    scale: Annotated[
        str,
        choice_option(
            "scale",
            ["quick", "full", "paper"],
            help="quick is a reduced run of a few minutes. full, also called paper, is the study as written.",
        ),
    ] = "quick",
    only: Annotated[
        list[str] | None,
        Option(metavar="CONDITION", help="Run only this condition, without adding its controls. Can be repeated."),
    ] = None,
    seeds: Annotated[
        int | None,
        Option(
            min=1,
            max=1000,
            metavar="N",
            help="Run the seeds 0 to N−1. Unless the study gives a number, N is 3 at the quick scale and 10 at full.",
        ),
    ] = None,
    changes: Annotated[
        list[str] | None,
        Option("--set", metavar="KEY=VALUE", help="Change a setting, such as readout.epochs=20. Can be repeated."),
    ] = None,
    image_size: ImageSizeOption = None,
    pixel_range: PixelRangeOption = None,
    channels: ChannelsOption = None,
    split: SplitOption = None,
    label_column: LabelColumnOption = None,
    image_column: ImageColumnOption = None,
    group_column: GroupColumnOption = None,
    labels: LabelsOption = None,
    allow_flips: Annotated[
        bool, Option("--allow-flips", help="Let conditions mirror the images. Use it if that never changes a class.")
    ] = False,
    backend: BackendOption = "auto",
    device: DeviceOption = "auto",
    precision: PrecisionOption = "float32",
    out: Annotated[
        Path | None, Option(metavar="DIR", help="The folder for the results. By default it is under runs/.")
    ] = None,
    keep_models: Annotated[bool, Option("--keep-models", help="Save each trial's model.")] = False,
    log: Annotated[
        str | None,
        choice_option(
            "log", ["tensorboard"], help="Write each trial's losses and measures for TensorBoard as they come."
        ),
    ] = None,
    same_code: Annotated[
        bool,
        Option(
            "--same-code",
            help="Say that the edits to your code do not affect the results, so that the folder keeps its trials and "
            "takes more.",
        ),
    ] = False,
    jobs: JobsOption = None,
    launcher: LauncherOption = "local",
    slurm: SlurmOption = None,
    feature_memory: FeatureMemoryOption = None,
    dry_run: Annotated[bool, Option("--dry-run", help="Show the plan and the settings, and run nothing.")] = False,
) -> None:
    """Run a study's conditions over several seeds, and compare them. Running it again skips the finished trials."""
    from hpca_mode.cli.run import run_study
    from hpca_mode.data.load_options import parse_load_options
    from hpca_mode.runs.request import SCALES, Request

    request = Request(
        study=study,
        scale=SCALES[scale],
        data=data,
        only=only or [],
        seeds=seeds,
        changes=changes or [],
        image_size=image_size,
        load_options=parse_load_options(pixel_range, channels, split, label_column, image_column, group_column, labels),
        allow_flips=allow_flips,
        backend=backend,
        device=device,
        precision=precision,
        out=out,
        keep_models=keep_models,
        log=log,
        same_code=same_code,
        jobs=jobs,
        launcher=launcher,
        slurm=slurm or [],
        feature_memory=feature_memory,
    )
    raise typer.Exit(run_study(request, dry_run))


@app.command()
def rerun(
    folder: Annotated[Path, Argument(metavar="DIR", help="The run folder to repeat.")],
    out: Annotated[Path, Option(metavar="DIR", help="A new folder for the results.")],
    data: Annotated[str | None, Option(metavar="NAME|PATH", help="The data, if it is no longer where it was.")] = None,
    trust_code: Annotated[
        bool, Option("--trust-code", help="Run the rules, learners and measures that the folder stores.")
    ] = False,
    device: DeviceOption = "auto",
    jobs: JobsOption = None,
    launcher: LauncherOption = "local",
    slurm: SlurmOption = None,
    feature_memory: FeatureMemoryOption = None,
) -> None:
    """Run every trial of a run folder again, and say how the new figures differ from the old."""
    from hpca_mode.cli.run import rerun_study

    status = rerun_study(
        folder,
        out,
        data=data,
        trust_code=trust_code,
        device=device,
        jobs=jobs,
        launcher=launcher,
        slurm=slurm or [],
        feature_memory=feature_memory,
    )
    raise typer.Exit(status)


@app.command()
def status(folder: Annotated[Path, Argument(metavar="DIR", help="A run folder.")], as_json: JsonOption = False) -> None:
    """Show the progress of a run. Each trial is done, running, failed or waiting."""
    from hpca_mode.cli.status import status

    status(folder, as_json)


@app.command()
def report(
    folders: Annotated[list[Path], Argument(metavar="DIR...", help="Run folders, or a folder that contains some.")],
    out: Annotated[
        Path | None,
        Option(metavar="DIR", help="Where to write the report. By default it is report/, in DIR or beside several."),
    ] = None,
    as_json: JsonOption = False,
) -> None:
    """Print the verdicts of runs, and write their report. It has tables, plots and an HTML page."""
    from hpca_mode.cli import results

    results.report(folders, out, as_json)


@app.command()
def compare(
    table: Annotated[
        Path, Argument(metavar="RUNS.csv", help="Any table with the columns condition, seed and accuracy.")
    ],
    a: Annotated[str, Argument(help="The first condition.")],
    b: Annotated[str, Argument(help="The condition that is subtracted from it.")],
    as_json: JsonOption = False,
) -> None:
    """Compare the accuracy of two conditions, paired by seed."""
    from hpca_mode.cli import results

    results.compare(table, a, b, as_json)


@app.command()
def data(
    source: Annotated[
        str, Argument(metavar="NAME|PATH", help="A data set's name, or a folder, archive, table or .npz.")
    ],
    image_size: ImageSizeOption = None,
    pixel_range: PixelRangeOption = None,
    channels: ChannelsOption = None,
    split: SplitOption = None,
    label_column: LabelColumnOption = None,
    image_column: ImageColumnOption = None,
    group_column: GroupColumnOption = None,
    labels: LabelsOption = None,
    manifest: Annotated[
        Path | None,
        Option(metavar="FILE", help="Write a CSV table of each image's label, split and group. --data accepts it."),
    ] = None,
    contact_sheet: Annotated[
        Path | None, Option(metavar="FILE", help="Write a PNG with a few images of each class and split.")
    ] = None,
    force: Annotated[bool, Option("--force", help="Replace FILE if it exists.")] = False,
    as_json: JsonOption = False,
) -> None:
    """Show how a data set is read, and which files are left out."""
    from hpca_mode.cli.data import show_dataset
    from hpca_mode.data.load_options import parse_load_options

    options = parse_load_options(pixel_range, channels, split, label_column, image_column, group_column, labels)
    show_dataset(
        source,
        image_size=image_size,
        options=options,
        as_json=as_json,
        manifest_path=manifest,
        contact_sheet_path=contact_sheet,
        force=force,
    )


@app.command()
def rules(
    check: Annotated[
        str | None, Option(metavar="RULE", help="Test a rule or a learner, such as rules.py:MyRule.")
    ] = None,
    learner: Annotated[
        bool, Option("--learner", help="With --check, test the learner if a rule has the same name.")
    ] = False,
    as_json: JsonOption = False,
) -> None:
    """List the built-in rules, or test one of your own. The list gives each rule's options and reference."""
    if check:
        from hpca_mode.cli import rule_check

        rule_check.check(check, learner, as_json)
    else:
        from hpca_mode.cli import rules

        rules.show(as_json)


@app.command()
def predict(
    model: ModelArgument,
    images: ImagesArgument,
    device: DeviceOption = "auto",
    rules: RulesOption = None,
    same_code: ModelSameCodeOption = False,
    as_json: JsonOption = False,
) -> None:
    """Classify images with a saved model, and print CSV. If they have labels, also print the accuracy."""
    from hpca_mode.cli import models

    raise typer.Exit(models.predict(model, images, device, rules, as_json, same_code=same_code))


@app.command()
def embed(
    model: ModelArgument,
    images: ImagesArgument,
    out: Annotated[
        Path, Option(metavar="FILE", help="An .npz with `features` and the names of the `images`, or an .npy.")
    ] = Path("features.npz"),
    force: Annotated[bool, Option("--force", help="Replace FILE if it exists.")] = False,
    rules: RulesOption = None,
    same_code: ModelSameCodeOption = False,
    device: DeviceOption = "auto",
) -> None:
    """Write the features that a saved model computes for images."""
    from hpca_mode.cli import models

    raise typer.Exit(models.embed(model, images, device, rules, out, force, same_code=same_code))


@app.command()
def export(
    model: ModelArgument,
    out: Annotated[Path, Option(metavar="FILE", help="A .pt2 file for PyTorch, or an .onnx file for ONNX Runtime.")],
    force: Annotated[bool, Option("--force", help="Replace FILE if it exists.")] = False,
    rules: RulesOption = None,
    same_code: ModelSameCodeOption = False,
) -> None:
    """Write a saved model as a file that runs without hpca-mode, from pixels to class scores at any batch size."""
    from hpca_mode.cli import models

    models.export(model, out, force, rules, same_code)


@app.command()
def bench(
    only: Annotated[
        list[str] | None,
        choice_option(
            "part",
            [
                "all",
                "softhebb",
                "modular",
                "layers",
                "interfaces",
                "local",
                "scaling",
                "start-up",
                "evaluation",
                "large",
                "verdicts",
            ],
            help="The part to measure. Can be repeated. The default, all, leaves out large and verdicts.",
        ),
    ] = None,
    rounds: Annotated[
        int, Option(min=1, max=100, help="How many times short work is timed. The median is reported.")
    ] = 5,
    images: Annotated[
        int,
        Option(
            min=100,
            max=50_000,
            help="The training images with which softhebb and modular are timed. A time for fewer is scaled up.",
        ),
    ] = 50_000,
    device: DeviceOption = "auto",
    data: Annotated[str, Option(metavar="NAME|PATH", help="The data set for the part `verdicts`.")] = "cifar10",
    as_json: JsonOption = False,
) -> None:
    """Time the built-in networks against the upstreams, and each interface against plain torch, in turns."""
    from hpca_mode.cli.bench import bench

    bench(only or ["all"], rounds, images, device, data, as_json)


def main() -> None:
    """Run the command that `sys.argv` names. Bad input ends it with one line of error and the exit status 1."""
    if isinstance(sys.stdout, io.TextIOWrapper):
        sys.stdout.reconfigure(errors="replace")  # Not every terminal can show ± and ×.
    try:
        app(prog_name="hpca")
    except HpcaError as error:
        sys.exit(f"error: {error}")
    except OSError as error:
        filename = f"{error.filename}: " if error.filename else ""
        sys.exit(f"error: {filename}{error.strerror or error}")
