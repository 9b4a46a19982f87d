"""`hpca run`"""

import shlex

from hpca_mode.api import carry_out
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.runs.request import Request
from hpca_mode.support import console


def _as_flags(reading: LoadOptions) -> list[str]:
    """Without them, the suggested command would read other labels or groups."""
    values = reading.model_dump(exclude={"splits", "pixel_range"})
    if reading.pixel_range:
        values["pixel_range"] = ":".join(f"{end:.12g}" for end in reading.pixel_range)
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in values.items() if value]
    return flags + [f"--split={name}={role}" for name, role in reading.splits]


def _suggest_full_scale(request: Request) -> None:
    if request.scale == "quick":
        data = ["--data", request.data] if request.data else []
        command = shlex.join(["hpca", "run", str(request.study), "--scale", "full", *data, *_as_flags(request.reading)])
        console.note(f"The quick scale is a reduced run. The full size is: {command}")


def run(request: Request, dry_run: bool) -> int:
    """Run the study, print its report, and return the exit status."""
    try:
        folder, missing = carry_out(request, dry_run)
    except KeyboardInterrupt:
        console.note("Stopped. The same command goes on from here.")
        return 130
    if folder is None:
        _suggest_full_scale(request)
        return 0

    from hpca_mode.cli.results import print_sentences, report

    sections = report([folder.path], None, as_json=False)
    _suggest_full_scale(request)
    print_sentences(sections)  # Again, so that they are on the screen when the command ends.
    if missing:
        console.note(f"error: {missing} trials failed or did not finish; the same command tries them again")
    return 1 if missing else 0
