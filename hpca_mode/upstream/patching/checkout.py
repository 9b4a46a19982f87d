"""`Upstream`, the git checkout of one reference codebase, and the result of applying our patch files to it."""

import os
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any, NamedTuple

from hpca_mode.config.yaml_reader import read_yaml
from hpca_mode.errors import HpcaError, describe_unknown_name
from hpca_mode.support.files import INSTALLED, ROOT, cache_folder
from hpca_mode.upstream.patching.patch_file import PatchFile, blob_hash, parse_patch_file, split_lines

if TYPE_CHECKING:
    from git import Git


class PatchedLine(NamedTuple):
    """One line of a patched file, and where it comes from."""

    text: bytes
    #: The index, in the series, of the patch file that adds the line. It is None for the upstream's own lines.
    patch_index: int | None = None


def import_git() -> Any:
    """Return GitPython. It is imported late because it fails without git, which the builtin backend does not need."""
    try:
        import git
    except ImportError as error:
        raise HpcaError("the upstreams need git, which is not installed") from error
    return git


def is_same_text(first: bytes, second: bytes) -> bool:
    """Return whether two files are equal but for their line ends, which git's autocrlf setting may convert."""
    return first.replace(b"\r\n", b"\n") == second.replace(b"\r\n", b"\n")


def join_lines(lines: list[PatchedLine], applied: int | None = None) -> bytes:
    """Return the file's content after the first `applied` patch files of the series, or by default after all."""
    if applied is not None:
        lines = [line for line in lines if line.patch_index is None or line.patch_index < applied]
    return b"".join(line.text for line in lines)


