"""Cleaning a manifest's labels: missing values, and different spellings of one class."""

import re
import unicodedata

from hpca_mode.data.manifest import Manifest
from hpca_mode.data.text import find_missing_labels, format_list
from hpca_mode.errors import HpcaError

#: The zero-width space, the byte-order mark and the soft hyphen.
_INVISIBLE = "[\u200b\ufeff\xad]"


def clear_missing_labels(manifest: Manifest) -> None:
    """Replace labels such as `NA` and `-1` with the empty label, and add notes that say so."""
    rows = manifest.rows
    labels = set(rows.label.unique())
    markers = find_missing_labels(labels) - manifest.literal_labels

    # -1 is a class if it is one of only two classes, or if there are other negative labels.
    has_other_negatives = any(re.fullmatch(r"-\d+", label) for label in labels - {"-1"})
    may_mean_missing = len(labels - markers) > 2 and not has_other_negatives
    if may_mean_missing and "-1" in labels - manifest.literal_labels:
        markers.add("-1")

    is_missing = rows.label.isin(markers)
    num_unlabelled = (is_missing & rows.split.isin(("", "train"))).sum()
    rows["label"] = rows.label.mask(is_missing, "")
    if num_unlabelled:
        manifest.notes.append(
            f"{num_unlabelled:,} training images have no label, and are used only in the Hebbian stage"
        )
    written_markers = sorted(markers - {""})
    if written_markers:
        manifest.notes.append(
            f"a label of {format_list(written_markers)} is read as missing; use --labels as-written to make it a class"
        )


def merge_label_spellings(manifest: Manifest, merge_similar: bool) -> None:
    """Give one spelling to labels that differ only in their spaces.

    Labels that differ in case, separators or word order may be different classes. They are merged if `merge_similar`
    is true, and otherwise they raise HpcaError.
    """
    labels_by_key: dict[str, list[str]] = {}
    for label in sorted(manifest.rows.label.unique()):
        labels_by_key.setdefault(_make_similarity_key(label), []).append(label)

    replacements: dict[str, str] = {}
    for similar_labels in labels_by_key.values():
        if len(similar_labels) == 1:
            continue
        spelling, *other_spellings = sorted(set(map(_normalize_spaces, similar_labels)))
        if other_spellings and not merge_similar:
            raise HpcaError(
                f"{manifest.root}: the labels {spelling!r} and {other_spellings[0]!r} may be one class or two; "
                "choose with --labels merged or --labels as-written"
            )
        replacements |= dict.fromkeys(similar_labels, spelling)
        manifest.notes.append(f"the labels {format_list(map(repr, similar_labels))} are read as one class")
    manifest.rows["label"] = manifest.rows.label.replace(replacements)
    manifest.classes = tuple(dict.fromkeys(replacements.get(name, name) for name in manifest.classes))


def _normalize_spaces(label: str) -> str:
    return " ".join(re.sub(_INVISIBLE, "", label).split())


def _make_similarity_key(label: str) -> str:
    """Return a key that ignores spaces, case, separators and word order."""
    label = _normalize_spaces(label)
    has_word = re.search(r"[^\W\d_]{2}", label)
    if not has_word:
        return label  # Labels such as `A` and `a`, or `1_2` and `2_1`, are different classes.
    words = re.split(r"[\s_,;|]+|\b-\b", unicodedata.normalize("NFKC", label).casefold())
    return " ".join(sorted(words))
