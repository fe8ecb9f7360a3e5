"""`gammahw rtl`: SystemVerilog for a design, with its test bench, vectors and cost."""

from collections.abc import Callable, Collection, Mapping, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from gammahw.arguments import checked
from gammahw.codegen.printer import print_module
from gammahw.codegen.timing import CriticalPath, critical_path
from gammahw.design import DesignLike
from gammahw.errors import ToolError, unknown
from gammahw.files import Content, write_files
from gammahw.graph.cost import Cost, cost
from gammahw.hwverify import exports as export
from gammahw.hwverify import simulators, yosys
from gammahw.hwverify.golden import Coverage
from gammahw.hwverify.junit import junit_xml
from gammahw.hwverify.simulators import Sources
from gammahw.hwverify.target import Target, load_target
from gammahw.hwverify.testbench import bench_text, vector_files
from gammahw.hwverify.vectors import Response, Vectors, respond
from gammahw.results import Check, Result
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.tools import find_tool, install_hint
from gammahw.unfinished import scratch_folder

TOOL_SECONDS = 600.0
"""What each outside tool may take, before its check counts as not run."""
MOST_MAPPED = 400
"""Multipliers in a design that is still mapped to LUTs. A network's thousands take gigabytes."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RtlResult(Result):
    """`source` is the module and `bench` its test bench. `save` writes them with the vectors.

    `untold` names the single changes of a mode that the vectors' outputs do not show.
    """

    kind: ClassVar[str] = "rtl"

    target: Target
    source: str
    bench: str
    vectors: Vectors
    response: Response
    coverage: Sequence[Coverage]
    untold: Sequence[str]
    cost: Cost
    critical_path: CriticalPath
    synthesis: yosys.Synthesis | None
    exports: Collection[str]

    @property
    def module(self) -> str:
        return self.target.hardware.name

    def data(self) -> dict[str, Any]:
        ports = self.target.hardware.ports.values()
        return {
            "module": self.module,
            "ports": {port.name: {"width": port.width, "format": port.format} for port in ports},
            "latency": 1,
            "samples": len(self.vectors),
            "coverage": self.coverage,
            "changes": {"tried": len(self.target.rivals), "untold": self.untold},
            "critical_path": self.critical_path,
            "cost": {
                key: getattr(self.cost, key) for key in ("multipliers", "area", "register_bits")
            },
            "synthesis": self.synthesis,
            "derived": self.target.notes,
        }

    def attachments(self, folder: Path) -> dict[str, Content]:
        return {
            **_bench_files(self.target, self.source, self.bench, self.vectors, self.response),
            **export.exports(self.target.hardware, self.vectors, self.response, self.exports),
            "junit.xml": junit_xml(self),
            **self.target.attachments(folder),
        }


@checked
def rtl(
    design: DesignLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    memory: bool = False,
    samples: int | None = None,
    exports: Collection[str] = export.FORMATS,
    simulator: str | None = None,
    tools: bool = True,
) -> RtlResult:
    """Print a design as SystemVerilog, find its golden vectors, and try both in the tools at hand.

    `memory` prints a filter's memory alone. `samples` of the design's own signal open the vectors.
    A tool that is missing, or `tools=False`, leaves its check not run.
    """
    for kind in set(exports) - set(export.FORMATS):
        raise unknown("export", kind, export.FORMATS)
    tool = simulators.choose(simulator)
    columns = {"input_column": input_column, "desired_column": desired_column}
    target = load_target(design, input, desired, **columns, memory=memory)
    hardware = target.hardware
    source, vectors = print_module(hardware), target.golden(samples)
    response, bench = respond(hardware, vectors), bench_text(hardware, vectors)
    untold, size = target.corners.untold, cost(hardware.graph)
    with scratch_folder() as scratch:
        write_files(scratch, _bench_files(target, source, bench, vectors, response))
        trial = _Trial(Path(scratch, f"{hardware.name}.sv"), tool, len(vectors), enabled=tools)
        checks = trial.checks(
            clamped="`ifdef FORMAL" in source, gates=size.multipliers <= MOST_MAPPED
        )
    return RtlResult(
        design=target.design,
        checks=checks,
        target=target,
        source=source,
        bench=bench,
        vectors=vectors,
        response=response,
        coverage=target.search.coverage(vectors),
        untold=[change.text for change, graph in target.rivals.items() if graph in untold],
        cost=size,
        critical_path=critical_path(hardware),
        synthesis=trial.synthesis,
        exports=tuple(exports),
    )


def _bench_files(
    target: Target, source: str, bench: str, vectors: Vectors, response: Response
) -> Mapping[str, Content]:
    name, words = target.hardware.name, vector_files(target.hardware, vectors, response)
    hdl = {f"{name}.sv": source, f"{name}_tb.sv": bench}
    return {**hdl, **{f"vectors/{file}": text for file, text in words.items()}}


class _Trial:
    """The files as the user gets them, in each tool."""

    def __init__(
        self, path: Path, simulator: simulators.Simulator, samples: int, *, enabled: bool
    ) -> None:
        self.path, self.simulator, self.samples, self.enabled = path, simulator, samples, enabled
        self.synthesis: yosys.Synthesis | None = None

    def checks(self, *, clamped: bool, gates: bool) -> tuple[Check, ...]:
        jobs: list[tuple[str, str, Callable[[], tuple[int, str]]]] = [
            ("testbench", simulators.PROGRAMS[self.simulator], self._bench),
            ("lint", "verilator", self._lint),
            ("latches", "yosys", partial(self._synthesize, gates)),
            *[("clamp", "yosys", self._prove)] * clamped,
        ]
        return tuple(self._check(*job) for job in jobs)

    def _check(self, name: str, program: str, job: Callable[[], tuple[int, str]]) -> Check:
        reason = "the tools were not asked for"
        if self.enabled and not find_tool(program):
            reason = f"{program} is not installed: {install_hint(program)}"
        elif self.enabled:
            try:
                faults, detail = job()
                return Check.at_most(name, faults, 0, detail=detail)
            except ToolError as error:
                if "did not finish" not in str(error):
                    raise
                reason = str(error)
        return Check(name, "not-run", None, 0, detail=reason)

    def _bench(self) -> tuple[int, str]:
        folder, top = self.path.parent, f"{self.path.stem}_tb"
        done = simulators.simulate(
            Sources((folder / f"{top}.sv", self.path)),
            top,
            self.simulator,
            build=folder,
            folder=folder,
            timeout=TOOL_SECONDS + self.samples / 100,
            optimize=self.samples > simulators.LONG_RUN,
        )
        if done.returncode or "PASS" not in done.stdout:
            return 1, " ".join(done.stdout.split())[:300]
        return 0, f"{self.samples:,} samples equal the model's in {self.simulator.title()}"

    def _lint(self) -> tuple[int, str]:
        warnings = simulators.lint(self.path)
        return len(warnings), warnings[0] if warnings else "verilator --lint-only -Wall is silent"

    def _synthesize(self, gates: bool) -> tuple[int, str]:
        self.synthesis = yosys.synthesize(self.path, timeout=TOOL_SECONDS, gates=gates)
        return self.synthesis.latches, "after synthesis in Yosys"

    def _prove(self) -> tuple[int, str]:
        held = yosys.prove(self.path, timeout=TOOL_SECONDS)
        return not held, f"Yosys {'proves' if held else 'cannot prove'} that mu stays in its limits"
