"""What `hpca run` and `hpca rerun` print after their trials, and their exit status."""

import shlex
from pathlib import Path
from typing import Any

from hpca_mode.api import rerun, run_request
from hpca_mode.runs.request import Request
from hpca_mode.support import console

#: The exit status with which shells report Ctrl-C.
_INTERRUPTED = 130


def _suggest_full_scale(request: Request) -> None:
    if request.scale != "quick":
        return
    words = ["hpca", "run", str(request.study), "--scale", "full"]
    if request.data:
        words += ["--data", request.data]
    # Without these flags, the command would read other images, labels or groups.
    words += request.load_options.to_flags()
    if request.image_size:
        words += ["--image-size", str(request.image_size)]
    if request.allow_flips:
        words.append("--allow-flips")
    for change in request.changes:
        if change.startswith("data."):
            words += ["--set", change]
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
    return _exit_status(incomplete_trials)


def rerun_study(folder: Path, out: Path, **options: Any) -> int:
    """Repeat a run folder, print how its figures differ, and return the exit status. See `hpca_mode.rerun`."""
    try:
        table = rerun(folder, out, **options)
    except KeyboardInterrupt:
        console.note("Stopped. Run the same command to resume.")
        return _INTERRUPTED

    from hpca_mode.report.rerun import format_differences  # The statistics are slow to import.

    rows = format_differences(table)
    if rows:
        console.print_table(rows)
    print("", *table.attrs["summary"], f"Report: {out / 'report' / 'index.html'}", sep="\n", flush=True)
    return _exit_status(table.attrs["incomplete_trials"])


def _exit_status(incomplete_trials: int) -> int:
    if incomplete_trials:
        console.note(f"error: {incomplete_trials} trials failed or did not finish; run the same command to retry them")
        return 1
    return 0
