"""Print each requirement in pyproject.toml pinned to its lower bound, one a line, for pip."""

import re
import tomllib
from pathlib import Path

REQUIREMENT = re.compile(r"([\w.\[\],-]+)\s*>=\s*([\w.]+)[^;]*(;.*)?")


def lower_bounds(settings: dict) -> list[str]:
    """The pins of what builds the project, what it needs, and all of its extras."""
    project = settings["project"]
    groups = [settings["build-system"]["requires"], project["dependencies"]]
    groups += project["optional-dependencies"].values()
    pins = []
    for requirement in (each for group in groups for each in group):
        if requirement.startswith(f"{project['name']}["):
            continue
        found = REQUIREMENT.fullmatch(requirement)
        if found is None:
            raise ValueError(f"{requirement} has no lower bound")
        name, version, marker = found.groups("")
        pins.append(f"{name}=={version}{marker}")
    return pins


if __name__ == "__main__":
    path = Path(__file__).parent.parent / "pyproject.toml"
    print(*lower_bounds(tomllib.loads(path.read_text("utf-8"))), sep="\n")
