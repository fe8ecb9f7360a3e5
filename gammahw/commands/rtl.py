"""`gammahw rtl`: SystemVerilog for a design, with its test bench, vectors and cost."""

import math
from collections.abc import Collection, Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from pathlib import Path
from typing import Any, ClassVar

from gammahw.arguments import checked
from gammahw.background import in_background
from gammahw.codegen.axi.layout import BusLayout
from gammahw.codegen.axi.printer import bus_files
from gammahw.codegen.folding.schedule import Schedule, clocks_per_sample, schedule
from gammahw.codegen.timing import CriticalPath, critical_path
from gammahw.commands.loading import load_design
from gammahw.design import DesignLike
from gammahw.design.values import parse_si
from gammahw.errors import InputError, unknown
from gammahw.files import Content
from gammahw.graph.cost import Cost, cost
from gammahw.graph.devices import Device, device_named
from gammahw.hwverify import exports as export
from gammahw.hwverify import simulators, yosys
from gammahw.hwverify.bus_checks import bus_checks
from gammahw.hwverify.device_checks import (
    Implementation,
    device_checks,
    fewest_multipliers,
    sample_rate_check,
)
from gammahw.hwverify.generated import Generated
from gammahw.hwverify.golden import Coverage, unreached
from gammahw.hwverify.junit import junit_xml
from gammahw.hwverify.simulators import Simulator
from gammahw.hwverify.target import Target, load_target
from gammahw.hwverify.tool_checks import tool_checks
from gammahw.hwverify.vectors import Response, Vectors
from gammahw.results import Check, Result
from gammahw.signals.rate import depth_notes
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column

USUAL_CLOCK = 12e6
"""Hertz: the oscillator of most small boards."""
_CLOCKS = (1e3, 1e9)
_HEAVY_CLOCKS = 1e6
"""From so many clocks of a folded module's test bench on, Verilator's speed pays for its build."""


