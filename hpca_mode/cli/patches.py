"""The `hpca patches` commands, which manage the patch files of the two upstream repositories.

Each command imports its work when it runs, so that `--help` is instant.
"""

import sys
from collections.abc import Callable
from typing import Annotated, Any

import typer
from typer import Argument, Option

from hpca_mode.errors import HpcaError

app = typer.Typer(help="Manage the patch files of the two upstream repositories.", no_args_is_help=True)

UpstreamArgument = Annotated[str | None, Argument(help="softhebb or modular. By default, both.")]


def _run_for_each_upstream(name: str | None, action: Callable[[Any], str]) -> None:
    """Print the action's result for each upstream, so that an error in one does not hide the other's. Then exit."""
    from hpca_mode.upstream.patching.checkout import list_upstreams

    exit_status = 0
    for upstream in list_upstreams(name):
        try:
            print(action(upstream))
        except HpcaError as error:
            print(f"error: {error}", file=sys.stderr)
            exit_status = 1
    raise typer.Exit(exit_status)


@app.command()
def checkout(upstream: UpstreamArgument = None) -> None:
    """Download the upstreams from GitHub, at their pinned commits."""
    from hpca_mode.upstream.patching import commands

    _run_for_each_upstream(upstream, commands.checkout)


@app.command()
def apply(upstream: UpstreamArgument = None) -> None:
    """Apply the patch files. Doing so twice is harmless, and your edits are never overwritten."""
    from hpca_mode.upstream.patching import commands

    _run_for_each_upstream(upstream, commands.apply)


@app.command()
def revert(upstream: UpstreamArgument = None) -> None:
    """Undo the changes that the patch files made."""
    from hpca_mode.upstream.patching import commands

    _run_for_each_upstream(upstream, commands.revert)


@app.command()
def check(
    upstream: UpstreamArgument = None,
    any_commit: Annotated[
        bool, Option("--any-commit", help="Accept a checkout that is not at its pinned commit.")
    ] = False,
) -> None:
    """Verify that the patch files apply, and that the checkout has no other changes."""
    from hpca_mode.upstream.patching import commands

    _run_for_each_upstream(upstream, lambda repository: commands.check(repository, any_commit))


@app.command()
def diff(upstream: UpstreamArgument = None) -> None:
    """Show all the changes to the upstreams, with the lines around them."""
    from hpca_mode.upstream.patching import commands

    _run_for_each_upstream(upstream, commands.diff)


@app.command()
def refresh(
    upstream: UpstreamArgument = None,
    new: Annotated[str | None, Option(metavar="NAME", help="Put the new lines in a patch file of this name.")] = None,
    why: Annotated[str | None, Option(help="The reason for the new patch file, which goes into its header.")] = None,
) -> None:
    """Rewrite the patch files from an edited checkout. The edits may only add lines."""
    from hpca_mode.upstream.patching.refresh import refresh

    if new and not upstream:
        raise HpcaError("--new needs the name of an upstream")
    _run_for_each_upstream(upstream, lambda repository: refresh(repository, new, why))
