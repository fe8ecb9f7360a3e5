"""Imports run one way, and heavy libraries load only where they are used."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gammahw

PACKAGE = Path(gammahw.__file__).parent
LAYERS = [
    {"arrays", "errors", "progress", "recurrence", "unfinished"},
    {"arguments", "background", "capacity", "correlation", "files", "resolvent", "tools", "traces"},
    {"folders", "forks", "graph"},
    {"design"},
    {"results", "signals", "reference"},
    {"memories"},
    {"engines"},
    {"codegen"},
    {"networks"},
    {"datapaths"},
    {"simulation", "studies"},
    {"analog"},
    {"hwverify"},
    {"experiments"},
    {"commands"},
    {"report", "testing"},
    {"cli"},
    {"__main__"},
]


def imported(source):
    """Every module that a source text imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def upward_imports(source, part, package, layers):
    """What a source text of `part` imports from another part of `package` that is not below it."""
    heights = {name: height for height, layer in enumerate(layers) for name in layer}
    assert part in heights, f"{package}.{part} has no layer"
    for name in imported(source):
        other = name.removeprefix(f"{package}.").split(".")[0]
        inside = name.startswith(f"{package}.") and other in heights
        if inside and other != part and heights[other] >= heights[part]:
            yield name


def layer_faults(package, layers):
    """The imports, by file, that go against the order of the parts of a dotted `package`.

    `layers` has a set of parts for each layer, lowest first. A part is a module or a subpackage,
    and may import only from layers below its own.
    """
    folder, found = PACKAGE.parent.joinpath(*package.split(".")), {}
    for path in set(folder.rglob("*.py")) - {folder / "__init__.py"}:
        name = path.relative_to(folder)
        part = name.parts[0].removesuffix(".py")
        if wrong := list(upward_imports(path.read_text("utf-8"), part, package, layers)):
            found[str(name)] = wrong
    return found


def test_imports_run_one_way():
    assert layer_faults("gammahw", LAYERS) == {}


@pytest.mark.parametrize("line", ["from gammahw import cli", "import gammahw.hwverify.x"])
def test_a_wrong_import_is_found(line):
    assert list(upward_imports(f"def late():\n    {line}", "networks", "gammahw", LAYERS))


def test_only_analog_imports_pyspice():
    users = {
        path.relative_to(PACKAGE).parts[0]
        for path in PACKAGE.rglob("*.py")
        if any(name.startswith("PySpice") for name in imported(path.read_text("utf-8")))
    }
    assert users == {"analog"}


def test_every_public_name_exists_and_no_module_hides_one():
    assert all(getattr(gammahw, name) for name in gammahw.__all__)
    assert not set(gammahw.__all__) & {path.stem for path in PACKAGE.iterdir()}


def test_the_command_line_starts_without_numpy():
    script = "import sys, gammahw.cli.app; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