@dataclass
class Upstream:
    """A reference codebase, as `patches/upstreams.yaml` lists it. Its checkout need not exist yet."""

    name: str
    url: str
    #: The commit for which the patch files were made.
    pin: str
    #: The folder of the checkout.
    folder: Path
    #: The folder of the patch files.
    series_folder: Path
    #: The root of our own project, in which the checkout may be a submodule.
    project: Path = ROOT

    # The checkout.

    @property
    def has_git_data(self) -> bool:
        """Whether the folder is a git clone, with or without its files."""
        return (self.folder / ".git").exists()

    @property
    def is_checked_out(self) -> bool:
        """Whether the folder is a git clone that has its files."""
        return self.has_git_data and any(path.name != ".git" for path in self.folder.iterdir())

    def check_not_plain_copy(self) -> None:
        """Raise HpcaError if the folder holds files, but is not a git clone."""
        if self.folder.is_dir() and not self.has_git_data and any(self.folder.iterdir()):
            raise HpcaError(
                f"{self.folder} is a plain copy, not a git checkout; move it away and run `hpca patches checkout`"
            )

    @cached_property
    def _git(self) -> "Git":
        """The runner of git commands in the checkout. GitPython's `Repo` would refuse any git older than 2.52."""
        self.check_not_plain_copy()
        if not self.is_checked_out:
            raise HpcaError(f"{self.folder} is not checked out; `hpca patches checkout` gets it from GitHub")
        folder = self.folder.resolve()
        git = import_git().Git(folder)
        # If the checkout's `.git` is damaged, git must fail, and not work on a repository that encloses the folder.
        git.update_environment(GIT_CEILING_DIRECTORIES=str(folder.parent))
        return git

    def run_git(self, *arguments: str) -> bytes:
        """Run git in the checkout and return its output. Raise HpcaError if there is no checkout or git fails."""
        command = ["git", *arguments]
        try:
            output = self._git.execute(command, stdout_as_string=False, strip_newline_in_stdout=False)
        except import_git().GitError as error:
            reason = " ".join(str(error).split())
            raise HpcaError(f"git fails in {self.folder}: {reason}") from error
        return bytes(output)

    def list_paths(self, *arguments: str) -> list[str]:
        """Run a git command that lists files, and return their paths."""
        return [os.fsdecode(path) for path in self.run_git(*arguments, "-z").split(b"\0") if path]

    @property
    def head(self) -> str:
        """The hash of the commit that is checked out."""
        return self.run_git("rev-parse", "HEAD").decode().strip()

    def tracked_paths(self) -> set[str]:
        """Return the paths of all files in the checked-out commit."""
        return set(self.list_paths("ls-tree", "-r", "--name-only", "HEAD"))

    def modified_paths(self) -> list[str]:
        """Return the paths of the files that differ from the checked-out commit, by our patch files or otherwise."""
        return self.list_paths("diff", "--name-only", "--no-renames", "HEAD")

    def read_committed_file(self, path: str) -> bytes:
        """Return a file's content in the checked-out commit."""
        return self.run_git("cat-file", "blob", f"HEAD:{path}")

    def read_working_file(self, path: str) -> bytes:
        """Return a file's content on disk. A missing file counts as empty."""
        file = self.folder / path
        return file.read_bytes() if file.is_file() else b""

    # The patch files.

    def read_series(self) -> list[PatchFile]:
        """Return the patch files, in the order of the file `series`, in which `#` starts a comment."""
        names = []
        for line in (self.series_folder / "series").read_text("utf-8-sig").splitlines():
            name = line.partition("#")[0].strip()
            if name:
                names.append(name)
        existing_names = {path.name for path in self.series_folder.glob("*.patch")}
        mismatched_names = existing_names.symmetric_difference(names)
        if mismatched_names:
            raise HpcaError(f"{self.series_folder / min(mismatched_names)} must both exist and be listed in `series`")
        return [parse_patch_file(f"{self.name}/{name}", (self.series_folder / name).read_bytes()) for name in names]

    def patched_files(self) -> dict[str, list[PatchedLine]]:
        """Apply the series to the checked-out commit, in memory, and return the lines of each changed file by its path.

        Raises:
            HpcaError: If a file's hash is not the expected one, before or after any patch file.
        """
        files: dict[str, list[PatchedLine]] = {}
        tracked_paths = self.tracked_paths()
        for patch_index, patch_file in enumerate(self.read_series()):
            for diff in patch_file.diffs:
                label = f"{self.name}/{diff.path}"
                if diff.path not in tracked_paths:
                    raise HpcaError(f"{label} is gone from upstream, so {patch_file.name} no longer applies")
                if diff.path not in files:
                    files[diff.path] = [PatchedLine(text) for text in split_lines(self.read_committed_file(diff.path))]
                lines = files[diff.path]
                if blob_hash(join_lines(lines)) != diff.hash_before:
                    raise HpcaError(f"{label} is not the file that {patch_file.name} was made for")
                insert_lines(lines, diff.insertions, patch_index)
                if blob_hash(join_lines(lines)) != diff.hash_after:
                    raise HpcaError(
                        f"{patch_file.name} does not give the {diff.path} that it names: it was edited by hand, or its "
                        "line ends were converted; restore it, and make changes with `hpca patches refresh`"
                    )
        return files

    def is_safe_to_overwrite(self, path: str, lines: list[PatchedLine]) -> bool:
        """Return whether the file on disk is the upstream's, plus none, the first few or all of the patch files."""
        content = self.read_working_file(path)
        applied_counts = {0} | {line.patch_index + 1 for line in lines if line.patch_index is not None}
        return any(is_same_text(content, join_lines(lines, applied)) for applied in applied_counts)

    def edited_paths(self) -> list[str]:
        """Return the paths of the files with changes that the series does not hold."""
        files = self.patched_files()
        edited = []
        for path in self.modified_paths():
            if path not in files or not self.is_safe_to_overwrite(path, files[path]):
                edited.append(path)
        return edited


def insert_lines(lines: list[PatchedLine], insertions: dict[int, list[bytes]], patch_index: int) -> None:
    """Add the `insertions` of one `FileDiff` to the lines, in place."""
    for position in sorted(insertions, reverse=True):  # From the end, so that the earlier positions stay valid.
        lines[position:position] = [PatchedLine(text, patch_index) for text in insertions[position]]


def list_upstreams(only: str | None = None, project: Path = ROOT) -> list[Upstream]:
    """Return the upstreams that the project lists, or just the one named `only`. Raise HpcaError if that is unknown."""
    entries = read_yaml(project / "patches" / "upstreams.yaml")
    if only is not None:
        if only not in entries:
            raise HpcaError(describe_unknown_name("upstream", only, entries))
        entries = {only: entries[only]}
    vendor_folder = project / "vendor"
    if INSTALLED and project == ROOT:  # An installed package must not write into its own folder.
        vendor_folder = cache_folder() / "vendor"
    upstreams = []
    for name, entry in entries.items():
        upstream = Upstream(
            name=name,
            url=entry["url"],
            pin=entry["pin"],
            folder=vendor_folder / name,
            series_folder=project / "patches" / name,
            project=project,
        )
        upstreams.append(upstream)
    return upstreams


def get_upstream(name: str) -> Upstream:
    """Return the upstream of this name, or raise HpcaError if there is none."""
    return list_upstreams(only=name)[0]
