"""An upstream's checkout, and what its series makes of each file."""

import os
from dataclasses import dataclass, field
from functools import cached_property
from pathlib import Path
from typing import TYPE_CHECKING, Any

from hpca_mode.config import reader
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.support.files import INSTALLED, ROOT, cache_folder
from hpca_mode.upstream.patching.format import Patch, blob_hash, parse, split_lines

if TYPE_CHECKING:
    from git import Repo

#: A line, and the number of the patch that adds it; upstream's own lines have None.
Line = tuple[bytes, int | None]


def git_module() -> Any:
    """Imported late: GitPython fails at import without git, which the builtin backend does not need."""
    try:
        import git
    except ImportError as error:
        raise HpcaError("the upstreams need git, which is not installed") from error
    return git


def same_text(one: bytes, other: bytes) -> bool:
    """autocrlf changes the line ends of a working file, and nothing else."""
    return one.replace(b"\r\n", b"\n") == other.replace(b"\r\n", b"\n")


def content_of(lines: list[Line], patches: int | None = None) -> bytes:
    """The file after the first `patches` patches, or after all."""
    return b"".join(text for text, owner in lines if owner is None or patches is None or owner < patches)


@dataclass
class Upstream:
    name: str
    url: str
    pin: str
    folder: Path
    series_folder: Path
    project: Path = field(default=ROOT)

    @property
    def present(self) -> bool:
        """A clone with its files in place. An empty folder and a plain copy are not."""
        return (self.folder / ".git").exists() and any(path.name != ".git" for path in self.folder.iterdir())

    @property
    def absence(self) -> str:
        if self.folder.is_dir() and not (self.folder / ".git").exists() and any(self.folder.iterdir()):
            return f"{self.folder} is a plain copy, not a git checkout; move it away and run `hpca patches checkout`"
        return f"{self.folder} is not checked out; `hpca patches checkout` gets it from GitHub"

    @cached_property
    def repo(self) -> "Repo":
        if not self.present:
            raise HpcaError(self.absence)
        return git_module().Repo(self.folder.resolve())

    def git(self, *arguments: str) -> bytes:
        try:
            output = self.repo.git.execute(["git", *arguments], stdout_as_string=False, strip_newline_in_stdout=False)
        except git_module().GitError as error:
            raise HpcaError(f"git fails in {self.folder}: {' '.join(str(error).split())}") from error
        return bytes(output)

    def names(self, *arguments: str) -> list[str]:
        return [os.fsdecode(name) for name in self.git(*arguments, "-z").split(b"\0") if name]

    @property
    def head(self) -> str:
        return self.git("rev-parse", "HEAD").decode().strip()

    def original(self, path: str) -> bytes:
        return self.git("cat-file", "blob", f"HEAD:{path}")

    def working(self, path: str) -> bytes:
        return (self.folder / path).read_bytes() if (self.folder / path).is_file() else b""

    def modified(self) -> list[str]:
        return self.names("diff", "--name-only", "--no-renames", "HEAD")

    def series(self) -> list[Patch]:
        listed = [
            line.partition("#")[0].strip()
            for line in (self.series_folder / "series").read_text("utf-8-sig").splitlines()
        ]
        names = list(filter(None, listed))
        if strays := sorted(set(names) ^ {path.name for path in self.series_folder.glob("*.patch")}):
            raise HpcaError(f"{self.series_folder / strays[0]} must both exist and be listed in `series`")
        return [parse(f"{self.name}/{name}", (self.series_folder / name).read_bytes()) for name in names]

    def patched(self) -> dict[str, list[Line]]:
        """Each patched file, from the checked-out commit. Both hashes of every step are verified."""
        files: dict[str, list[Line]] = {}
        tracked = set(self.names("ls-tree", "-r", "--name-only", "HEAD"))
        for number, patch in enumerate(self.series()):
            for change in patch.files:
                if change.path not in tracked:
                    raise HpcaError(
                        f"{self.name}/{change.path} is gone from upstream, so {patch.name} no longer applies"
                    )
                lines = files.setdefault(
                    change.path, [(text, None) for text in split_lines(self.original(change.path))]
                )
                if blob_hash(content_of(lines)) != change.before:
                    raise HpcaError(f"{self.name}/{change.path} is not the file that {patch.name} was made for")
                for after, added in sorted(change.insertions.items(), reverse=True):
                    lines[after:after] = [(text, number) for text in added]
                if blob_hash(content_of(lines)) != change.after:
                    raise HpcaError(
                        f"{patch.name} does not give the {change.path} that it names: it was edited by hand, or its "
                        "line ends were converted; restore it, and make changes with `hpca patches refresh`"
                    )
        return files

    def is_ours(self, path: str, lines: list[Line]) -> bool:
        """Whether the working file is upstream's plus some leading part of the series, and so holds nothing to lose."""
        working, owners = self.working(path), {owner + 1 for _, owner in lines if owner is not None}
        return any(same_text(working, content_of(lines, patches)) for patches in {0, *owners})

    def edited(self) -> list[str]:
        """Files with changes that the series does not hold."""
        files = self.patched()
        return [path for path in self.modified() if path not in files or not self.is_ours(path, files[path])]


def upstreams(only: str | None = None, project: Path = ROOT) -> list[Upstream]:
    listed = reader.read(project / "patches" / "upstreams.yaml")
    if only is not None and only not in listed:
        raise HpcaError(unknown("upstream", only, listed))
    vendor = cache_folder() / "vendor" if INSTALLED and project == ROOT else project / "vendor"
    return [
        Upstream(name, entry["url"], entry["pin"], vendor / name, project / "patches" / name, project)
        for name, entry in listed.items()
        if only in (None, name)
    ]
