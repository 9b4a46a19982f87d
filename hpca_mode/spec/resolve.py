"""A benchmark's preset, amended by one set of changes after another → `Settings`."""

from functools import cache
from pathlib import Path
from typing import Any

from hpca_mode.compat.editions import EDITION, as_of
from hpca_mode.errors import HpcaError, unknown
from hpca_mode.spec import reader
from hpca_mode.spec.assemble import Assembled, Given, assemble
from hpca_mode.spec.changes import Changes
from hpca_mode.spec.rulebook import Rulebook

_HERE = Path(__file__).parent
BENCHMARKS = tuple(sorted(path.stem for path in (_HERE / "presets").glob("*.yaml")))
_ANYWHERE = Rulebook()


@cache
def _bundled(name: str) -> dict[str, Any]:
    return dict(reader.read(_HERE / f"{name}.yaml"))


def recipes() -> dict[str, Any]:
    return _bundled("recipes")


def resolve(
    amendments: list[Changes],
    data_protocol: str = "cifar10",
    quick: bool = False,
    edition: int = EDITION,
    rules: Rulebook | None = _ANYWHERE,
) -> Assembled:
    """Later changes win. With `rules=None`, no rule is loaded, and options stay as they were written."""
    named = [one for one in amendments if "benchmark" in one.values]
    benchmark = str(named[-1].values["benchmark"]) if named else "softhebb"
    if benchmark not in BENCHMARKS:
        raise HpcaError(f"{named[-1].origin}: {unknown('benchmark', benchmark, BENCHMARKS)}")
    given: dict[str, Given] = {}

    def add(values: dict[str, Any], origin: str, rank: float, bundled: bool) -> None:
        if "rule" in values and "rule" in given and given["rule"].value != values["rule"]:
            for key in [key for key, one in given.items() if key.startswith("rule.") and one.rank < rank]:
                del given[key]
        for key, value in values.items():
            if key not in given or given[key].rank <= rank:
                given[key] = Given(key, value, origin, rank, bundled)

    preset = _bundled(f"presets/{benchmark}")
    for rank, section in ((0.1, "cifar10"), (0.2, data_protocol), *[(0.3, "quick")] * quick):
        add(preset[section], f"the {benchmark} benchmark", rank, True)
    for rank, (values, origin, bundled) in enumerate(amendments, 1):
        if (name := str(values.get("rule"))) in recipes():
            recipe = dict(as_of(edition, "recipes", name, recipes()[name]))
            add(recipe.pop("defaults", {}), origin, 0.4, True)
            add(recipe, origin, rank, True)
            values = values | {"rule": recipe["rule"]}
        add(values, origin, rank, bundled)
    return assemble(given, rules)
