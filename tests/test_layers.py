"""Imports run one way, and heavy libraries load only where they are used."""

import ast
import subprocess
import sys
from pathlib import Path

import pytest

import gammahw

PACKAGE = Path(gammahw.__file__).parent
LAYERS = [
    {"arrays", "errors", "progress", "unfinished"},
    {"arguments", "capacity", "files", "tools", "traces"},
    {"graph"},
    {"design"},
    {"results", "signals", "reference"},
    {"memories"},
    {"engines"},
    {"codegen"},
    {"networks"},
    {"datapaths"},
    {"studies"},
    {"analog"},
    {"hwverify"},
    {"experiments"},
    {"commands"},
    {"report", "testing"},
    {"cli"},
    {"__main__"},
]
HEIGHTS = {part: height for height, layer in enumerate(LAYERS) for part in layer}


def imported(source):
    """Every module that a source text imports, inside functions too."""
    for node in ast.walk(ast.parse(source)):
        if isinstance(node, ast.Import):
            yield from (alias.name for alias in node.names)
        elif isinstance(node, ast.ImportFrom):
            yield from (f"{node.module}.{alias.name}" for alias in node.names)


def faults(part, source):
    for name in imported(source):
        root, other, *_ = f"{name}.".split(".")
        upward = root == "gammahw" and other in HEIGHTS and HEIGHTS[other] >= HEIGHTS[part]
        if (upward and other != part) or (root == "PySpice" and part != "analog"):
            yield name


def test_imports_run_one_way():
    found = {}
    for path in set(PACKAGE.rglob("*.py")) - {PACKAGE / "__init__.py"}:
        name = path.relative_to(PACKAGE)
        if wrong := list(faults(name.parts[0].removesuffix(".py"), path.read_text("utf-8"))):
            found[str(name)] = wrong
    assert found == {}


@pytest.mark.parametrize(
    "line", ["from gammahw import cli", "import PySpice", "import gammahw.hwverify.x"]
)
def test_a_wrong_import_is_found(line):
    assert list(faults("networks", f"def late():\n    {line}"))


def test_every_public_name_exists_and_no_module_hides_one():
    assert all(getattr(gammahw, name) for name in gammahw.__all__)
    assert not set(gammahw.__all__) & {path.stem for path in PACKAGE.iterdir()}


def test_the_command_line_starts_without_numpy():
    script = "import sys, gammahw.cli.app; sys.exit('numpy' in sys.modules)"
    assert subprocess.run([sys.executable, "-c", script], check=False).returncode == 0