@dataclass(frozen=True, kw_only=True, repr=False, eq=False)
class RtlResult(Result):
    """A generated module with its test bench, vectors and cost. `save` writes them all.

    `surviving` names the mutants, each with one mode changed, that the vectors do not kill.
    `critical_path` is None for a folded module, which has a `schedule` instead. `implementation`
    is what a device makes of the module, if one was named.
    """

    kind: ClassVar[str] = "rtl"

    target: Target
    generated: Generated
    coverage: Sequence[Coverage]
    surviving: Sequence[str]
    cost: Cost
    critical_path: CriticalPath | None
    implementation: Implementation | None
    synthesis: yosys.Synthesis | None
    exports: Collection[str]
    bus: BusLayout | None = None

    @property
    def module(self) -> str:
        return self.target.hardware.name

    @property
    def schedule(self) -> Schedule | None:
        hardware = self.target.hardware
        return schedule(hardware) if hardware.multipliers else None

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
        plan = self.schedule
        return {
            "module": self.module,
            "ports": {port.name: {"width": port.width, "format": port.format} for port in ports},
            "latency": plan.latency if plan else 1,
            "clocks_per_sample": clocks_per_sample(self.target.hardware),
            "schedule": plan and {"multipliers": len(plan.multipliers), "steps": plan.steps()},
            "device": self.implementation and self.implementation.data(),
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
    device: str | None = None,
    clock: float | str | None = None,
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
        simulator: "icarus" or "verilator". By default Icarus, unless only Verilator is installed or
            the run is long.
        tools: Simulate, lint and synthesize. A tool that is missing or fails leaves its check
            not run, and the files can still be saved.
        device: "ice40-up5k" or "ecp5": also place and route for it. Unless the design gives
            `rtl.multipliers`, the module gets the fewest that keep the sample rate.
        clock: The device's clock, in hertz or as "48MHz". 12 MHz by default.

    Raises:
        InputError: The design, a signal or an argument cannot be used.
    """
    for kind in set(exports) - set(export.FORMATS):
        raise unknown("export", kind, export.FORMATS)
    tool = simulators.choose(simulator)
    part, hertz = device_and_clock(device, clock)
    columns = {"input_column": input_column, "desired_column": desired_column}
    given = load_design(design)
    target = load_target(given, input, desired, **columns, memory=memory, bus=True)
    if part and not target.hardware.multipliers:
        clocks = hertz / target.sample_rate if target.sample_rate else math.inf
        target = target.folded(fewest_multipliers(target.hardware, part, clocks))
    vectors = target.golden(samples)
    coverage = target.search.coverage(vectors)
    generated = Generated.of(target.hardware, vectors, unreached(coverage))
    if generated.clocks > (_HEAVY_CLOCKS if target.hardware.multipliers else simulators.LONG_RUN):
        tool = simulators.choose(simulator, heavy=True)
    bus = BusLayout(target.hardware) if target.design.rtl.bus and not memory else None
    checks, synthesis, placement = list[Check](), None, None
    if tools:
        with (
            in_background("Testing the module", partial(tool_checks, generated, tool)) as module,
            in_background(
                "Testing the bus", partial(_bus_checks, target, generated, bus, tool)
            ) as wrapper,
        ):
            if part:
                checks, placement = device_checks(generated, part, hertz, simulator, bus)
            on_module, synthesis = module()
            checks = [*on_module, *wrapper(), *checks]
    implementation = None
    if part:
        if target.sample_rate:
            checks.append(sample_rate_check(target.hardware, hertz, target.sample_rate))
        implementation = Implementation(part, hertz, clocks_per_sample(target.hardware), placement)
    surviving = target.found.surviving
    return RtlResult(
        design=target.design,
        checks=tuple(checks),
        verdict_notes=(*depth_notes(given, target.design), *_notes(target, part, tools=tools)),
        target=target,
        generated=generated,
        coverage=coverage,
        surviving=[change.text for change, graph in target.mutants.items() if graph in surviving],
        cost=cost(target.hardware.graph),
        critical_path=None if target.hardware.multipliers else critical_path(target.hardware),
        implementation=implementation,
        synthesis=synthesis,
        exports=tuple(exports),
        bus=bus,
    )


def _bus_checks(
    target: Target, generated: Generated, bus: BusLayout | None, tool: Simulator
) -> tuple[Check, ...]:
    if bus is None:
        return ()
    sources = {f"{target.hardware.name}.sv": generated.source, **bus_files(bus)}
    return bus_checks(bus, sources, target.golden(), tool)


def device_and_clock(name: str | None, clock: float | str | None) -> tuple[Device | None, float]:
    """What the options `device` and `clock` stand for. The clock is in hertz.

    Raises:
        InputError: Either cannot be used.
    """
    device = device_named(name) if name is not None else None
    if clock is None:
        return device, USUAL_CLOCK
    if device is None:
        raise InputError("--clock is the clock of a device: give --device too")
    hertz = parse_si(clock) if isinstance(clock, str) else clock
    if not _CLOCKS[0] <= hertz <= _CLOCKS[1]:
        raise InputError(
            f"--clock must be from 1kHz to 1GHz, not {hertz:g} Hz: write it like 12MHz"
        )
    return device, hertz


def _notes(target: Target, device: Device | None, *, tools: bool) -> Iterator[str]:
    """What the verdict covers, and what the user must add around the module."""
    if not tools:
        yield "No tool has tried the RTL."
    unjudged = "Learning is" if device and tools else "Timing and learning are"
    yield f"{unjudged} not judged here: verify judges whether the design works."
    yield from usage_notes(target, device)


def usage_notes(target: Target, device: Device | None) -> Iterator[str]:
    """What the module's user must see to."""
    if device and not target.sample_rate:
        yield "The design states no signal.sample_rate, so the module's speed is not judged."
    for port in target.hardware.inputs:
        if port.offset:
            back = ", and add it to out_y" if port.key == "d" else ""
            yield f"Subtract {port.offset:.9g} ahead of {port.name}{back}."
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
