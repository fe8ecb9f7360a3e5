"""Whole commands with their reports, beside release 0.1.0, which git supplies."""

import compileall
import subprocess
from collections.abc import Iterator
from pathlib import Path

from benchmarks.harness import ROOT, Row, best_times, command, scratch

RELEASE, COMMIT = "0.1.0", "e8fcefe"
DESIGNS = ("word-lengths.toml", "identify.toml", "elliptic.toml")


def unpack_release(folder: Path) -> None:
    archive = folder / "release.tar"
    subprocess.run(["git", "archive", "-o", archive, COMMIT, "gammahw"], cwd=ROOT, check=True)
    subprocess.run(["tar", "-xf", archive], cwd=folder, check=True)


def measure() -> Iterator[Row]:
    with scratch() as folder:
        unpack_release(folder)
        for tree in (ROOT, folder):  # as pip leaves a package
            compileall.compile_dir(tree / "gammahw", quiet=1)
        for job in ("verify", "optimize", "study"):
            for name in DESIGNS:
                line, out = (job, ROOT / "circuits" / name, "-o"), folder / job / name
                cold, warm, earlier = best_times(
                    command(*line, out / "cold"),
                    command(*line, out / "warm", cache=folder / "cache"),
                    command(*line, out / "earlier", tree=folder),
                    repeats=2,
                )
                yield Row(f"`{job} {name}`", cold, RELEASE, earlier)
                yield Row(f"`{job} {name}`, cache warm", warm, RELEASE, earlier)
