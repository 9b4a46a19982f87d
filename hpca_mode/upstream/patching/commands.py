"""checkout, apply, revert, check and diff, for one upstream. Each returns what to tell the user."""

import difflib
import sys

from hpca_mode.errors import HpcaError
from hpca_mode.support.files import write_atomically
from hpca_mode.upstream.patching.checkout import Upstream, content_of, git_module, same_text

#: No prompt for a password, and no endless wait on a stalled transfer.
_NO_HANG = {"GIT_TERMINAL_PROMPT": "0", "GIT_HTTP_LOW_SPEED_LIMIT": "1000", "GIT_HTTP_LOW_SPEED_TIME": "30"}
_PROBE_SECONDS = 15


def _submodule_pin(upstream: Upstream) -> str | None:
    if not (upstream.project / ".git").exists():
        return None
    entry = git_module().Git(upstream.project).ls_files("--stage", "--", str(upstream.folder)).split()
    return entry[1] if entry[:1] == ["160000"] else None


def checkout(upstream: Upstream) -> str:
    """As a submodule in a clone of the project; as a plain clone beside a ZIP or a wheel."""
    if upstream.present and upstream.head == upstream.pin:
        return f"{upstream.name}: at its pin"
    if upstream.present and upstream.modified():
        raise HpcaError(f"{upstream.folder} is not at its pin, and has changes; revert or stash them first")
    if not (upstream.folder / ".git").exists() and upstream.folder.is_dir() and any(upstream.folder.iterdir()):
        raise HpcaError(upstream.absence)
    git = git_module()
    try:
        deadline = None if sys.platform == "win32" else _PROBE_SECONDS  # GitPython cannot kill on Windows.
        git.Git().ls_remote(upstream.url, "HEAD", env=_NO_HANG, kill_after_timeout=deadline)
        if _submodule_pin(upstream):
            git.Git(upstream.project).submodule(
                "update", "--init", "--checkout", "--force", "--", str(upstream.folder), env=_NO_HANG
            )
        else:
            if (upstream.folder / ".git").exists():
                git.Git(upstream.folder).fetch(env=_NO_HANG)
            else:
                git.Git().clone("--no-checkout", "--", upstream.url, str(upstream.folder), env=_NO_HANG)
            git.Git(upstream.folder).checkout("--detach", upstream.pin)
    except git.GitCommandError as error:
        cause = " ".join(error.stderr.split()).removeprefix("stderr: '").removesuffix("'")
        raise HpcaError(f"{upstream.name} cannot be fetched: {cause}") from error
    return f"{upstream.name}: checked out at {upstream.head[:10]}"


def _rewrite(upstream: Upstream, patches: int | None) -> int:
    """Bring every file to its state after `patches` patches: all of them or, if one is edited, none."""
    files = upstream.patched()
    if edited := [path for path, lines in files.items() if not upstream.is_ours(path, lines)]:
        raise HpcaError(
            f"{upstream.folder / edited[0]} has edits that the series does not hold, so nothing was changed; keep them "
            f"with `hpca patches refresh`, or drop them with `git -C {upstream.folder} checkout -- {edited[0]}`"
        )
    stale = [path for path, lines in files.items() if not same_text(upstream.working(path), content_of(lines, patches))]
    for path in stale:
        target = upstream.folder / path
        if patches == 0:
            upstream.git("checkout", "HEAD", "--", path)
        else:
            mode = target.stat().st_mode
            write_atomically(target, content_of(files[path]))
            target.chmod(mode)
    return len(stale)


def pending(upstream: Upstream) -> bool:
    """Whether some file lacks lines of the series, and is not being edited."""
    return any(
        upstream.is_ours(path, lines) and not same_text(upstream.working(path), content_of(lines))
        for path, lines in upstream.patched().items()
    )


def apply(upstream: Upstream) -> str:
    count = _rewrite(upstream, None)
    return f"{upstream.name}: " + (f"patched {count} files" if count else "already patched")


def revert(upstream: Upstream) -> str:
    count = _rewrite(upstream, 0)
    return f"{upstream.name}: " + (f"restored {count} files" if count else "not patched")


def _check_project(upstream: Upstream) -> None:
    """The settings of the project's own repository that the patches and `pip install git+…` rely on."""
    if (pin := _submodule_pin(upstream)) is None:
        return
    if pin != upstream.pin:
        raise HpcaError(
            f"patches/upstreams.yaml pins {upstream.name} at {upstream.pin[:10]}, and the submodule is at {pin[:10]}"
        )
    project = git_module().Git(upstream.project)
    for key, value in (("update", "none"), ("url", upstream.url)):
        if project.config("-f", ".gitmodules", "--default", "", f"submodule.{upstream.name}.{key}") != value:
            raise HpcaError(f".gitmodules must give {upstream.name} `{key} = {value}`")
    if not project.check_attr("text", "--", str(upstream.series_folder / "any.patch")).endswith("unset"):
        raise HpcaError(".gitattributes must hold `*.patch -text`, or git may convert the patches' line ends")


def check(upstream: Upstream, any_commit: bool = False) -> str:
    """Changes nothing. With `any_commit`, asks only whether the series still applies."""
    if edited := upstream.edited():
        raise HpcaError(f"{upstream.name}: {', '.join(edited)} differs from upstream by more than the series")
    if not any_commit:
        _check_project(upstream)
        if upstream.head != upstream.pin:
            changed = (
                ", ".join(upstream.names("diff", "--name-only", "--no-renames", upstream.pin, "HEAD")) or "no file"
            )
            raise HpcaError(
                f"{upstream.name} is at {upstream.head[:10]}, not at its pin {upstream.pin[:10]}: {changed} changed"
            )
    return f"{upstream.name}: {len(upstream.series())} patches " + (
        "apply, and are not applied yet" if pending(upstream) else "are applied"
    )


def diff(upstream: Upstream) -> str:
    """The whole series, and any edit beyond it, in upstream's context."""
    files, edited = upstream.patched(), upstream.edited()
    lines: list[str] = []
    for path in sorted({*files, *edited}):
        before, after = (
            upstream.original(path),
            upstream.working(path) if path in edited else content_of(files[path]),
        )
        old, new = (content.decode(errors="replace").splitlines() for content in (before, after))
        lines += difflib.unified_diff(old, new, f"a/{upstream.name}/{path}", f"b/{upstream.name}/{path}", lineterm="")
    return "\n".join(lines)
