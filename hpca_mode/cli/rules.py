"""The command `hpca rules`, which lists the builtin rules."""

from typing import Any

from hpca_mode.config.builtin_names import RULES
from hpca_mode.config.flat_settings import format_value
from hpca_mode.plugins.registry import Registry
from hpca_mode.support.console import print_json


def show(as_json: bool) -> None:
    """Print each builtin rule with its summary, its reference and its options."""
    descriptions = [_describe_rule(name) for name in RULES]
    if as_json:
        print_json({"rules": descriptions})
        return
    for description in descriptions:
        _print_rule(description)
    print("hpca-sparse is a recipe: hpca with sparse activity, on whitened patches (docs/beyond.md).")


def _describe_rule(name: str) -> dict[str, Any]:
    rule_class = Registry().rule_class(name)
    options = {
        option: {"default": field.default, "description": field.description}
        for option, field in rule_class.model_fields.items()
    }
    return {
        "name": name,
        "summary": str(rule_class.__doc__).splitlines()[0],
        "reference": rule_class.reference,
        "views": rule_class.views,
        "supervised": rule_class.supervised,
        "options": options,
    }


def _print_rule(description: dict[str, Any]) -> None:
    heading = description["name"]
    if description["supervised"]:
        heading += " (supervised)"
    if description["views"] > 1:
        heading += f" ({description['views']} views)"
    print(heading)
    for line in (description["summary"], description["reference"]):
        if line:
            print(f"  {line}")
    for name, option in description["options"].items():
        print(f"    {name} = {format_value(option['default'])}: {option['description']}")
    print()
