"""The page of `gammahw rtl`."""

from collections.abc import Iterator

from gammahw.codegen.folding.printer import table
from gammahw.codegen.folding.schedule import Schedule
from gammahw.commands.rtl import RtlResult
from gammahw.design.values import show_si
from gammahw.hwverify.device_checks import Implementation
from gammahw.hwverify.golden import unreached
from gammahw.report.page import Block, Code, Heading, Page, Table, Text
from gammahw.report.sections import bus, coverage
from gammahw.report.sections.fixed_point import derived_blocks


def build(result: RtlResult) -> Page:
    name, path = result.module, result.critical_path
    summary = [
        f"{name}.sv {pace(result.schedule)}. {name}_tb.sv tests it on "
        f"{len(result.vectors):,} samples.",
        _covered(result),
    ]
    if path:
        summary.append(
            f"Critical path: {path.signals[0]} to {path.signals[-1]}, through "
            f"{_counted(path.multipliers, 'multiplier')} and {_counted(path.adders, 'adder')}."
        )
    if result.implementation:
        summary.append(speed(result.implementation))
    elif made := result.synthesis:
        constant = ""
        if made.constant_multipliers:
            constant = f" and {made.constant_multipliers:,} by constants"
        luts = (
            "too large to map to LUTs" if made.luts is None else f"{made.luts:,} LUTs beside them"
        )
        summary.append(
            f"Yosys: {_counted(made.multipliers, 'multiplier')}{constant}, {luts}, "
            f"{made.flip_flops:,} flip-flops."
        )
    if result.bus:
        summary.append(bus.summary(result.bus))
    blocks = [
        *_ports(result),
        *(bus.blocks(result.bus) if result.bus else ()),
        *_device(result.implementation, wrapped=bool(result.bus)),
        *_schedule(result.schedule),
        *_timing(result),
        *_cost(result),
        *coverage.blocks(result.coverage),
        *_changes(result),
        *derived_blocks(result.design, result.target.notes),
    ]
    return Page(f"SystemVerilog: {name}", summary, blocks)


def pace(plan: Schedule | None) -> str:
    if plan is None:
        return "takes one sample a clock, with a latency of 1"
    clocks = f"{plan.clocks:,} clocks a sample"
    if plan.skips:
        clocks = f"at most {clocks} ({plan.mean_clocks:,.0f} on average)"
    multipliers = _counted(len(plan.multipliers), "multiplier")
    return f"takes {clocks} on {multipliers}, with a latency of {plan.latency:,}"


def speed(made: Implementation) -> str:
    fastest, clock = made.fastest_clock, show_si(made.clock, "Hz")
    text = f"{made.device.title}: {made.clock / made.clocks:,.0f} samples a second at {clock}"
    if fastest is None:
        return f"{text}."
    most, limit = f"{fastest / made.clocks:,.0f}", f"its fastest, {fastest / 1e6:.1f} MHz"
    if fastest < made.clock:
        return (
            f"{made.device.title}: it misses {clock}, and takes {most} samples a second at {limit}."
        )
    return f"{text}, and {most} at {limit}."


def _device(made: Implementation | None, *, wrapped: bool) -> Iterator[Block]:
    if made is None or made.placement is None:
        return
    yield Heading(made.device.title)
    rows = [[kind, use.used, use.available] for kind, use in made.placement.resources.items()]
    yield Table(("", "Used", "Available"), rows)
    scope = "the AXI wrapper, and a harness" if wrapped else "a harness"
    text = (
        f"These are nextpnr's counts. They include {scope} that shifts the inputs in and gives "
        "the parity of the outputs."
    )
    yield Text(text if wrapped else f"{text} The outputs that show coefficients are left open.")


def _schedule(plan: Schedule | None) -> Iterator[Block]:
    if plan is None:
        return
    yield Heading("Schedule")
    yield Text(
        "Clock 0 follows the edge that takes the sample. A loop starts a turn every so many "
        "clocks, with that many products in each. A row without turns is a scalar."
    )
    header, *rows = table(plan)
    yield Table(header, rows)


def _covered(result: RtlResult) -> str:
    line, missed = coverage.summary(result.coverage), unreached(result.coverage)
    return f"{line} Not reached: {'; '.join(missed):.600}" if missed else line


def _counted(count: int, noun: str) -> str:
    return f"1 {noun}" if count == 1 else f"{count:,} {noun}s"


def _ports(result: RtlResult) -> Iterator[Block]:
    hardware, name = result.target.hardware, result.module
    yield Heading("Ports")
    yield Text("Beside clk, rst (synchronous, high), in_valid, in_ready and out_valid:")
    rows = [
        [port.name, "in" if port in hardware.inputs else "out", port.width, port.format]
        for port in hardware.ports.values()
    ]
    yield Table(("Port", "Direction", "Bits", "Format"), rows)
    for port in hardware.inputs:
        if port.offset:
            yield Text(f"{port.name} takes the sample less its offset, {port.offset:.9g}.")
    yield Text("To run the test bench, in this folder:")
    yield Code(f"iverilog -g2012 -o bench {name}_tb.sv {name}.sv && vvp bench")


def _timing(result: RtlResult) -> Iterator[Block]:
    adapt, path = result.design.adapt, result.critical_path
    if path is None:
        return
    yield Heading("Critical path")
    yield Code("\n  → ".join(path.signals))
    yield Text(
        "This is the path with the most arithmetic in one clock, with a multiplier counted as "
        "three adders. A comparison counts as an adder, and a sum as a tree of them."
    )
    if result.design.filter and adapt and not adapt.delay and path.multipliers > 1:
        yield Text("adapt.delay = 1 puts registers between the error and the updates.")


def _cost(result: RtlResult) -> Iterator[Block]:
    cost, made = result.cost, result.synthesis
    yield Heading("Cost")
    rows: list[list[object]] = [
        ["Multipliers", cost.multipliers, made and made.multipliers + made.constant_multipliers],
        ["of them by a constant", None, made and made.constant_multipliers],
        ["Their area (bits × bits)", cost.area, made and made.area],
        ["Flip-flops", cost.register_bits, made and made.flip_flops],
        ["4-input LUTs", None, made and made.luts],
    ]
    graph = "The parallel form, from the graph" if result.schedule else "From the graph"
    yield Table(("", graph, "From Yosys"), rows)
    yield Text(
        "Yosys also counts the output registers, and a sign bit on an unsigned operand. Its area "
        "leaves out products by constants, and its LUTs leave out all multipliers."
    )
    sizes = [[each.name, each.count, "{} × {}".format(*each.widths)] for each in cost.products]
    if sizes:
        yield Table(("Product", "Multipliers", "Bits"), sizes)


def _changes(result: RtlResult) -> Iterator[Block]:
    tried = len(result.target.mutants)
    if not tried:
        return
    text = (
        f"Of {tried} mutants, each with one rounding or overflow mode changed, the vectors kill "
        f"{tried - len(result.surviving)}."
    )
    if result.surviving:
        text += f" These survive: {'; '.join(result.surviving)}."
    yield Text(text)
