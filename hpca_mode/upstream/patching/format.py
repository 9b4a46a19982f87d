"""Patches that only add lines. They hold no upstream text, not even as context; `git apply --unidiff-zero` reads them.

Such a patch would apply to any file, so each names the blob that it starts from and the blob that it gives.
"""

import hashlib
import re
from dataclasses import dataclass

from hpca_mode.errors import HpcaError

_FILE = re.compile(
    rb"diff --git a/(.+) b/\1\nindex ([0-9a-f]{40})\.\.([0-9a-f]{40}) (\d{6})\n--- a/\1\t?\n\+\+\+ b/\1\t?\n"
)
_HUNK = re.compile(rb"@@ -(\d+),0 \+\d+(?:,(\d+))? @@\n")


def blob_hash(content: bytes) -> str:
    return hashlib.sha1(b"blob %d\0%b" % (len(content), content), usedforsecurity=False).hexdigest()


def split_lines(content: bytes) -> list[bytes]:
    """As git counts them: only a line feed ends a line."""
    return re.findall(rb"[^\n]*\n|[^\n]+", content)


@dataclass(frozen=True)
class FilePatch:
    path: str
    before: str
    after: str
    mode: str
    #: Number of the line that they follow → the new lines.
    insertions: dict[int, list[bytes]]

    def render(self) -> bytes:
        text = f"diff --git a/{self.path} b/{self.path}\nindex {self.before}..{self.after} {self.mode}\n"
        content, added = f"{text}--- a/{self.path}\n+++ b/{self.path}\n".encode(), 0
        for line, lines in sorted(self.insertions.items()):
            content += b"@@ -%d,0 +%d,%d @@\n" % (line, line + added + 1, len(lines)) + b"+" + b"+".join(lines)
            added += len(lines)
        return content


@dataclass(frozen=True)
class Patch:
    name: str
    header: str
    files: list[FilePatch]

    def render(self) -> bytes:
        return f"{self.header.strip()}\n\n".encode() + b"".join(file.render() for file in self.files)


def parse(name: str, content: bytes) -> Patch:
    def refuse(position: int, why: str) -> HpcaError:
        line = content.count(b"\n", 0, position) + 1
        return HpcaError(f"{name}, line {line}: {why}")

    start = re.search(rb"^diff --git ", content, re.MULTILINE)
    header = content[: start.start()].decode(errors="replace") if start else ""
    if not start or not re.search(r"^Description: *\S", header, re.MULTILINE):
        raise refuse(0, "a patch needs a `Description:` header that says why it exists, and then a diff")
    position, files = start.start(), []
    while position < len(content):
        if not (file := _FILE.match(content, position)):
            raise refuse(position, _diagnose(content[position:]))
        position, insertions = file.end(), {}
        while hunk := _HUNK.match(content, position):
            lines = split_lines(content[hunk.end() :])[: int(hunk[2] or 1)]
            if len(lines) != int(hunk[2] or 1) or not all(line[:1] == b"+" for line in lines):
                raise refuse(position, "a hunk may only add lines, as many as its header says")
            insertions[int(hunk[1])] = [line[1:] for line in lines]
            position = hunk.end() + sum(map(len, lines))
        path, before, after, mode = (group.decode() for group in file.groups())
        files.append(FilePatch(path, before, after, mode, insertions))
    return Patch(name, header, files)


def _diagnose(rest: bytes) -> str:
    line = rest.split(b"\n")[0]
    if line.startswith(b"diff") and line.endswith(b"\r"):
        return "its line ends were converted; keep `*.patch -text` in .gitattributes, and check it out again"
    if line.startswith(b"diff"):
        return "each file needs its full blob hashes (git diff --full-index), and must exist upstream"
    if re.match(rb"@@ -\d+,0 .* @@.", line):
        return "the text after @@ is upstream's source; strip it"
    return "a patch may only add lines: no context, no changed or deleted line"
