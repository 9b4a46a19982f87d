"""The user's code that a saved model needs: what its file says of that code, and how it is found again."""

import sys
from functools import reduce
from pathlib import Path
from typing import Any

from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError
from hpca_mode.plugins import live_code, own_rules
from hpca_mode.plugins.registry import Registry

Facts = dict[str, str]


def _names(settings: Settings) -> set[str]:
    """The user's learner, or those of the user's rules that have a say in the responses."""
    return {choice.name for choice in settings.choices if choice.own and choice.responds}


def _of_file(name: str, home: Path) -> Facts:
    """Its digest, and its folder from the working one."""
    home, here = home.resolve(), Path.cwd().resolve()
    folder = home.relative_to(here).as_posix() if home.is_relative_to(here) else "."
    return {"digest": own_rules.digest(name, home), "folder": folder}


def _of_object(found: Any) -> Facts:
    """A script's own file is never named, since loading it would run the script."""
    facts = {"module": found.__module__, "member": found.__qualname__, "python": sys.implementation.cache_tag}
    facts["bytecode"] = live_code.digest(found, changeable=False)
    file = Path(getattr(sys.modules.get(found.__module__), "__file__", None) or "")
    if found.__module__ != "__main__" and found.__qualname__.isidentifier() and file.suffix == ".py":
        facts["name"] = f"{file.name}:{found.__qualname__}"
        facts |= _of_file(facts["name"], file.parent)
    return facts


def described(settings: Settings, library: Registry) -> dict[str, Facts]:
    return {
        name: _of_object(library.given[name]) if name in library.given else _of_file(name, library.home(name))
        for name in _names(settings)
    }


def _imported(facts: Facts) -> Any:
    """Unless it has been edited, which bytecode can tell only within one version of Python."""
    module = sys.modules.get(facts.get("module", ""))
    found = reduce(lambda owner, name: getattr(owner, name, None), facts.get("member", "").split("."), module)
    if found is None or facts["python"] != sys.implementation.cache_tag:
        return found
    return found if live_code.digest(found, changeable=False) == facts["bytecode"] else None


def _home(name: str, facts: Facts, folder: Path | None) -> Path | None:
    """A model may name any file or module. So it gets only a file below the folder, or what the user points to."""
    base, file = (folder or Path()).resolve(), name.rpartition(":")[0]
    for home in (base, base / facts["folder"]):
        inside = (home / file).resolve().is_relative_to(base) and (home / file).is_file()
        allowed = inside if file.endswith(".py") else folder is not None
        # Format 3's digest covers the rule's file alone.
        digests = (method(name, home) for method in (own_rules.file_digest, own_rules.digest))
        if (allowed or (folder and (home / file).is_file())) and facts["digest"] in digests:
            return home
    return None


def found_again(model: Path, settings: Settings, stored: dict[str, Facts], folder: Path | None) -> Registry:
    library = Registry((folder or Path()).resolve())
    for name in _names(settings):
        facts = stored[name]
        in_file = facts.get("name", name)
        if found := _imported(facts):
            library.given[name] = found
        elif "digest" in facts and (home := _home(in_file, facts, folder)):
            library.folder_overrides[name] = home
            if in_file != name:
                library.given[name] = own_rules.load(in_file, home)
        else:
            remedy = "name the folder that holds it and its helper modules, unedited, with --rules (in Python, rules=)"
            if "digest" not in facts:
                remedy = f"define it again in {facts['module']}, unedited, and then call load_model"
            shown = in_file.removeprefix("python:")
            raise HpcaError(f"{model} computes its responses with {shown}, as it was when it was trained; {remedy}")
    return library
