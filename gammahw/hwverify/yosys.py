"""What Yosys makes of a module: its size, and a proof of its assertions."""

import re
from collections import Counter
from dataclasses import dataclass
from pathlib import Path

from gammahw.errors import ToolError
from gammahw.files import write_file
from gammahw.tools import run_tool

_WORDS = (
    "proc; opt_expr; opt_clean; memory_collect; wreduce; "
    "opt_merge; opt_expr -fine; opt_clean; wreduce"
)
_MAPPING = "+strash;dc2;dch,-f;if;mfs2;lutpack,-S,1"
"""Yosys's own script for ABC, less the steps for registers and `&fraig`. That can spend half a
minute on the adders of a small filter, and changes the count by under 1%."""
_GATES = (
    "opt -fast; chtype -map $mul multiplier; alumacc; techmap; opt_expr; opt_clean; "
    f"abc -lut 4 -script {_MAPPING}; opt -fast"
)
"""Renaming the multipliers hides them from the mapping."""


@dataclass(frozen=True)
class Synthesis:
    """Multipliers and tables stay whole, as DSP and RAM blocks take them; the rest is 4-input LUTs.

    `area` sums the products of the multipliers' operand widths. Products by a constant are
    counted apart. `flip_flops` includes the output registers.
    """

    multipliers: int
    area: int
    constant_multipliers: int
    luts: int | None
    flip_flops: int
    latches: int


def synthesize(path: Path, *, timeout: float, gates: bool = True) -> Synthesis:
    """The counts for the module in `path`, whose folder gets some files. `gates` maps to LUTs."""
    steps = [f"read_verilog -sv {_abridged(path)}", _WORDS, "check -assert"]
    steps += ["tee -q -o multipliers.txt dump t:$mul", "tee -q -o words.txt stat -width"]
    if gates:
        steps += [_GATES, "tee -q -o gates.txt stat"]
    log = _run(steps, path.parent, timeout, "Synthesizing")
    if log:
        raise ToolError(f"Yosys cannot synthesize {path.name}: {log}")
    multipliers = area = constant = 0
    for cell in (path.parent / "multipliers.txt").read_text().split("cell $mul ")[1:]:
        if re.search(r"connect \\[AB] -?[0-9]", cell):
            constant += 1
        else:
            first, second = map(int, re.findall(r"\\[AB]_WIDTH (\d+)", cell)[:2])
            multipliers, area = multipliers + 1, area + first * second
    words = _cells(path.parent / "words.txt")
    mapped = _cells(path.parent / "gates.txt") if gates else Counter()
    if left := [kind for kind in mapped if not re.search("lut|mem|DFF|LATCH|scopeinfo", kind)]:
        raise ToolError(f"Yosys left {', '.join(left)} unmapped, so its LUTs cannot be counted")
    held = sum(n * int(kind.rpartition("_")[2]) for kind, n in words.items() if "dff" in kind)
    return Synthesis(
        multipliers,
        area,
        constant,
        luts=mapped["$lut"] if gates else None,
        flip_flops=sum(n for kind, n in mapped.items() if "DFF" in kind) if gates else held,
        latches=sum(n for kind, n in words.items() if "latch" in kind),
    )


def prove(path: Path, *, timeout: float) -> bool:
    """Whether the module's assertions hold for ever, by induction.

    Each product and table entry may be anything at all, which only makes the claim stronger.
    """
    steps = [
        f"read_verilog -sv -formal {_abridged(path)}",
        "proc; memory_collect; cutpoint t:$mul t:$mem_v2; opt_clean",
        "async2sync",  # From Yosys 0.38 an assertion is a $check cell, which this makes an $assert.
        "select -assert-min 1 t:$assert",
        "select t:$assert %ci*",
        "sat -tempinduct -prove-asserts -maxsteps 4 -verify",
    ]
    log = _run(steps, path.parent, timeout, "Proving the clamp")
    if log and "proof did fail" not in log:
        raise ToolError(f"Yosys cannot judge {path.name}: {log}")
    return not log


def _abridged(path: Path) -> str:
    """The name of a copy whose tables keep only their first words.

    Tables stay whole, so their words change no count, and Yosys takes minutes to read a large one.
    """
    row = r" +\w+_table\w*\[\d+\] = .*\n"
    text = re.sub(f"((?:{row}){{4}})(?:{row})+", r"\1", path.read_text(encoding="utf-8"))
    return write_file(path.with_suffix(".yosys"), text).name


def _run(steps: list[str], folder: Path, timeout: float, label: str) -> str:
    """Nothing, or the end of the log if Yosys fails."""
    command = ["yosys", "-q", "-p", "; ".join(steps)]
    done = run_tool(command, folder=folder, timeout=timeout, label=label)
    return (done.stdout.strip()[-400:] or "it stopped") if done.returncode else ""


def _cells(path: Path) -> Counter[str]:
    rows = re.findall(r"(?m)^\s+(?:(\d+)\s+)?(\$\S+)(?: +(\d+))?$", path.read_text())
    return Counter({kind: int(before or after) for before, kind, after in rows})
