"""The commands `hpca patches checkout`, `apply`, `revert`, `check` and `diff`, for one upstream.

Each returns the text to show the user, and raises HpcaError if it fails.
"""

import difflib
import sys

from hpca_mode.errors import HpcaError
from hpca_mode.support.files import write_atomically
from hpca_mode.upstream.patching.checkout import Upstream, import_git, is_same_text, join_lines

#: These keep git from prompting for a password, and from waiting forever on a stalled transfer.
_NON_BLOCKING_ENV = {"GIT_TERMINAL_PROMPT": "0", "GIT_HTTP_LOW_SPEED_LIMIT": "1000", "GIT_HTTP_LOW_SPEED_TIME": "30"}
_CONNECT_TIMEOUT_SECONDS = 15
#: The mode that marks a submodule in git's index.
_SUBMODULE_MODE = "160000"


def checkout(upstream: Upstream) -> str:
    """Get the upstream at its pinned commit: as a submodule in a clone of the project, and otherwise as a clone."""
    if upstream.is_checked_out:
        if upstream.head == upstream.pin:
            return f"{upstream.name}: at its pin"
        if upstream.modified_paths():
            raise HpcaError(f"{upstream.folder} is not at its pin, and has changes; revert or stash them first")
    upstream.check_not_plain_copy()
    git = import_git()
    try:
        _fetch_pinned_commit(upstream)
    except git.GitCommandError as error:
        cause = " ".join(error.stderr.split()).removeprefix("stderr: '").removesuffix("'")
        raise HpcaError(f"{upstream.name} cannot be fetched: {cause}") from error
    return f"{upstream.name}: checked out at {upstream.head[:10]}"


def _fetch_pinned_commit(upstream: Upstream) -> None:
    git = import_git()
    folder = str(upstream.folder)
    # A quick query comes first, so that an unreachable server gives an error soon. GitPython has no timeout on Windows.
    timeout = None if sys.platform == "win32" else _CONNECT_TIMEOUT_SECONDS
    git.Git().ls_remote(upstream.url, "HEAD", env=_NON_BLOCKING_ENV, kill_after_timeout=timeout)
    if _submodule_commit(upstream):
        project = git.Git(upstream.project)
        project.submodule("update", "--init", "--checkout", "--force", "--", folder, env=_NON_BLOCKING_ENV)
        return
    if upstream.has_git_data:
        git.Git(folder).fetch(env=_NON_BLOCKING_ENV)
    else:
        git.Git().clone("--no-checkout", "--", upstream.url, folder, env=_NON_BLOCKING_ENV)
    git.Git(folder).checkout("--detach", upstream.pin)


def _submodule_commit(upstream: Upstream) -> str | None:
    """Return the commit that our own repository records for the upstream, or None if it is no submodule."""
    if not (upstream.project / ".git").exists():
        return None
    index_entry = import_git().Git(upstream.project).ls_files("--stage", "--", str(upstream.folder))
    if not index_entry.startswith(_SUBMODULE_MODE):
        return None
    return index_entry.split()[1]


def apply(upstream: Upstream) -> str:
    """Apply the whole series. Applying it twice is harmless, and nothing is written if a file has other edits."""
    contents = _files_to_rewrite(upstream, applied=None)
    for path, content in contents.items():
        file = upstream.folder / path
        mode = file.stat().st_mode
        write_atomically(file, content)
        file.chmod(mode)
    if not contents:
        return f"{upstream.name}: already patched"
    return f"{upstream.name}: patched {len(contents)} files"


def revert(upstream: Upstream) -> str:
    """Restore the patched files to the upstream's commit. Nothing is written if one of them has other edits."""
    paths = list(_files_to_rewrite(upstream, applied=0))
    for path in paths:
        upstream.run_git("checkout", "HEAD", "--", path)
    if not paths:
        return f"{upstream.name}: not patched"
    return f"{upstream.name}: restored {len(paths)} files"


