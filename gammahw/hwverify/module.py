"""A user's module, run on the golden vectors."""

from collections.abc import Callable, Mapping, Sequence
from contextlib import suppress

from gammahw.errors import InputError, ToolError
from gammahw.hwverify import simulators
from gammahw.hwverify.causes import likely_causes
from gammahw.hwverify.closure import Closure, close_coverage
from gammahw.hwverify.comparison import Comparison
from gammahw.hwverify.simulators import Simulator, Sources
from gammahw.hwverify.target import Target
from gammahw.hwverify.testbench import capture
from gammahw.hwverify.vectors import Vectors, respond
from gammahw.hwverify.verdict import Verdict
from gammahw.hwverify.wiring import connect, identifier
from gammahw.tools import find_tool

_LONG_DIRECTED = 30_000
"""Samples from which Verilator's speed pays for its build."""


def check_module(
    target: Target,
    sources: Sources,
    *,
    top: str | None,
    ports: Mapping[str, str],
    ties: Mapping[str, int],
    parameters: Mapping[str, int],
    reset_low: bool,
    latency: int | None,
    simulator: str | None,
    samples: int | None,
    timeout: float,
    waive: Sequence[str],
) -> Verdict:
    """Connect the module, drive it to each cover point, and diagnose a mismatch."""
    hardware, tool = target.hardware, simulators.choose(simulator)
    for name in (*parameters, *sources.defines):
        identifier(name, "the name")
    top = identifier(top, "--top") if top else _top(sources, hardware.name)
    wiring = connect(
        hardware,
        top,
        simulators.pins(sources, top, parameters, tool),
        names=ports,
        ties=ties,
        parameters=parameters,
        reset_low=reset_low,
        latency=latency,
    )
    closure = close_coverage(target, wiring, samples=samples, waive=waive)

    def compared(tried: Vectors, by: Simulator) -> Comparison:
        response = respond(hardware, tried)
        given = capture(hardware, tried, response, sources, wiring, by, timeout=timeout)
        return Comparison(hardware, tried, response, given)

    comparison, used, closure = _simulate(closure, compared, tool, may_change=simulator is None)
    # After a broken handshake, rows need not belong to their samples: a replay shows nothing.
    causes = likely_causes(
        target,
        comparison,
        lambda other: not (comparison.fault or compared(other, used[-1]).differing),
    )
    reset = wiring.ports.get("rst", "")
    if not reset_low and reset.lower().endswith("n") and (comparison.first or comparison.fault):
        causes = (f"{reset} is active low: give --reset-low", *causes)
    remarks = []
    if absent := [n for n in ("rst", "in_valid", *hardware.ports) if n not in wiring.ports]:
        remarks.append(f"{top} has no {', '.join(absent)}, so that is not tested.")
    if closure.masked:
        remarks.append(f"Its outputs would not show that {'; or that '.join(closure.masked)}.")
    title = f"{top} in {' and '.join(name.title() for name in used)}"
    return Verdict("rtl", title, comparison, causes, tuple(remarks), closure)


def _simulate(
    closure: Closure,
    compared: Callable[[Vectors, Simulator], Comparison],
    tool: Simulator,
    *,
    may_change: bool,
) -> tuple[Comparison, list[Simulator], Closure]:
    """The comparison, the simulators that made it, and its coverage.

    Long directed sequences wait until the golden vectors pass in Icarus, which has X and Z, and
    then run in Verilator, if that can build the module and agrees so far.
    """
    if len(closure.vectors) - len(closure.golden) < _LONG_DIRECTED or tool == "verilator":
        return compared(closure.vectors, tool), [tool], closure
    short = compared(closure.golden, tool)
    if short.first or short.fault:
        return short, [tool], closure.cut_short("the golden vectors fail")
    try:
        if may_change and find_tool("verilator"):
            with suppress(InputError):
                long = compared(closure.vectors, "verilator")
                agreed = long.place[0] if long.place else long.rows
                if agreed >= short.rows:
                    return long, [tool, "verilator"], closure
        return compared(closure.vectors, tool), [tool], closure
    except ToolError as error:
        return short, [tool], closure.cut_short(str(error))


def _top(sources: Sources, usual: str) -> str:
    found = simulators.modules(sources)
    if usual in found or len(found) == 1:
        return usual if usual in found else found[0]
    choices = (
        f"one of {', '.join(found[:10])}" if found else "the module, since none is plain to see"
    )
    raise InputError(f"give --top with {choices}")
