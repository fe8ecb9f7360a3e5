"""The checks of `rtl`: the files as the user gets them, in a simulator, a linter and Yosys."""

from collections.abc import Callable
from pathlib import Path

from gammahw.errors import GammaError
from gammahw.files import write_files
from gammahw.graph.cost import cost
from gammahw.hwverify import simulators, yosys
from gammahw.hwverify.generated import Generated
from gammahw.hwverify.simulators import Simulator, Sources
from gammahw.results import Check
from gammahw.unfinished import scratch_folder

TOOL_SECONDS = 600.0
"""What each outside tool may take, before its check counts as not run."""
MOST_MAPPED = 400
"""Multipliers in a design that is still mapped to LUTs. A network's thousands take gigabytes."""


def tool_checks(
    generated: Generated, simulator: Simulator
) -> tuple[tuple[Check, ...], yosys.Synthesis | None]:
    """The checks, and what Yosys made of the module.

    A tool that is missing, fails or runs out of time has judged nothing: its check is not run.
    """
    with scratch_folder() as folder:
        write_files(folder, generated.files())
        runs = _ToolRuns(generated, folder / f"{generated.hardware.name}.sv", simulator)
        jobs = {"testbench": runs.simulate, "lint": runs.lint, "latches": runs.synthesize}
        if "`ifdef FORMAL" in generated.source:
            jobs["clamp"] = runs.prove
        checks = tuple(tool_check(name, job) for name, job in jobs.items())
    return checks, runs.synthesis


def tool_check(name: str, job: Callable[[], tuple[int, str]]) -> Check:
    """The check of a job that gives a count of faults and a finding, or that cannot be run."""
    try:
        faults, detail = job()
    except GammaError as error:
        return not_run(name, error, limit=0)
    return Check.at_most(name, faults, 0, detail=detail)


def not_run(name: str, error: GammaError, *, limit: float) -> Check:
    return Check(name, "not-run", None, limit, detail=" ".join(str(error).split()))


def excerpt(log: str) -> str:
    """The start of a failed test's log, on one line."""
    return " ".join(log.split())[:300]


def run_lint(path: Path, silent: str) -> tuple[int, str]:
    """Verilator's warnings on a file: their count, and the first or else `silent`."""
    warnings = simulators.lint(path)
    return len(warnings), warnings[0] if warnings else silent


def run_testbench(sources: Sources, generated: Generated, simulator: Simulator) -> tuple[int, str]:
    """Run the test bench that is the first of the sources, in its folder: faults and a finding."""
    bench, samples = sources.files[0], len(generated.vectors)
    done = simulators.simulate(
        sources,
        bench.stem,
        simulator,
        build=bench.parent,
        folder=bench.parent,
        timeout=TOOL_SECONDS + generated.clocks / 100,
        optimize=generated.clocks > simulators.LONG_RUN,
    )
    if done.returncode or "PASS" not in done.stdout:
        return 1, excerpt(done.stdout)
    return 0, f"{samples:,} samples equal the model's in {simulator.title()}"


class _ToolRuns:
    """Runs of the tools on the module at `path`. Each gives a count of faults and a finding."""

    def __init__(self, generated: Generated, path: Path, simulator: Simulator) -> None:
        self.generated, self.path, self.simulator = generated, path, simulator
        self.synthesis: yosys.Synthesis | None = None

    def simulate(self) -> tuple[int, str]:
        sources = Sources((self.path.with_stem(f"{self.path.stem}_tb"), self.path))
        return run_testbench(sources, self.generated, self.simulator)

    def lint(self) -> tuple[int, str]:
        return run_lint(self.path, "verilator --lint-only -Wall is silent")

    def synthesize(self) -> tuple[int, str]:
        hardware = self.generated.hardware
        gates = bool(hardware.multipliers) or cost(hardware.graph).multipliers <= MOST_MAPPED
        self.synthesis = yosys.synthesize(self.path, timeout=TOOL_SECONDS, gates=gates)
        return self.synthesis.latches, "after synthesis in Yosys"

    def prove(self) -> tuple[int, str]:
        signals = self.generated.hardware.graph.signals
        bounded = sum(signal.bounds is not None for signal in signals.values())
        claim = "mu and nu stay in their limits" if bounded > 1 else "mu stays in its limits"
        if yosys.prove(self.path, timeout=TOOL_SECONDS):
            return 0, f"Yosys proves that {claim}"
        return 1, f"Yosys cannot prove that {claim}"
