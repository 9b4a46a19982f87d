"""The options and arguments that several commands share, as annotated types for Typer."""

import re
from collections.abc import Sequence
from pathlib import Path
from typing import Annotated, Any

from typer import Argument, Option

from hpca_mode.errors import HpcaError, describe_unknown_name


def choice_option(name: str, choices: Sequence[str], help: str, also_allow: str | None = None) -> Any:
    """Return an option that takes one of `choices`, and suggests the nearest one after a typing mistake.

    Args:
        name: What the error message calls a value, such as "device".
        choices: The values that the help lists.
        help: The option's line of help.
        also_allow: A regular expression for further valid values.
    """

    def check(argument: str | list[str] | None) -> str | list[str] | None:
        values = [argument] if isinstance(argument, str) else argument
        for value in values or []:
            if value not in choices and not (also_allow and re.fullmatch(also_allow, value)):
                raise HpcaError(describe_unknown_name(name, value, choices))
        return argument

    return Option(callback=check, metavar="|".join(choices), help=help)


JsonOption = Annotated[bool, Option("--json", help="Print JSON, and nothing else, on standard output.")]

# Where and how to compute

DeviceOption = Annotated[
    str,
    choice_option(
        "device",
        ["auto", "cpu", "cuda", "mps"],
        help="The device to compute on. cuda:N chooses one GPU, and auto uses a CUDA GPU if there is one.",
        also_allow=r"(cuda|mps|xpu)(:\d+)?",
    ),
]
PrecisionOption = Annotated[
    str,
    choice_option(
        "precision",
        ["float32", "tf32", "bfloat16", "auto"],
        help="The precision of large matrix products. auto uses bfloat16 on a GPU that supports it.",
    ),
]
BackendOption = Annotated[
    str,
    choice_option(
        "backend",
        ["auto", "vendor", "builtin"],
        help="Whose network code runs: the patched upstream repositories (vendor), or this package's (builtin). "
        "auto uses vendor if it is checked out and can run the study.",
    ),
]
JobsOption = Annotated[
    int | None,
    Option(
        min=1,
        max=256,
        metavar="N",
        help="The number of trials to run at once on this machine. By default, small trials get one core each.",
    ),
]
LauncherOption = Annotated[
    str, choice_option("launcher", ["local", "slurm"], help="Run the trials on this machine, or submit them to Slurm.")
]
SlurmOption = Annotated[
    list[str] | None, Option(metavar="KEY=VALUE", help="A Slurm option, such as partition=gpu. Can be repeated.")
]
FeatureMemoryOption = Annotated[
    float | None,
    Option(
        min=0,
        metavar="GIB",
        help="Keep up to this many GiB of features in memory, and more on disk. By default 6, or what a GPU has free.",
    ),
]

# How to read data

ImageSizeOption = Annotated[
    int | None, Option(min=1, max=4096, metavar="SIDE", help="Resize the images to SIDE×SIDE pixels.")
]
PixelRangeOption = Annotated[
    str | None, Option(metavar="LOW:HIGH", help="The pixel values that stand for black and white, such as 0:4095.")
]
ChannelsOption = Annotated[
    str | None, Option(metavar="first|last", help="Whether arrays are N×C×H×W (first) or N×H×W×C (last).")
]
SplitOption = Annotated[
    list[str] | None,
    Option(
        metavar="NAME=ROLE",
        help="Give a folder or table a role: train, test, validation, unlabelled, skip or class. Can be repeated.",
    ),
]
LabelColumnOption = Annotated[
    str | None, Option(metavar="NAME", help="The column that holds the labels, or a level of folders such as folder2.")
]
ImageColumnOption = Annotated[str | None, Option(metavar="NAME", help="The column that names the images.")]
GroupColumnOption = Annotated[
    str | None,
    Option(metavar="NAME|none", help="The column of groups, such as patients, whose images must stay in one split."),
]
LabelsOption = Annotated[
    str | None,
    Option(
        metavar="merged|as-written",
        help="With merged, `Cat` and `cat` are one class and `NA` is no label. With as-written, each is a class.",
    ),
]

# Saved models

ModelArgument = Annotated[Path, Argument(metavar="MODEL", help="A model file that `hpca run --keep-models` saved.")]
ImagesArgument = Annotated[
    list[Path], Argument(metavar="IMAGES...", help="Image files, folders of them, or .npy or .npz files.")
]
RulesOption = Annotated[
    Path | None, Option(metavar="DIR", help="The folder that holds your rule or learner, if the model needs its code.")
]
ModelSameCodeOption = Annotated[
    bool, Option("--same-code", help="Use your rule or learner even if it was edited after the model was saved.")
]
