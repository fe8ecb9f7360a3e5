"""Icarus Verilog and Verilator: building, running, linting, and reading a module's ports."""

import re
import subprocess
from collections.abc import Mapping, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path
from typing import Literal, get_args

from gammahw.capacity import cores
from gammahw.errors import InputError, ToolError, unknown
from gammahw.tools import find_tool, run_tool
from gammahw.unfinished import scratch_folder

Simulator = Literal["icarus", "verilator"]
PROGRAMS: dict[Simulator, str] = {"icarus": "iverilog", "verilator": "verilator"}

BUILD_SECONDS = 1800.0
LONG_RUN = 200_000
"""From this many clocks on, an optimized build pays for itself."""
_LENIENT = ("-Wno-fatal", "-Wno-lint", "-Wno-style", "--timing", "--no-MMD")
_FEW_FILES = ("--output-split", "400000", "--output-split-cfuncs", "2000")
"""The C++ compiler spends half a second on the headers of each file, and is slow on a long
function. So only a very large model is split into files, and any into short functions."""


@dataclass(frozen=True)
class Sources:
    """HDL files in the order of compilation. Their folders are searched for includes."""

    files: tuple[Path, ...]
    includes: tuple[Path, ...] = ()
    defines: Mapping[str, str] = field(default_factory=dict)

    def after(self, first: Path) -> "Sources":
        return replace(self, files=(first, *self.files))

    def arguments(self) -> list[str]:
        """Both simulators take these. Paths are absolute, so that none looks like an option."""
        folders = (*self.includes, *(path.parent for path in self.files))
        return [
            *(f"-I{folder}" for folder in dict.fromkeys(path.absolute() for path in folders)),
            *(f"-D{name}={value}" for name, value in self.defines.items()),
            *(str(path.absolute()) for path in self.files),
        ]


@dataclass(frozen=True)
class Pin:
    is_input: bool
    width: int


def choose(simulator: str | None, *, heavy: bool = False) -> Simulator:
    """By default Icarus, which has X and Z, unless only Verilator is installed.

    A `heavy` run, over which Icarus would take minutes, also goes to Verilator if that is there.
    """
    if simulator is None:
        needed = heavy or not find_tool("iverilog")
        return "verilator" if needed and find_tool("verilator") else "icarus"
    for known in get_args(Simulator):
        if simulator.lower() in (known, PROGRAMS[known]):
            return known
    raise unknown("simulator", simulator, PROGRAMS)


def simulate(
    sources: Sources,
    top: str,
    simulator: Simulator,
    *,
    build: Path,
    folder: Path,
    timeout: float,
    optimize: bool = False,
) -> subprocess.CompletedProcess[str]:
    """Compile into `build`, and run in `folder`."""
    command = compiled(sources, top, simulator, build=build, optimize=optimize)
    label = f"Simulating in {simulator.title()}"
    return run_tool(command, folder=folder, timeout=timeout, label=label)


def compiled(
    sources: Sources, top: str, simulator: Simulator, *, build: Path, optimize: bool = False
) -> list[str]:
    """Compile, and give the command that runs the result.

    Verilator has no X, so it starts each register at a seeded random value: a missing reset shows.
    """
    if simulator == "icarus":
        _compile(["iverilog", "-g2012", "-s", top, "-o", "bench.vvp"], sources, build)
        return ["vvp", "-n", str(build / "bench.vvp"), "-none"]
    level = "-O1" if optimize else "-O0"
    options = ["--binary", *_LENIENT, *_FEW_FILES, "-j", str(cores()), "-o", "bench"]
    options += ["-MAKEFLAGS", f"OPT_FAST={level} OPT_GLOBAL={level}"]
    _compile(["verilator", *options, "--top-module", top], sources, build)
    return [str(build / "obj_dir" / "bench"), "+verilator+rand+reset+2", "+verilator+seed+1"]


def lint(path: Path) -> list[str]:
    """What `verilator --lint-only -Wall` has to say."""
    command = ["verilator", "--lint-only", "-Wall", path.name]
    done = run_tool(command, folder=path.parent, timeout=BUILD_SECONDS, label="Linting")
    found = [line for line in done.stdout.splitlines() if re.match("%(?!Error: Exiting)", line)]
    if done.returncode and not found:
        raise ToolError(f"verilator failed: {done.stdout.strip()[-400:]}")
    return found


def modules(sources: Sources) -> list[str]:
    """The modules that the files define and do not instantiate."""
    text = "\n".join(path.read_text(encoding="latin-1") for path in sources.files)
    text = re.sub(r'//[^\n]*|/\*.*?\*/|"(?:\\.|[^"\\\n])*"', " ", text, flags=re.DOTALL)
    defined = re.findall(r"\bmodule\s+(?:automatic\s+|static\s+)?([A-Za-z_]\w*)", text)
    used = set(
        re.findall(r"(?<!module)\s([A-Za-z_]\w*)(?=\s*#|\s+\w+\s*[(\[])", " ".join(text.split()))
    )
    return [name for name in dict.fromkeys(defined) if name not in used] or defined


def pins(
    sources: Sources, top: str, parameters: Mapping[str, int], simulator: Simulator
) -> dict[str, Pin]:
    """The ports of a module, as the simulator elaborates it."""
    with scratch_folder() as folder:
        if simulator == "icarus":
            given = [f"-P{top}.{name}={value}" for name, value in parameters.items()]
            _compile(["iverilog", "-g2012", "-s", top, "-o", "top.vvp", *given], sources, folder)
            text = (folder / "top.vvp").read_text(encoding="latin-1")
            scope = text.partition(f'.scope module, "{top}" "{top}"')[2].partition(".scope")[0]
            rows = re.findall(r'\.port_info \d+ /(\w+) (\d+) "([^"]*)"', scope)
            return {name: Pin(way == "INPUT", int(width)) for way, width, name in rows}
        given = [f"-G{name}={value}" for name, value in parameters.items()]
        options = ["--cc", *_LENIENT, "--prefix", "Vtop", "--top-module", top, *given]
        _compile(["verilator", *options], sources, folder)
        text = (folder / "obj_dir" / "Vtop.h").read_text(encoding="latin-1")
    rows = re.findall(r"VL_(INOUT|IN|OUT)\w*\(&(?:__SYM__)?(\w+),(\d+),(\d+)", text)
    return {
        name.replace("___05F", "__"): Pin(way == "IN", int(high) - int(low) + 1)
        for way, name, high, low in rows
    }


def _compile(command: Sequence[str], sources: Sources, folder: Path) -> None:
    label = f"Compiling with {command[0]}"
    done = run_tool(
        [*command, *sources.arguments()], folder=folder, timeout=BUILD_SECONDS, label=label
    )
    if done.returncode or re.search(r"warning: parameter \S+ not found", done.stdout):
        lines = done.stdout.strip().splitlines()
        errors = [line for line in lines if re.search("error|sorry|not found", line, re.I)]
        shown = [line[:300] for line in (errors or lines)[:8]]
        if command[0] == "iverilog" and re.search("sorry|syntax", done.stdout):
            shown.append(
                "Icarus reads only part of SystemVerilog: --simulator verilator reads more."
            )
        raise InputError("\n".join([f"{command[0]} cannot compile the design:", *shown]))
