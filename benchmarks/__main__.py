"""Run every benchmark, or those named: `python -m benchmarks filter sweep`."""

import os
import subprocess
import sys
from importlib import import_module

from benchmarks.harness import processor

NAMES = (
    "filter", "orders", "sweep", "jobs", "verify", "fit", "signals", "analog", "tolerance",
    "networks", "training", "hdl", "back_ends", "scaling",
)  # fmt: skip


def main(names: list[str]) -> None:
    """Each gets a process of its own, so that none inherits another's kernels or memory."""
    if len(names) != 1:
        for name in names or NAMES:
            subprocess.run([sys.executable, "-m", "benchmarks", name], check=True)
    elif names[0] not in NAMES:
        raise SystemExit(f"the benchmarks are {', '.join(NAMES)}")
    else:
        os.environ["GAMMAHW_CACHE"] = "off"
        print(f"\n### {names[0]}\n\n{processor()}. The kernel cache is cold unless a job says so.")
        print("\n| Job | Seconds | Rival | Speed-up |\n|---|---|---|---|")
        for row in import_module(f"benchmarks.{names[0]}").measure():
            print(row, flush=True)


if __name__ == "__main__":
    main(sys.argv[1:])
