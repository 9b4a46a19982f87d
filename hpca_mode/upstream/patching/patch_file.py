"""Reads and writes our patch files, which are git diffs that only add lines.

They hold no upstream text, not even as context. `git apply --unidiff-zero` reads them. A diff without context would
apply to any file, so each one names the hash of the file that it starts from and the hash of the result.
"""

import hashlib
import re
from dataclasses import dataclass

from hpca_mode.errors import HpcaError

_FILE_HEADER = re.compile(
    rb"diff --git a/(?P<path>.+) b/(?P=path)\n"
    rb"index (?P<before>[0-9a-f]{40})\.\.(?P<after>[0-9a-f]{40}) (?P<mode>\d{6})\n"
    rb"--- a/(?P=path)\t?\n"
    rb"\+\+\+ b/(?P=path)\t?\n"
)
_HUNK_HEADER = re.compile(rb"@@ -(?P<after_line>\d+),0 \+\d+(?:,(?P<count>\d+))? @@\n")


def blob_hash(content: bytes) -> str:
    """Return the hash that git gives a file with this content."""
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def split_lines(content: bytes) -> list[bytes]:
    """Return the lines with their endings. As in git, only a line feed ends a line."""
    return re.findall(rb"[^\n]*\n|[^\n]+", content)


@dataclass(frozen=True)
class FileDiff:
    """The lines that one patch file adds to one file of an upstream."""

    path: str
    hash_before: str
    hash_after: str
    #: The file's mode in git, such as `100644`.
    mode: str
    #: The new lines, by the number of existing lines that come before them.
    insertions: dict[int, list[bytes]]

    def render(self) -> bytes:
        """Return the diff as it stands in a patch file."""
        content = (
            f"diff --git a/{self.path} b/{self.path}\n"
            f"index {self.hash_before}..{self.hash_after} {self.mode}\n"
            f"--- a/{self.path}\n"
            f"+++ b/{self.path}\n"
        ).encode()
        lines_added = 0
        for after_line, lines in sorted(self.insertions.items()):
            content += b"@@ -%d,0 +%d,%d @@\n" % (after_line, after_line + lines_added + 1, len(lines))
            content += b"".join(b"+" + line for line in lines)
            lines_added += len(lines)
        return content


@dataclass(frozen=True)
class PatchFile:
    """One patch file: a header that says why it exists, and a diff for each file that it changes."""

    #: Its path below `patches/`, such as `softhebb/0001-hpca-mode.patch`.
    name: str
    header: str
    diffs: list[FileDiff]

    def render(self) -> bytes:
        """Return the content of the patch file."""
        return f"{self.header.strip()}\n\n".encode() + b"".join(diff.render() for diff in self.diffs)


def parse_patch_file(name: str, content: bytes) -> PatchFile:
    """Parse a patch file, or raise HpcaError with the number of the first line that breaks the format."""
    first_diff = re.search(rb"^diff --git ", content, re.MULTILINE)
    header = content[: first_diff.start()].decode(errors="replace") if first_diff else ""
    if not first_diff or not re.search(r"^Description: *\S", header, re.MULTILINE):
        reason = "a patch file needs a `Description:` header that says why it exists, and then a diff"
        raise _format_error(name, content, 0, reason)
    diffs = []
    offset = first_diff.start()
    while offset < len(content):
        diff, offset = _parse_file_diff(name, content, offset)
        diffs.append(diff)
    return PatchFile(name, header, diffs)


def _parse_file_diff(name: str, content: bytes, offset: int) -> tuple[FileDiff, int]:
    """Return the diff that starts at this byte offset, and the offset of its end."""
    header = _FILE_HEADER.match(content, offset)
    if not header:
        raise _format_error(name, content, offset, _diagnose_line(content[offset:].split(b"\n")[0]))
    offset = header.end()
    insertions = {}
    hunk = _HUNK_HEADER.match(content, offset)
    while hunk:
        count = int(hunk["count"] or 1)
        lines = split_lines(content[hunk.end() :])[:count]
        if len(lines) != count or not all(line.startswith(b"+") for line in lines):
            raise _format_error(name, content, offset, "a hunk may only add lines, as many as its header says")
        insertions[int(hunk["after_line"])] = [line.removeprefix(b"+") for line in lines]
        offset = hunk.end() + sum(map(len, lines))
        hunk = _HUNK_HEADER.match(content, offset)
    diff = FileDiff(
        path=header["path"].decode(),
        hash_before=header["before"].decode(),
        hash_after=header["after"].decode(),
        mode=header["mode"].decode(),
        insertions=insertions,
    )
    return diff, offset


def _format_error(name: str, content: bytes, offset: int, reason: str) -> HpcaError:
    line_number = content.count(b"\n", 0, offset) + 1
    return HpcaError(f"{name}, line {line_number}: {reason}")


def _diagnose_line(line: bytes) -> str:
    """Return the likely reason why this line starts neither a valid file header nor a valid hunk."""
    if line.startswith(b"diff") and line.endswith(b"\r"):
        return "its line ends were converted; keep `*.patch -text` in .gitattributes, and check it out again"
    if line.startswith(b"diff"):
        return "each file needs its full blob hashes (git diff --full-index), and must exist upstream"
    if re.match(rb"@@ -\d+,0 .* @@.", line):
        return "the text after @@ is upstream's source; strip it"
    return "a patch file may only add lines: no context, no changed or deleted line"
