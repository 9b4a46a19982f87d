"""The command `hpca patches refresh`, which rewrites an upstream's patch files from its edited checkout."""

import re
from collections.abc import Iterable
from difflib import SequenceMatcher
from pathlib import Path

from hpca_mode.errors import HpcaError
from hpca_mode.support.files import write_atomically
from hpca_mode.upstream.patching.checkout import PatchedLine, Upstream, insert_lines, is_same_text, join_lines
from hpca_mode.upstream.patching.patch_file import FileDiff, PatchFile, blob_hash, split_lines


def refresh(upstream: Upstream, new: str | None = None, why: str | None = None) -> str:
    """Rewrite the series so that it holds every line that was added to the checkout, and return a message.

    A line that a patch file already adds stays in it, and a new line joins the patch file of the lines that it touches.
    The other new lines go to the last patch file.

    Args:
        upstream: The upstream whose checkout was edited.
        new: The name of a patch file to add at the end of the series.
        why: The description of that patch file.

    Raises:
        HpcaError: If the edits do more than add lines to existing files, or if a patch file would lose all of its
            lines for some file. Nothing is written in that case.
    """
    series = upstream.read_series()
    if new is not None:
        series.append(_empty_patch_file(upstream, series, new, why))
    if not series:
        raise HpcaError(f"{upstream.name} has no patch file yet; name one with --new and --why")
    _check_no_new_files(upstream)

    known_lines = _lines_added_by(series)
    files = {}
    for path in upstream.modified_paths():
        files[path] = _attribute_lines(upstream, path, known_lines.get(path, []), default_index=len(series) - 1)
    _check_series_was_applied(upstream, known_lines)
    series = [_rebuild_patch_file(upstream, patch_file, index, files) for index, patch_file in enumerate(series)]

    for patch_file in series:
        write_atomically(upstream.series_folder / Path(patch_file.name).name, patch_file.render())
    if new is not None:
        listing = upstream.series_folder / "series"
        listed_names = listing.read_text("utf-8-sig").splitlines()
        write_atomically(listing, "\n".join([*listed_names, Path(series[-1].name).name, ""]))
    return f"{upstream.name}: wrote {len(series)} patches"


def _empty_patch_file(upstream: Upstream, series: list[PatchFile], name: str, why: str | None) -> PatchFile:
    """Return a patch file with no diffs, numbered after those of the series."""
    if not why or not re.fullmatch(r"[\w-]+", name):
        raise HpcaError("a new patch file needs a name of letters, digits and hyphens, and --why")
    numbers = [int(digits) for patch_file in series for digits in re.findall(r"/(\d+)-", patch_file.name)]
    number = max(numbers, default=0) + 1
    description = " ".join(why.split())
    return PatchFile(f"{upstream.name}/{number:04}-{name}.patch", header=f"Description: {description}", diffs=[])


def _check_no_new_files(upstream: Upstream) -> None:
    untracked_paths = upstream.list_paths("ls-files", "--others", "--exclude-standard")
    untracked_modules = [path for path in untracked_paths if path.endswith(".py")]
    staged_paths = sorted(set(upstream.modified_paths()) - upstream.tracked_paths())
    new_paths = untracked_modules + staged_paths
    if new_paths:
        raise HpcaError(
            f"{upstream.name}/{new_paths[0]} is a new file; patch files only add hooks, and new modules go in hpca_mode"
        )


def _check_series_was_applied(upstream: Upstream, patched_paths: Iterable[str]) -> None:
    tracked_paths = upstream.tracked_paths()
    for path in patched_paths:
        if path in tracked_paths and is_same_text(upstream.read_working_file(path), upstream.read_committed_file(path)):
            raise HpcaError(
                f"{upstream.name}/{path} holds none of the series' lines, which a refresh would lose; run "
                "`hpca patches apply` before editing, or take that file out of its patch file"
            )


def _lines_added_by(series: list[PatchFile]) -> dict[str, list[PatchedLine]]:
    """Return, for each file, the lines that the series adds to it, in their final order.

    This reads only the patch files, and not the upstream's commit, so that it also works after the pin has moved.
    """
    files: dict[str, list[PatchedLine]] = {}
    for patch_index, patch_file in enumerate(series):
        for diff in patch_file.diffs:
            lines = files.setdefault(diff.path, [])
            # Placeholders stand for the upstream's own lines, up to the last insertion.
            placeholder_count = max(diff.insertions, default=0) - len(lines)
            lines += [PatchedLine(b"")] * placeholder_count
            insert_lines(lines, diff.insertions, patch_index)
    return {path: [line for line in lines if line.patch_index is not None] for path, lines in files.items()}


