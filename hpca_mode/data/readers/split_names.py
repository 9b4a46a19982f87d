"""Recognising the role (train, test, validation or unlabelled) that a folder, file or key is named after."""

import re
from collections.abc import Collection
from functools import lru_cache
from pathlib import Path

from hpca_mode.data.load_options import LoadOptions
from hpca_mode.data.text import says_unlabelled
from hpca_mode.errors import HpcaError, describe_unknown_name

_ROLE_BY_WORD = {
    "train": "train",
    "training": "train",
    "test": "test",
    "testing": "test",
    "val": "validation",
    "valid": "validation",
    "validation": "validation",
}
_ROLE_BY_LOOSE_WORD = (
    _ROLE_BY_WORD
    | dict.fromkeys(("eval", "evaluation", "dev", "validate"), "validation")
    | dict.fromkeys(("unlabelled", "unlabeled"), "unlabelled")
)
#: What a message offers for a name whose role is not known.
ROLE_CHOICES = "where ROLE is train, test, validation, unlabelled or skip"


def match_role(name: str) -> str | None:
    """Return the role if the whole name is a usual word for one, such as `Train` or `val`."""
    return "unlabelled" if says_unlabelled(name) else _ROLE_BY_WORD.get(name.lower())


@lru_cache(maxsize=4096)
def guess_role(name: str) -> str | None:
    """Return the role that a name such as `seg_train`, `TestSet` or `val2017` contains, if it contains exactly one."""
    if says_unlabelled(name):
        return "unlabelled"
    spaced = re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name)
    roles = set()
    for word in re.findall(r"[a-z]+", spaced.lower()):
        stem = re.sub(r"(set|data|images|list|ing_?set)$", "", word)
        if stem in _ROLE_BY_LOOSE_WORD:
            roles.add(_ROLE_BY_LOOSE_WORD[stem])
    return roles.pop() if len(roles) == 1 else None


def mentions_splits(name: str) -> bool:
    """Return whether the name of a file or a key suggests that it holds a split, or says which images are in one."""
    words = re.findall(r"[a-z]+", name.lower())
    is_about_splits = any(re.fullmatch(r"(split|partition|fold|holdout|trainval)s?", word) for word in words)
    return is_about_splits or bool(guess_role(name)) or any(map(match_role, words))


def check_split_flags(options: LoadOptions, names: Collection[str], location: Path) -> None:
    """Raise HpcaError if a `--split NAME=ROLE` flag has a name that is not among the source's `names`."""
    for name, _ in options.splits:
        if name not in names:
            raise HpcaError(f"{location}: --split: {describe_unknown_name('name', name, names)}")


def assign_roles(names: Collection[str], user_roles: dict[str, str], location: Path) -> dict[str, str]:
    """Return the role of each name that has one.

    The user's `--split` flags come first, then names that match a role exactly, then names that contain one. Each step
    assigns only the roles that the earlier steps have left free.

    Raises:
        HpcaError: If two names contain the same role, or the user gave one of the names the role "class".
    """
    roles = {name: role for name, role in user_roles.items() if name in names}
    if "class" in roles.values():
        raise HpcaError(f"{location}: --split NAME=class applies only to a folder of class folders")
    for find_role in (match_role, guess_role):
        taken_roles = set(roles.values())
        new_roles = {}
        for name in names:
            role = find_role(name)
            if name not in roles and role and role not in taken_roles:
                new_roles[name] = role
        if find_role is guess_role:
            _check_guesses_are_distinct(new_roles, location)
        roles |= new_roles
    return roles


def _check_guesses_are_distinct(roles: dict[str, str], location: Path) -> None:
    for name, role in roles.items():
        rivals = [other for other in roles if other != name and roles[other] == role]
        if rivals:
            raise HpcaError(
                f"{location}: either {name!r} or {rivals[0]!r} could be the {role} split; "
                f"choose with --split {name}={role}, and give the other a role too, or `skip`"
            )
