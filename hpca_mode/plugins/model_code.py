"""The user's code that a saved model needs: what the model file says about it, and how it is found again.

A model needs the user's learner, or those of the user's rules that change the forward pass. For each of them, the file
holds a dictionary with some of these keys:

    folder, file   where its file was, relative to the working folder, and the fingerprint of that file alone
    sources        for code that was named by its file: the fingerprint of that file and all that it imports
    module, member for code that was given as an object: its module and its qualified name
    python, object for the same: the version of Python, and the object's fingerprint in that version
    name           for the same, if it was imported from a file: `file.py:NAME`

Models of formats 3 and 4 have `digest` in place of `file` and `sources`, and `bytecode` in place of `object`.
"""

import sys
from pathlib import Path
from typing import Any

from hpca_mode.config.settings import Settings
from hpca_mode.errors import HpcaError
from hpca_mode.migrations.file_digests import earlier_file_digests
from hpca_mode.migrations.object_digests import earlier_object_digest
from hpca_mode.plugins.file_fingerprint import fingerprint_file
from hpca_mode.plugins.loading import find_named_file
from hpca_mode.plugins.object_fingerprint import fingerprint_object
from hpca_mode.plugins.registry import OBJECT_PREFIX, Registry

CodeInfo = dict[str, str]


def _needed_names(settings: Settings) -> list[str]:
    return sorted({choice.name for choice in settings.rules_or_learner if choice.is_user_code and choice.responds})


def _describe_file(name: str, folder: Path) -> CodeInfo:
    folder = folder.resolve()
    working_folder = Path.cwd().resolve()
    # A folder elsewhere is not stored, since a model must not reveal the paths of the machine that trained it.
    relative = folder.relative_to(working_folder) if folder.is_relative_to(working_folder) else Path()
    return {"folder": relative.as_posix(), "file": fingerprint_file(find_named_file(name, folder))}


def _describe_object(value: Any) -> CodeInfo:
    info = {
        "module": value.__module__,
        "member": value.__qualname__,
        "python": sys.implementation.cache_tag,
        "object": fingerprint_object(value, include_mutable=False),
    }
    file = Path(getattr(sys.modules.get(value.__module__), "__file__", None) or "")
    # The file of a script is never named, since loading it would run the script.
    if value.__module__ != "__main__" and value.__qualname__.isidentifier() and file.suffix == ".py":
        info["name"] = f"{file.name}:{value.__qualname__}"
        info |= _describe_file(info["name"], file.parent)
    return info


def describe_model_code(settings: Settings, registry: Registry) -> dict[str, CodeInfo]:
    """Return what a model file stores about the user's code that the model needs, by the names in its settings."""
    description = {}
    for name in _needed_names(settings):
        if name in registry.objects:
            description[name] = _describe_object(registry.objects[name])
        else:
            description[name] = _describe_file(name, registry.folder_for(name))
            description[name]["sources"] = registry.fingerprint([name])
    return description


def _is_same_object(value: Any, info: CodeInfo) -> bool:
    if info["python"] != sys.implementation.cache_tag:
        return True  # Bytecode can show an edit only within one version of Python.
    if "bytecode" in info:
        return earlier_object_digest(value, include_mutable=False) == info["bytecode"]
    return fingerprint_object(value, include_mutable=False) == info["object"]


def _is_same_file(name: str, folder: Path, info: CodeInfo) -> bool:
    file = find_named_file(name, folder)
    if "digest" in info:
        return info["digest"] in earlier_file_digests(name, file)
    return fingerprint_file(file) == info["file"]


def _find_in_memory(info: CodeInfo) -> Any:
    """Return the object that the model names, if its module has been imported already, and otherwise None."""
    if "module" not in info:
        return None
    value: Any = sys.modules.get(info["module"])
    for attribute in info["member"].split("."):
        value = getattr(value, attribute, None)
    return value


def _candidate_folders(name: str, info: CodeInfo, code_folder: Path | None) -> list[Path]:
    """Return the folders from which the named code may be loaded.

    A model may come from someone else, and could name any file or module. So only a file in the folder that the user
    has pointed to, or below it, is allowed.
    """
    if code_folder is None:
        return []
    base = code_folder.resolve()
    location = name.rpartition(":")[0]
    if not location.endswith(".py"):
        return [base]
    folders = []
    # The name may lead upwards, as `../rules.py` does, so it is also tried from the working folder.
    for folder in dict.fromkeys([Path.cwd().resolve(), base, base / info["folder"]]):
        file = (folder / location).resolve()
        if file.is_file() and file.is_relative_to(base):
            folders.append(folder)
    return folders


def _has_same_imports(name: str, folder: Path, info: CodeInfo) -> bool:
    """Run the named file, and return whether the code that it imports is unchanged too."""
    if "sources" in info:
        return Registry(folder).fingerprint([name]) == info["sources"]
    if "object" in info:
        return _is_same_object(Registry(folder).find(name), info)
    return True  # An earlier format's digest covers the imports already.


def _find_folder(name: str, info: CodeInfo, code_folder: Path | None, same_code: bool) -> Path | None:
    """Return the folder from which to load `file.py:NAME` or `package.module:NAME`, if a suitable one exists."""
    candidates = _candidate_folders(name, info, code_folder)
    for folder in candidates:
        # The file is compared before it is run, so that a model cannot have an unrelated file run.
        if _is_same_file(name, folder, info) and _has_same_imports(name, folder, info):
            return folder
    if same_code and candidates:
        return candidates[-1]  # This is where the file was when the model was trained, if it is still there.
    return None


def _explain_missing_code(model: Path, name: str, info: CodeInfo) -> str:
    if "folder" in info:
        remedy = (
            "if you trust that code, name the folder that holds it and its helper modules, unedited, with --rules "
            "(in Python, rules=)"
        )
    else:
        remedy = f"define it again in {info['module']}, unedited, and then call load_model"
    shown_name = info.get("name", name).removeprefix(OBJECT_PREFIX)
    return (
        f"{model} computes its responses with {shown_name}, as it was when it was trained; {remedy}. "
        "If it was edited in a way that does not affect the model, add --same-code (in Python, same_code=True)"
    )


def find_model_code(
    model: Path, settings: Settings, stored: dict[str, CodeInfo], folder: Path | None, same_code: bool = False
) -> Registry:
    """Return a registry that finds the user's code that a saved model needs.

    Args:
        model: The model's file, for messages.
        settings: The model's settings.
        stored: What `describe_model_code` returned when the model was saved.
        folder: The folder in which the user says that the code is. Without one, no file is run.
        same_code: Whether to accept code that has been edited since the model was saved.

    Raises:
        HpcaError: If the code is not found, or has been edited and `same_code` is False.
    """
    registry = Registry((folder or Path()).resolve())
    for name in _needed_names(settings):
        info = stored[name]
        in_memory = _find_in_memory(info)
        if in_memory is not None and (same_code or _is_same_object(in_memory, info)):
            registry.objects[name] = in_memory
            continue

        name_in_file = info.get("name", name)
        code_folder = _find_folder(name_in_file, info, folder, same_code) if "folder" in info else None
        if code_folder is None:
            raise HpcaError(_explain_missing_code(model, name, info))
        registry.folder_overrides[name_in_file] = code_folder
        if name_in_file != name:
            registry.objects[name] = registry.find(name_in_file)
    return registry
