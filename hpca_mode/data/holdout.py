"""Test and validation splits that are held out of the training images, with notes that tell the user about them."""

from typing import NamedTuple

import numpy as np

from hpca_mode.data.split import UNLABELLED, Split, count_copies, group_images
from hpca_mode.errors import HpcaError

#: The share of the images that is held out of a data set that has no test split.
TEST_SHARE = 0.2


class Holdout(NamedTuple):
    """The images to train on, the images to score, and notes for the user on how they were chosen."""

    train: Split
    scored: Split
    notes: list[str]


def hold_out_test_split(images: Split) -> Holdout:
    """Hold out a test split, for a data set that has none."""
    train, test, notes = _hold_out(images, TEST_SHARE, images.clusters, "test")
    note = f"there is no test split, so a seeded, stratified {TEST_SHARE:.0%} of the images is held out as one"
    return Holdout(train, test, [note, *notes])


def choose_validation_split(train: Split, test: Split, validation: Split | None, share: float, name: str) -> Holdout:
    """Choose the images to train on and to score when tuning.

    The two parts share no group, and neither holds a copy of a test image. The user's `validation` split is scored if
    enough of it meets these conditions. Otherwise `share` of the training images is held out.

    Raises:
        HpcaError: If nearly all training images are copies of test images. `name` is the data set's, for the message.
    """
    # A missing validation split is treated as an empty list of splits, so that one call groups all the images.
    user_splits = [validation] if validation else []
    test_groups, train_groups, *validation_groups = group_images([test, train, *user_splits], by_subject=False)
    test_and_train_groups = np.concatenate([test_groups, train_groups])

    clean_rows = np.flatnonzero(~np.isin(train_groups, test_groups))
    notes = _describe_test_copies(train, clean_rows, name)
    train = train[clean_rows]

    if train.subjects is None:
        train_clusters = train_groups[clean_rows]
        validation_clusters = validation_groups
    else:
        train_clusters, *validation_clusters = group_images([train, *user_splits], by_subject=True)

    if validation:
        is_copy = np.isin(validation_groups[0], test_and_train_groups)
        shares_cluster = np.isin(validation_clusters[0], train_clusters)
        unseen = validation[np.flatnonzero(~is_copy & ~shares_cluster)]
        if len(unseen) == len(validation):
            return Holdout(train, validation, notes)

        problem = (
            f"{len(validation) - len(unseen):,} of the {len(validation):,} validation images are copies of training "
            "or test images"
        )
        if train.subjects is not None:
            problem += ", or are in a group with training images"
        min_images = min(len(validation) / 2, share * len(train.labelled()))
        has_every_class = np.isin(validation.labels, unseen.labels).all()
        if len(unseen) >= min_images and has_every_class:
            return Holdout(train, unseen, [*notes, f"{problem}, and are not scored"])
        notes.append(f"{problem}, so {share:.0%} of the training images are held out for validation instead")

    train, scored, holdout_notes = _hold_out(train, share, train_clusters, "validation")
    return Holdout(train, scored, notes + holdout_notes)


def _describe_test_copies(train: Split, clean_rows: np.ndarray, name: str) -> list[str]:
    """Return a note on the training images that are not in `clean_rows`. Raise HpcaError if too few remain."""
    num_copies = len(train) - len(clean_rows)
    if not num_copies:
        return []
    problem = f"{num_copies:,} of the {len(train):,} training images are copies of test images"
    remaining_classes = np.setdiff1d(train.labels[clean_rows], UNLABELLED)
    if len(remaining_classes) < 2:
        raise HpcaError(
            f"{name}: {problem}, which leaves too few to tune or validate with; give a test split of other images, "
            "or no test split"
        )
    return [f"{problem}, and are left out whenever validation data is scored"]


def _hold_out(images: Split, share: float, groups: np.ndarray, role: str) -> Holdout:
    """Hold out a split for this role, and describe how copies and subjects affected it."""
    train, scored = images.hold_out(share, groups)
    num_copies = count_copies(groups)
    if not num_copies:
        return Holdout(train, scored, [])

    if images.subjects is None:
        relation = "copies of"
        notes = [
            f"{num_copies:,} of {len(images):,} images are copies of others, and the held-out {role} split keeps each "
            "image on one side with its copies"
        ]
    else:
        relation = "in groups with"
        notes = [f"the held-out {role} split has {len(scored):,} images, in whole groups"]
    num_dropped = len(images) - len(train) - len(scored)
    if num_dropped:
        notes.append(f"{num_dropped:,} unlabelled images are {relation} held-out {role} images, and are left out")
    num_unscored = len(np.setdiff1d(train.labelled().labels, scored.labels))
    if num_unscored:
        notes.append(f"{num_unscored:,} of the classes had too few distinct images to give any to the {role} split")
    return Holdout(train, scored, notes)
