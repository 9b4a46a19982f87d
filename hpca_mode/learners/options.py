"""A learner's options, which are its annotated class attributes that have a default."""

import inspect
from typing import Any, ClassVar, get_origin

from pydantic import BaseModel, ConfigDict, PydanticUserError, ValidationError, create_model

from hpca_mode.config.validation import explain_validation_error
from hpca_mode.errors import HpcaError

_STRICT = ConfigDict(extra="forbid", allow_inf_nan=False)


def validate_options(learner_class: type, options: dict[str, Any]) -> BaseModel:
    """Return all of the learner's options, with defaults for the missing ones, or raise HpcaError for a bad one."""
    try:
        schema = create_model("Options", __config__=_STRICT, **_option_fields(learner_class))
    except (PydanticUserError, NameError) as error:
        raise HpcaError(
            f"the options of the learner {learner_class.__name__} must have plain types, such as int or list[float]; "
            "mark other annotated attributes as ClassVar"
        ) from error
    try:
        return schema.model_validate(options)
    except ValidationError as error:
        reason = explain_validation_error(error, schema, noun="option")
        raise HpcaError(f"the learner {learner_class.__name__}: {reason}") from error


def _option_fields(learner_class: type) -> dict[str, Any]:
    """Return each option's annotation and default. A name that `Learner` itself has, such as `views`, is no option."""
    ancestors = learner_class.__mro__
    # This finds `Learner`, which cannot be imported here because its module imports this one.
    root = next(ancestor for ancestor in reversed(ancestors) if "learn" in vars(ancestor))
    fields = {}
    for subclass in reversed(ancestors[: ancestors.index(root)]):
        for name, annotation in inspect.get_annotations(subclass, eval_str=True).items():
            has_default = name in vars(subclass)
            is_reserved = name.startswith("_") or hasattr(root, name) or get_origin(annotation) is ClassVar
            if has_default and not is_reserved:
                fields[name] = (annotation, getattr(learner_class, name))
    return fields
