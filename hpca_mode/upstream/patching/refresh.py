"""Rewrite a series from an edited checkout."""

import re
from difflib import SequenceMatcher
from pathlib import Path

from hpca_mode.errors import HpcaError
from hpca_mode.support.files import write_atomically
from hpca_mode.upstream.patching.checkout import Line, Upstream, content_of, same_text
from hpca_mode.upstream.patching.format import FilePatch, Patch, blob_hash, split_lines


def _pairs(old: list[bytes], new: list[bytes]) -> dict[int, int]:
    blocks = SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks()
    return {block.a + n: block.b + n for block in blocks for n in range(block.size)}


def _upstream_places(original: list[bytes], edited: list[bytes], where: str) -> list[int]:
    """Where each upstream line is in the edited file."""
    pairs = _pairs(original, edited)
    if len(pairs) == len(original):
        return list(pairs.values())
    # Longest matches first can miss a pure insertion among repeated lines; first matches cannot.
    rest = iter(enumerate(edited))
    places = [next((place for place, text in rest if text == line), -1) for line in original]
    if -1 in places:
        line = next(number for number in range(len(original)) if number not in pairs) + 1
        raise HpcaError(f"{where}, line {line}: an upstream line is changed or deleted, and a patch may only add lines")
    return places


def _attribute(upstream: Upstream, path: str, known: list[Line], default: int) -> list[Line]:
    """The working file's lines. Ours keep their patch; a new one joins the patch of the lines beside it."""
    original = split_lines(upstream.original(path))
    ending = b"\r\n" if original and original[0].endswith(b"\r\n") else b"\n"
    bare, edited = (
        [line.rstrip(b"\r\n") for line in lines] for lines in (original, split_lines(upstream.working(path)))
    )
    theirs = dict(zip(_upstream_places(bare, edited, f"{upstream.name}/{path}"), original, strict=True))
    if original and not original[-1].endswith(b"\n") and max(theirs) < len(edited) - 1:
        raise HpcaError(
            f"{upstream.name}/{path}, line {len(original)}: it has no line end, so nothing can be added after it"
        )
    added = [place for place in range(len(edited)) if place not in theirs]
    ours = [(text.rstrip(b"\r\n"), owner) for text, owner in known if owner is not None]
    matched = _pairs([text for text, _ in ours], [edited[place] for place in added])
    owners = {added[new]: ours[old][1] for old, new in matched.items()}
    for places, neighbour in ((added, -1), (added[::-1], 1)):
        for place in places:
            if place not in owners and place + neighbour in owners:
                owners[place] = owners[place + neighbour]
    return [
        (theirs[place], None) if place in theirs else (text + ending, owners.get(place, default))
        for place, text in enumerate(edited)
    ]


def _file_patch(upstream: Upstream, path: str, lines: list[Line], number: int) -> FilePatch:
    insertions: dict[int, list[bytes]] = {}
    before = 0
    for text, owner in lines:
        if owner == number:
            insertions.setdefault(before, []).append(text)
        before += owner is None or owner < number
    hashes = (blob_hash(content_of(lines, patches)) for patches in (number, number + 1))
    return FilePatch(
        path, next(hashes), next(hashes), upstream.git("ls-tree", "HEAD", "--", path)[:6].decode(), insertions
    )


def refresh(upstream: Upstream, new: str | None = None, why: str | None = None) -> str:
    """Added lines that touch none of ours go to a patch called `new`, or else to the last one."""
    series = upstream.series()
    if new is not None:
        if not why or not re.fullmatch(r"[\w-]+", new):
            raise HpcaError("a new patch needs a name of letters, digits and hyphens, and --why")
        number = 1 + max((int(n) for patch in series for n in re.findall(r"/(\d+)-", patch.name)), default=0)
        series.append(Patch(f"{upstream.name}/{number:04}-{new}.patch", f"Description: {' '.join(why.split())}", []))
    if not series:
        raise HpcaError(f"{upstream.name} has no patch yet; name one with --new and --why")
    if untracked := [
        path for path in upstream.names("ls-files", "--others", "--exclude-standard") if path.endswith(".py")
    ]:
        raise HpcaError(
            f"{upstream.name}/{untracked[0]} is a new file; patches are hooks, and new modules go in hpca_mode"
        )
    # Owners come from the patches alone, not from the commit, so that this also works after a pin has moved.
    known: dict[str, list[Line]] = {}
    for number, patch in enumerate(series):
        for change in patch.files:
            lines = known.setdefault(change.path, [])
            for after, added in sorted(change.insertions.items(), reverse=True):
                lines += [(b"", None)] * (after - len(lines))
                lines[after:after] = [(text, number) for text in added]
    modified = upstream.modified()
    tracked = set(upstream.names("ls-tree", "-r", "--name-only", "HEAD"))
    if staged := sorted(set(modified) - tracked):
        raise HpcaError(
            f"{upstream.name}/{staged[0]} is a new file; patches are hooks, and new modules go in hpca_mode"
        )
    files = {path: _attribute(upstream, path, known.get(path, []), len(series) - 1) for path in modified}
    if bare := [
        path for path in known if path in tracked and same_text(upstream.working(path), upstream.original(path))
    ]:
        raise HpcaError(
            f"{upstream.name}/{bare[0]} holds none of the series' lines, which a refresh would lose; run "
            "`hpca patches apply` before editing, or take that file out of its patch"
        )
    rewritten = []
    for number, patch in enumerate(series):
        changes = [_file_patch(upstream, path, lines, number) for path, lines in sorted(files.items())]
        rewritten.append(Patch(patch.name, patch.header, [change for change in changes if change.insertions]))
        if not rewritten[-1].files:
            raise HpcaError(f"{patch.name} would be empty; delete it, and its line in `series`, if that is meant")
    for patch in rewritten:
        write_atomically(upstream.series_folder / Path(patch.name).name, patch.render())
    if new is not None:
        listed = (upstream.series_folder / "series").read_text("utf-8-sig").splitlines()
        write_atomically(upstream.series_folder / "series", "\n".join([*listed, Path(series[-1].name).name, ""]))
    return f"{upstream.name}: wrote {len(rewritten)} patches"
