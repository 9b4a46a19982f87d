"""The unfinished work that earlier releases left in a run folder's `work/`: which of it is resumed, and how."""

from typing import Any


def choose_checkpoint_tag(is_control_of_learner: bool) -> str | None:
    """Return a word to hash into a checkpoint's file name, so that one that must not be resumed is never found.

    In checkpoint format 2, the controls of a user's learner never ran its `learn`. All other checkpoints are valid.
    """
    return "synapses" if is_control_of_learner else None


def choose_lengths_tag(is_learner: bool, has_rule_with_own_response: bool) -> str | None:
    """Return a word to hash into the name of a file of kernel lengths, so that one with other lengths is never found.

    Earlier releases stored the lengths of the weight matrices. Those are the right ones, except for a user's learner
    and for a rule that derives its own kernels from the weights.
    """
    if is_learner:
        return "synapses"
    if has_rule_with_own_response:
        return "kernels"
    return None


def add_missing_history(metadata: dict[str, Any]) -> dict[str, Any]:
    """Return a Hebbian checkpoint's metadata, with a `progress` of None if its release recorded no history."""
    return {"progress": None} | metadata
