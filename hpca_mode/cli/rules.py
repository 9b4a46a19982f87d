"""`hpca rules`"""

from dataclasses import asdict
from typing import Any

from hpca_mode.checks import check_learner, check_rule, is_learner
from hpca_mode.config.display import as_text
from hpca_mode.evaluation.locality.finding import locality
from hpca_mode.plugins.registry import Registry
from hpca_mode.rules import BUILTIN
from hpca_mode.support.console import print_json

_IN_WORDS = {
    "labels": "the labels",
    "other_responses": "other units' responses",
    "other_weights": "other weights",
    "other_inputs": "the unit's other inputs",
    "other_images": "the other images of the batch, beyond a sum over them",
    "layers_above": "the layers above",
}


def describe(name: str) -> dict[str, Any]:
    rule = Registry().rule_class(name)
    return {
        "name": name,
        "summary": str(rule.__doc__).splitlines()[0],
        "reference": rule.reference,
        "views": rule.views,
        "supervised": rule.supervised,
        "options": {
            key: {"default": one.default, "description": one.description} for key, one in rule.model_fields.items()
        },
    }


def show(as_json: bool) -> None:
    rules = list(map(describe, BUILTIN))
    if as_json:
        return print_json({"rules": rules})
    for rule in rules:
        heading = rule["name"]
        if rule["supervised"]:
            heading += " (supervised)"
        if rule["views"] > 1:
            heading += f" ({rule['views']} views)"
        print("\n  ".join(filter(None, [heading, rule["summary"], rule["reference"]])))
        for key, option in rule["options"].items():
            print(f"    {key} = {as_text(option['default'])}: {option['description']}")
        print()
    print("hpca-sparse is a recipe: hpca with sparse activity, on whitened patches (docs/beyond.md).")


def check(name: str, as_learner: bool, as_json: bool) -> None:
    library = Registry()
    as_learner = as_learner or is_learner(name, library)
    if as_learner:
        check_learner({"name": name}, library)
    else:
        check_rule(name)
    found = locality(name, {}, library, as_learner)
    reads = asdict(found.reads)
    if as_json:
        kind = "learner" if as_learner else "rule"
        return print_json({"name": name, "kind": kind, "reads": reads, "shares_weights": found.shares_weights})
    where = "of a learner" if as_learner else "in conv, local, dense and population layers"
    print(f"{name} keeps the contract {where}.")
    for verb, answer in (("depends", True), ("does not depend", False)):
        if listed := [words for key, words in _IN_WORDS.items() if reads[key] is answer]:
            print(f"The change of one weight {verb} on: {'; '.join(listed)}.")
    if found.shares_weights:
        print("It shares weights between positions.")