def _files_to_rewrite(upstream: Upstream, applied: int | None) -> dict[str, bytes]:
    """Return the new content of each file that is not as the first `applied` patch files (None for all) leave it.

    Raise HpcaError if any file of the series has edits that rewriting it would lose.
    """
    contents = {}
    for path, lines in upstream.patched_files().items():
        if not upstream.is_safe_to_overwrite(path, lines):
            raise HpcaError(
                f"{upstream.folder / path} has edits that the series does not hold, so nothing was changed; keep them "
                f"with `hpca patches refresh`, or drop them with `git -C {upstream.folder} checkout -- {path}`"
            )
        content = join_lines(lines, applied)
        if not is_same_text(upstream.read_working_file(path), content):
            contents[path] = content
    return contents


def has_unapplied_patches(upstream: Upstream) -> bool:
    """Return whether some file lacks lines of the series. A file with the user's own edits does not count."""
    for path, lines in upstream.patched_files().items():
        is_fully_patched = is_same_text(upstream.read_working_file(path), join_lines(lines))
        if not is_fully_patched and upstream.is_safe_to_overwrite(path, lines):
            return True
    return False


def check(upstream: Upstream, any_commit: bool = False) -> str:
    """Check that the series applies, and that the checkout has no other edits. Nothing is changed.

    Unless `any_commit` is True, also check that the checkout is at its pin, and that our repository is set up for it.
    """
    edited_paths = upstream.edited_paths()
    if edited_paths:
        raise HpcaError(f"{upstream.name}: {', '.join(edited_paths)} differs from upstream by more than the series")
    if not any_commit:
        _check_project_settings(upstream)
        _check_at_pin(upstream)
    status = "apply, and are not applied yet" if has_unapplied_patches(upstream) else "are applied"
    return f"{upstream.name}: {len(upstream.read_series())} patches {status}"


def _check_at_pin(upstream: Upstream) -> None:
    if upstream.head == upstream.pin:
        return
    changed_paths = upstream.list_paths("diff", "--name-only", "--no-renames", upstream.pin, "HEAD")
    changed = ", ".join(changed_paths) or "no file"
    raise HpcaError(
        f"{upstream.name} is at {upstream.head[:10]}, not at its pin {upstream.pin[:10]}: {changed} changed"
    )


def _check_project_settings(upstream: Upstream) -> None:
    """Check the settings of our own repository on which the patch files and `pip install git+…` rely."""
    commit = _submodule_commit(upstream)
    if commit is None:
        return
    if commit != upstream.pin:
        raise HpcaError(
            f"patches/upstreams.yaml pins {upstream.name} at {upstream.pin[:10]}, and the submodule is at {commit[:10]}"
        )
    project = import_git().Git(upstream.project)
    for key, expected in {"update": "none", "url": upstream.url}.items():
        if project.config("-f", ".gitmodules", "--default", "", f"submodule.{upstream.name}.{key}") != expected:
            raise HpcaError(f".gitmodules must give {upstream.name} `{key} = {expected}`")
    if not project.check_attr("text", "--", str(upstream.series_folder / "any.patch")).endswith("unset"):
        raise HpcaError(".gitattributes must hold `*.patch -text`, or git may convert the patch files' line ends")


def diff(upstream: Upstream) -> str:
    """Return the whole series, and any edit beyond it, as a unified diff with the upstream's lines as context."""
    files = upstream.patched_files()
    edited_paths = upstream.edited_paths()
    output: list[str] = []
    for path in sorted({*files, *edited_paths}):
        before = upstream.read_committed_file(path)
        after = upstream.read_working_file(path) if path in edited_paths else join_lines(files[path])
        output += difflib.unified_diff(
            before.decode(errors="replace").splitlines(),
            after.decode(errors="replace").splitlines(),
            fromfile=f"a/{upstream.name}/{path}",
            tofile=f"b/{upstream.name}/{path}",
            lineterm="",
        )
    return "\n".join(output)