def _attribute_lines(
    upstream: Upstream, path: str, known_lines: list[PatchedLine], default_index: int
) -> list[PatchedLine]:
    """Return the lines of the file on disk, each with the patch file that it belongs to, if any.

    Lines are compared without their endings, and an added line gets the ending that the upstream's file uses.
    """
    label = f"{upstream.name}/{path}"
    original = split_lines(upstream.read_committed_file(path))
    edited = _strip_endings(split_lines(upstream.read_working_file(path)))
    positions = _locate_original_lines(_strip_endings(original), edited, label)
    if original and not original[-1].endswith(b"\n") and positions[-1] < len(edited) - 1:
        raise HpcaError(f"{label}, line {len(original)}: it has no line end, so nothing can be added after it")

    original_by_position = dict(zip(positions, original, strict=True))
    added_by_position = {position: text for position, text in enumerate(edited) if position not in original_by_position}
    patch_indices = _assign_to_patch_files(added_by_position, known_lines)
    ending = b"\r\n" if original and original[0].endswith(b"\r\n") else b"\n"
    lines = []
    for position, text in enumerate(edited):
        if position in original_by_position:
            lines.append(PatchedLine(original_by_position[position]))
        else:
            lines.append(PatchedLine(text + ending, patch_indices.get(position, default_index)))
    return lines


def _strip_endings(lines: Iterable[bytes]) -> list[bytes]:
    return [line.rstrip(b"\r\n") for line in lines]


def _match_lines(old: list[bytes], new: list[bytes]) -> dict[int, int]:
    """Map the index of each old line that difflib finds among the new lines to its index there."""
    matches = {}
    for block in SequenceMatcher(None, old, new, autojunk=False).get_matching_blocks():
        for offset in range(block.size):
            matches[block.a + offset] = block.b + offset
    return matches


def _locate_original_lines(original: list[bytes], edited: list[bytes], label: str) -> list[int]:
    """Return the position of each original line in the edited file, or raise HpcaError if one is missing."""
    matches = _match_lines(original, edited)
    if len(matches) == len(original):
        return list(matches.values())
    # difflib takes the longest matches first, and so can miss a pure insertion among repeated lines. Taking the first
    # match of each line cannot.
    positions = []
    start = 0
    for line in original:
        try:
            position = edited.index(line, start)
        except ValueError:
            line_number = min(set(range(len(original))) - matches.keys()) + 1
            raise HpcaError(
                f"{label}, line {line_number}: an upstream line is changed or deleted, "
                "and a patch file may only add lines"
            ) from None
        positions.append(position)
        start = position + 1
    return positions


def _assign_to_patch_files(
    added_by_position: dict[int, bytes], known_lines: list[PatchedLine]
) -> dict[int, int | None]:
    """Map the position of each added line that is known, or touches a known one, to the index of its patch file."""
    positions = list(added_by_position)
    known_texts = _strip_endings(line.text for line in known_lines)
    patch_indices = {}
    for known, added in _match_lines(known_texts, list(added_by_position.values())).items():
        patch_indices[positions[added]] = known_lines[known].patch_index
    # A new line joins the line above it, or else the line below it.
    for position in positions:
        if position not in patch_indices and position - 1 in patch_indices:
            patch_indices[position] = patch_indices[position - 1]
    for position in reversed(positions):
        if position not in patch_indices and position + 1 in patch_indices:
            patch_indices[position] = patch_indices[position + 1]
    return patch_indices


def _rebuild_patch_file(
    upstream: Upstream, patch_file: PatchFile, patch_index: int, files: dict[str, list[PatchedLine]]
) -> PatchFile:
    """Return the patch file with its header, and with the lines of `files` that belong to it."""
    diffs = []
    for path in sorted(files):
        diff = _build_file_diff(upstream, path, files[path], patch_index)
        if diff.insertions:
            diffs.append(diff)
    if not diffs:
        raise HpcaError(f"{patch_file.name} would be empty; if you intend that, delete it and its line in `series`")
    return PatchFile(patch_file.name, patch_file.header, diffs)


def _build_file_diff(upstream: Upstream, path: str, lines: list[PatchedLine], patch_index: int) -> FileDiff:
    insertions: dict[int, list[bytes]] = {}
    existing_lines = 0
    for line in lines:
        if line.patch_index is None or line.patch_index < patch_index:
            existing_lines += 1
        elif line.patch_index == patch_index:
            insertions.setdefault(existing_lines, []).append(line.text)
    tree_entry = upstream.run_git("ls-tree", "HEAD", "--", path)
    return FileDiff(
        path=path,
        hash_before=blob_hash(join_lines(lines, applied=patch_index)),
        hash_after=blob_hash(join_lines(lines, applied=patch_index + 1)),
        mode=tree_entry[:6].decode(),
        insertions=insertions,
    )
