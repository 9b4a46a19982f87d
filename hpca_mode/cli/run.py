"""What `hpca run` prints after its trials, and its exit status."""

import shlex

from hpca_mode.api import run_request
from hpca_mode.data.load_options import LoadOptions
from hpca_mode.runs.request import Request
from hpca_mode.support import console

#: The exit status with which shells report Ctrl-C.
_INTERRUPTED = 130


def _format_as_flags(options: LoadOptions) -> list[str]:
    values = options.model_dump(exclude={"splits", "pixel_range"})
    if options.pixel_range:
        low, high = options.pixel_range
        values["pixel_range"] = f"{low:.12g}:{high:.12g}"
    flags = [f"--{key.replace('_', '-')}={value}" for key, value in values.items() if value]
    flags += [f"--split={name}={role}" for name, role in options.splits]
    return flags


def _suggest_full_scale(request: Request) -> None:
    if request.scale != "quick":
        return
    words = ["hpca", "run", str(request.study), "--scale", "full"]
    if request.data:
        words += ["--data", request.data]
    words += _format_as_flags(request.load_options)  # Without them, the command would read other labels or groups.
    console.note(f"The quick scale is a reduced run. The full size is: {shlex.join(words)}")


def run_study(request: Request, dry_run: bool) -> int:
    """Run the study, print its report, and return the exit status."""
    try:
        folder, incomplete_trials = run_request(request, dry_run)
    except KeyboardInterrupt:
        console.note("Stopped. Run the same command to resume.")
        return _INTERRUPTED
    if folder is None:
        _suggest_full_scale(request)
        return 0

    from hpca_mode.cli.results import print_sentences, report  # The statistics are slow to import.

    sections = report([folder.path], None, as_json=False)
    _suggest_full_scale(request)
    print_sentences(sections)  # They are printed again, so that they are on the screen when the command ends.
    if incomplete_trials:
        console.note(f"error: {incomplete_trials} trials failed or did not finish; run the same command to retry them")
        return 1
    return 0
