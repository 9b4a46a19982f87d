"""Which split a folder, a file or a key stands for, by its name."""

import re
from collections.abc import Collection
from functools import lru_cache

from hpca_mode.data.load_options import LoadOptions
from hpca_mode.errors import HpcaError, unknown

_WORDS = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("test", "testing"), "test"),
    **dict.fromkeys(("val", "valid", "validation"), "validation"),
    **dict.fromkeys(("unlabelled", "unlabeled"), "unlabelled"),
}
_LOOSE_WORDS = _WORDS | dict.fromkeys(("eval", "evaluation", "dev", "validate"), "validation")


def exact_role(name: str) -> str | None:
    return _WORDS.get(name.lower())


@lru_cache(maxsize=4096)
def role_in(name: str) -> str | None:
    """Of `seg_train`, `TestSet`, `val2017` and the like. A name with two roles in it has none."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    found = {_LOOSE_WORDS.get(re.sub(r"(set|data|images|list|ing_?set)$", "", word)) for word in words} - {None}
    return found.pop() if len(found) == 1 else None


def check_names(reading: LoadOptions, names: Collection[str], where: object) -> None:
    if strays := [name for name, _ in reading.splits if name not in names]:
        raise HpcaError(f"{where}: --split: {unknown('name', strays[0], names)}")


def settle_roles(names: Collection[str], given: dict[str, str], where: object) -> dict[str, str]:
    """Name → role, for those that have one. `--split` comes first, then plain names, then names that hold one."""
    if "class" in (roles := {name: given[name] for name in given if name in names}).values():
        raise HpcaError(f"{where}: --split NAME=class is for a folder of class folders")
    for guess in (exact_role, role_in):
        taken = set(roles.values())
        found = {name: role for name in names if name not in roles and (role := guess(name)) and role not in taken}
        for name, role in found.items():
            rival = next((other for other in found if other != name and found[other] == role), None)
            if rival and guess is role_in:
                raise HpcaError(
                    f"{where}: both {name!r} and {rival!r} may be the {role} split; "
                    f"say which with --split {name}={role}, and give the other a role too, or `skip`"
                )
        roles |= found
    return roles
