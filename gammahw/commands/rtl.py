"""`gammahw rtl`: SystemVerilog for a design, with its test bench, vectors and cost."""

from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any, ClassVar

from gammahw.arguments import checked
from gammahw.codegen.axi.layout import BusLayout
from gammahw.codegen.axi.printer import bus_files
from gammahw.codegen.timing import CriticalPath, critical_path
from gammahw.commands.loading import load_design
from gammahw.design import DesignLike
from gammahw.errors import unknown
from gammahw.files import Content
from gammahw.graph.cost import Cost, cost
from gammahw.hwverify import exports as export
from gammahw.hwverify import simulators, yosys
from gammahw.hwverify.bus_checks import bus_checks
from gammahw.hwverify.generated import Generated
from gammahw.hwverify.golden import Coverage, unreached
from gammahw.hwverify.junit import junit_xml
from gammahw.hwverify.target import Target, load_target
from gammahw.hwverify.tool_checks import tool_checks
from gammahw.hwverify.vectors import Response, Vectors
from gammahw.results import Result
from gammahw.signals.rate import depth_notes
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RtlResult(Result):
    """A generated module with its test bench, vectors and cost. `save` writes them all.

    `surviving` names the mutants, each with one mode changed, that the vectors do not kill.
    """

    kind: ClassVar[str] = "rtl"

    target: Target
    generated: Generated
    coverage: Sequence[Coverage]
    surviving: Sequence[str]
    cost: Cost
    critical_path: CriticalPath
    synthesis: yosys.Synthesis | None
    exports: Collection[str]
    bus: BusLayout | None = None

    @property
    def module(self) -> str:
        return self.target.hardware.name

    @property
    def source(self) -> str:
        return self.generated.source

    @property
    def testbench(self) -> str:
        return self.generated.testbench

    @property
    def vectors(self) -> Vectors:
        return self.generated.vectors

    @property
    def response(self) -> Response:
        return self.generated.response

    def data(self) -> dict[str, Any]:
        ports = self.target.hardware.ports.values()
        return {
            "module": self.module,
            "ports": {port.name: {"width": port.width, "format": port.format} for port in ports},
            "latency": 1,
            "samples": len(self.vectors),
            "coverage": self.coverage,
            "changes": {"tried": len(self.target.mutants), "untold": self.surviving},
            "critical_path": self.critical_path,
            "cost": {
                key: getattr(self.cost, key) for key in ("multipliers", "area", "register_bits")
            },
            "synthesis": self.synthesis,
            "registers": self.bus and self.bus.registers,
            "derived": self.target.notes,
        }

    def attachments(self, folder: Path) -> dict[str, Content]:
        return {
            **self.generated.files(),
            **(bus_files(self.bus) if self.bus else {}),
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

    Args:
        design: A design file, a dictionary or a `Design`. What it leaves out is derived.
        input: The signal, in place of the design's: a path, a `Signal` or an array.
        desired: The signal that the output should follow.
        input_column: The input's header, or its channel from 1.
        desired_column: The same for the desired signal.
        memory: Print a filter's memory alone.
        samples: How many samples of the design's signal open the vectors.
        exports: File formats for the vectors and coefficients.
        simulator: "icarus" or "verilator". By default Icarus, unless only Verilator is installed.
        tools: Simulate, lint and synthesize. A tool that is missing or fails leaves its check
            not run, and the files can still be saved.

    Raises:
        InputError: The design, a signal or an argument cannot be used.
    """
    for kind in set(exports) - set(export.FORMATS):
        raise unknown("export", kind, export.FORMATS)
    tool = simulators.choose(simulator)
    columns = {"input_column": input_column, "desired_column": desired_column}
    given = load_design(design)
    target = load_target(given, input, desired, **columns, memory=memory, bus=True)
    vectors = target.golden(samples)
    coverage = target.search.coverage(vectors)
    generated = Generated.of(target.hardware, vectors, unreached(coverage))
    checks, synthesis = tool_checks(generated, tool) if tools else ((), None)
    bus = BusLayout(target.hardware) if target.design.rtl.bus and not memory else None
    if bus and tools:
        sources = {f"{target.hardware.name}.sv": generated.source, **bus_files(bus)}
        checks = (*checks, *bus_checks(bus, sources, target.golden(), tool))
    surviving = target.found.surviving
    return RtlResult(
        design=target.design,
        checks=checks,
        verdict_notes=(*depth_notes(given, target.design), *_notes(target, tools=tools)),
        target=target,
        generated=generated,
        coverage=coverage,
        surviving=[change.text for change, graph in target.mutants.items() if graph in surviving],
        cost=cost(target.hardware.graph),
        critical_path=critical_path(target.hardware),
        synthesis=synthesis,
        exports=tuple(exports),
        bus=bus,
    )


def _notes(target: Target, *, tools: bool) -> Iterator[str]:
    """What the verdict covers, and what the user must add around the module."""
    if not tools:
        yield "No tool has tried the RTL."
    yield "Timing and learning are not judged here: verify judges whether the design works."
    for port in target.hardware.inputs:
        if port.offset:
            yield f"Subtract {port.offset:.9g} ahead of {port.name}."
    if target.hardware.scalings:
        yield "The ports are in the network's own units: apply the model's scaling outside."


def module_name(design: DesignLike) -> str:
    """The name of a design's generated code, known before the design is completed."""
    network = load_design(design).network
    if network is None:
        return "gamma_filter"
    return "msdnn" if network.kind == "msdnn" else "focused_net"


def file_patterns(design: DesignLike, *, memory: bool, exports: Collection[str]) -> Iterator[str]:
    """Glob patterns for the files that `rtl` saves, known before the design is completed."""
    module = "gamma_memory" if memory else module_name(design)
    yield from (f"{module}.sv", f"{module}_tb.sv")
    if load_design(design).rtl.bus and not memory:
        yield from (f"{module}_axi.sv", f"{module}_axi.h")
    yield from export.file_patterns(exports)
