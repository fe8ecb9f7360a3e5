"""Run every benchmark, or those named: `python -m benchmarks filter sweep`."""

import pkgutil
import sys
from importlib import import_module
from pathlib import Path


def main() -> None:
    found = [module.name for module in pkgutil.iter_modules([str(Path(__file__).parent)])]
    for name in sys.argv[1:] or found:
        module = import_module(f"benchmarks.{name}") if name != "__main__" else None
        if hasattr(module, "measure"):
            print(f"\n### {name}\n\n| Job | Seconds | Rival | Speed-up |\n|---|---|---|---|")
            for row in module.measure():
                print(row, flush=True)


main()
