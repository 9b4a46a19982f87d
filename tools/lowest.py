"""`python -m tools.lowest` prints the lowest declared version of each dependency, as a constraints file for pip."""

import tomllib

from tools.checkout import PROJECT

if __name__ == "__main__":
    project = tomllib.loads((PROJECT / "pyproject.toml").read_text("utf-8"))["project"]
    extras = project["optional-dependencies"]
    optional = [requirement for extra in extras.keys() - {"dev", "docs"} for requirement in extras[extra]]
    for requirement in project["dependencies"] + sorted(optional):
        print(requirement.replace(">=", "=="))
