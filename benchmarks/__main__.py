"""Run every benchmark, or those named: `python -m benchmarks filter sweep`."""

import subprocess
import sys
from importlib import import_module

NAMES = (
    "filter", "sweep", "verify", "fit", "signals", "analog", "tolerance", "networks", "training",
    "hdl", "scaling",
)  # fmt: skip


def main(names: list[str]) -> None:
    """Each gets a process of its own, so that none inherits another's kernels or memory."""
    if len(names) != 1:
        for name in names or NAMES:
            subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)
    elif names[0] not in NAMES:
        raise SystemExit(f"the benchmarks are {', '.join(NAMES)}")
    else:
        print(f"\n### {names[0]}\n\n| Job | Seconds | Rival | Speed-up |\n|---|---|---|---|")
        for row in import_module(f"benchmarks.{names[0]}").measure():
            print(row, flush=True)


main(sys.argv[1:])
