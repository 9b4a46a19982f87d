"""What the typed settings share."""

from typing import Annotated, Any, Literal, TypeVar, get_args, get_origin

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field, ValidationError

from hpca_mode.errors import unknown

T = TypeVar("T")
OneOrMore = Annotated[
    tuple[T, ...],
    Field(min_length=1),
    BeforeValidator(lambda value: value if isinstance(value, list | tuple) else [value]),
]
Share = Annotated[float, Field(gt=0, le=1)]
Dropout = Annotated[float, Field(ge=0, lt=1)]
#: Channels, height and width.
Shape = tuple[int, int, int]


class SettingsModel(BaseModel):
    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def setting(default: Any, description: str) -> Any:
    return Field(default, description=description)


def flatten(nested: dict[str, Any]) -> dict[str, Any]:
    """{"readout": {"epochs": 5}} → {"readout.epochs": 5}."""
    flat = {}
    for key, value in nested.items():
        if isinstance(value, dict):
            flat.update({f"{key}.{inner}": item for inner, item in value.items()})
        else:
            flat[key] = value
    return flat


def choices(annotation: Any) -> list[str]:
    """The words that a type allows."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in choices(inner)]


def faulty_key(error: ValidationError) -> str:
    return ".".join(part for part in error.errors()[0]["loc"] if isinstance(part, str))


def explain(error: ValidationError, model: type[BaseModel], label: str | None = None, kind: str = "key") -> str:
    """The first fault, in one line. `label` is the key as the user wrote it."""
    fault, key = error.errors()[0], faulty_key(error)
    reason = " ".join(fault["msg"].removeprefix("Value error, ").removeprefix("Input ").split())
    if not key or reason.startswith("unknown "):
        return reason
    *sections, name = key.split(".")
    for section in sections:
        if section not in model.model_fields or not hasattr(model.model_fields[section].annotation, "model_fields"):
            name = section  # What follows is pydantic's name for one arm of a union.
            break
        model = model.model_fields[section].annotation  # type: ignore[assignment]
    if fault["type"] == "extra_forbidden":
        return unknown(kind, name, model.model_fields) + ("" if model.model_fields else "; there are none")
    if fault["type"] == "missing":
        return f"{label or key} must be given"
    value = fault["input"] if isinstance(fault["input"], str | int | float | None) else "…"
    if fault["type"] == "literal_error":
        return unknown(label or key, value, choices(model.model_fields[name].annotation))
    hint = "; write a decimal as 0.5, and a list as [1, 2]" if "," in str(value) else ""
    return f"{label or key} is {value!r}, and {reason[0].lower()}{reason[1:]}{hint}"
