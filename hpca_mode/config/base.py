"""The base class and the field types that all typed settings share."""

from typing import Annotated, Any, TypeVar

from pydantic import BaseModel, BeforeValidator, ConfigDict, Field

T = TypeVar("T")


def _wrap_single_value(value: Any) -> Any:
    return value if isinstance(value, list | tuple) else [value]


#: A non-empty tuple, for which the user may also write a single value.
OneOrMore = Annotated[tuple[T, ...], Field(min_length=1), BeforeValidator(_wrap_single_value)]
#: A fraction above 0 and up to 1.
Share = Annotated[float, Field(gt=0, le=1)]
#: A probability below 1.
Dropout = Annotated[float, Field(ge=0, lt=1)]
#: Channels, height and width.
Shape = tuple[int, int, int]


class SettingsModel(BaseModel):
    """An immutable group of settings that rejects unknown keys, infinities and NaN."""

    model_config = ConfigDict(extra="forbid", frozen=True, allow_inf_nan=False)


def setting(default: Any, description: str) -> Any:
    """Declare a field with its default and the sentence that the settings reference shows for it."""
    return Field(default, description=description)


def flatten_sections(nested: dict[str, Any]) -> dict[str, Any]:
    """Flatten one level of nesting, so that `{"readout": {"epochs": 5}}` becomes `{"readout.epochs": 5}`."""
    flat = {}
    for key, value in nested.items():
        if isinstance(value, dict):
            for inner_key, inner_value in value.items():
                flat[f"{key}.{inner_key}"] = inner_value
        else:
            flat[key] = value
    return flat
