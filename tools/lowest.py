"""`python -m tools.lowest`: the lowest declared version of each dependency, as pip's constraints."""

import tomllib
from pathlib import Path

if __name__ == "__main__":
    project = tomllib.loads(Path(__file__).parents[1].joinpath("pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    print(
        *(line.replace(">=", "==") for line in project["dependencies"] + extras["parquet"] + extras["slurm"]), sep="\n"
    )
