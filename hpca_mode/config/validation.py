"""One-line messages for pydantic's validation errors."""

from typing import Any, Literal, get_args, get_origin

from pydantic import BaseModel, ValidationError

from hpca_mode.errors import describe_unknown_name


def literal_choices(annotation: Any) -> list[str]:
    """Return the values of every `Literal` within a type annotation."""
    if get_origin(annotation) is Literal:
        return list(get_args(annotation))
    return [choice for inner in get_args(annotation) for choice in literal_choices(inner)]


def invalid_key(error: ValidationError) -> str:
    """Return the dotted key of the first invalid value. It is empty if the model as a whole is invalid."""
    location = error.errors()[0]["loc"]
    return ".".join(part for part in location if isinstance(part, str))


def _locate_field(model: type[BaseModel], key: str) -> tuple[type[BaseModel], str]:
    """Return the nested model that a dotted key points into, and the field's name in that model."""
    *sections, name = key.split(".")
    for section in sections:
        field = model.model_fields.get(section)
        section_model: Any = field.annotation if field else None
        if not hasattr(section_model, "model_fields"):
            return model, section  # The rest of the key is pydantic's name for one member of a union.
        model = section_model
    return model, name


def explain_validation_error(
    error: ValidationError, model: type[BaseModel], label: str | None = None, noun: str = "key"
) -> str:
    """Describe the first problem in a validation error, in one line.

    Args:
        error: The error that `model` raised.
        model: The model that was validated.
        label: The key as the user wrote it, if that differs from the field's name.
        noun: What the message calls a field, such as "key" or "option".
    """
    details = error.errors()[0]
    key = invalid_key(error)
    reason = details["msg"].removeprefix("Value error, ").removeprefix("Input ")
    reason = " ".join(reason.split())
    if not key or reason.startswith("unknown "):
        return reason

    model, name = _locate_field(model, key)
    label = label or key
    if details["type"] == "extra_forbidden":
        message = describe_unknown_name(noun, name, model.model_fields)
        return message if model.model_fields else f"{message}; there are none"
    if details["type"] == "missing":
        return f"{label} must be given"

    value = details["input"] if isinstance(details["input"], str | int | float | None) else "…"
    if details["type"] == "literal_error":
        return describe_unknown_name(label, value, literal_choices(model.model_fields[name].annotation))
    message = f"{label} is {value!r}, and {reason[0].lower()}{reason[1:]}"
    if "," in str(value):
        message += "; write a decimal as 0.5, and a list as [1, 2]"
    return message
