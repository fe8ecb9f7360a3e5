"""Rebuild netlists/ and reports/ from circuits/.

    python scripts/examples.py            everything
    python scripts/examples.py identify   those whose output has that in its name

Those of the sky130 ladder need `PDK_ROOT`, which `make examples` sets.

To add an example, put its design in circuits/ and a row in `NETLISTS` or `REPORTS`.
"""

import json
import shutil
import subprocess
import sys
import tempfile
from dataclasses import dataclass
from pathlib import Path

ROOT = Path(__file__).resolve().parent.parent


@dataclass(frozen=True)
class Example:
    """`gammahw COMMAND -o OUTPUT`, run at the top of the checkout.

    `keep` has patterns for the files to keep, if the output is a folder. `fails` names the checks
    that the example is meant to fail.
    """

    output: str
    command: str
    keep: tuple[str, ...] = ("report.md", "figures/*.png")
    fails: tuple[str, ...] = ()


MODULE = ("gamma_filter.sv", "gamma_memory.sv")
NETLISTS = (
    Example("identify-rtl", "rtl circuits/identify.toml --no-tools --export hex", keep=MODULE),
    Example("memory-rtl", "rtl circuits/memory.toml --memory --no-tools --export hex", keep=MODULE),
    Example("pipelined-rtl", "rtl circuits/pipelined.toml --no-tools --export hex", keep=MODULE),
    Example("identify-ac.cir", "netlist circuits/identify.toml --analysis ac"),
    Example("gm-c.cir", "netlist circuits/gm-c.toml"),
    Example("learning.cir", "netlist circuits/learning.toml --analysis learning --samples 2000"),
    Example("opamp.cir", "netlist circuits/opamp.toml"),
    Example("passive.cir", "netlist circuits/passive.toml"),
    Example("switched-cap.cir", "netlist circuits/switched-cap.toml"),
    Example("memory-ac.cir", "netlist circuits/memory.toml --analysis ac"),
    Example("memory-noise.cir", "netlist circuits/memory.toml --analysis noise"),
    Example("memory-tran.cir", "netlist circuits/memory.toml --analysis tran"),
)
MU_STUDY = "--no-rank --seeds 4 --rounding floor,half-even,stochastic --signal mu,mu_operand"
REPORTS = (
    Example("heat-sink", "fit circuits/heat-sink.toml"),
    Example("identify", "verify circuits/identify.toml"),
    Example("learning", "verify circuits/learning.toml"),
    Example("mackey-glass-online", "verify circuits/mackey-glass-online.toml"),
    Example("memory", "verify circuits/memory.toml"),
    Example("mu-gamma", f"study circuits/mu-gamma.toml {MU_STUDY}"),
    Example("mu-gamma2", f"study circuits/mu-gamma2.toml {MU_STUDY} --signal nu,nu_operand"),
    Example("mu-laguerre", f"study circuits/mu-laguerre.toml {MU_STUDY}"),
    Example(
        "one-supply",
        "circuit circuits/one-supply.toml",
        keep=("report.md", "figures/*.png", "schematic.svg", "bom.csv"),
    ),
    Example("opamp", "circuit circuits/opamp.toml"),
    Example("ota", "circuit circuits/ota.toml"),
    Example("ota-corners", "tolerance circuits/ota.toml"),
    Example("papers", "papers"),
    Example("passive", "circuit circuits/passive.toml", fails=("circuit",)),
    Example("predict", "verify circuits/predict.toml"),
    Example("stalled", "verify circuits/stalled.toml", fails=("adaptation", "drift")),
    Example("tolerances", "tolerance circuits/tolerances.toml"),
    Example("word-lengths", "study circuits/word-lengths.toml"),
    Example(
        "word-lengths-optimized",
        "optimize circuits/word-lengths.toml --max-loss-db 0.5",
        keep=("report.md", "figures/*.png", "design.toml"),
    ),
)


def build(example: Example, folder: Path) -> list[Path]:
    """Make the example inside `folder`, in place of what was there, and list its files."""
    target = folder / example.output
    with tempfile.TemporaryDirectory() as scratch:
        made = Path(scratch, example.output)
        line = [sys.executable, "-m", "gammahw", *example.command.split(), "-o", str(made)]
        done = subprocess.run(line, cwd=ROOT, stdout=subprocess.PIPE, text=True, check=False)
        if done.returncode != bool(example.fails) or _failed(made) != set(example.fails):
            raise SystemExit(f"{done.stdout}gammahw {example.command} did not end as expected")
        if made.is_dir():
            shutil.rmtree(target, ignore_errors=True)
            kept = [path for pattern in example.keep for path in sorted(made.glob(pattern))]
        else:
            kept = [made]
        copies = [folder / path.relative_to(scratch) for path in kept]
        for path, copy in zip(kept, copies, strict=True):
            copy.parent.mkdir(parents=True, exist_ok=True)
            shutil.copyfile(path, copy)
    return copies


def _failed(made: Path) -> set[str]:
    report = made / "report.json"
    checks = json.loads(report.read_text(encoding="utf-8"))["checks"] if report.exists() else []
    return {check["name"] for check in checks if check["status"] == "fail"}


def main(words: list[str]) -> None:
    for folder, examples in (("netlists", NETLISTS), ("reports", REPORTS)):
        for example in examples:
            name = f"{folder}/{example.output}"
            if not words or any(word in name for word in words):
                print(f"{name}: gammahw {example.command}", flush=True)
                build(example, ROOT / folder)


if __name__ == "__main__":
    main(sys.argv[1:])
