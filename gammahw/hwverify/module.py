"""A user's module, run on the golden vectors."""

from collections.abc import Mapping

from gammahw.errors import InputError
from gammahw.hwverify import simulators
from gammahw.hwverify.causes import likely_causes
from gammahw.hwverify.comparison import Comparison
from gammahw.hwverify.simulators import Sources
from gammahw.hwverify.target import Target
from gammahw.hwverify.testbench import capture
from gammahw.hwverify.vectors import Vectors, respond
from gammahw.hwverify.verdict import Verdict
from gammahw.hwverify.wiring import connect, identifier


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
) -> Verdict:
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
    vectors = wiring.fitted(target.golden(samples))

    def compared(tried: Vectors) -> Comparison:
        response = respond(hardware, tried)
        given = capture(hardware, tried, response, sources, wiring, tool, timeout=timeout)
        return Comparison(hardware, tried, response, given)

    comparison = compared(vectors)
    # After a broken handshake, rows need not belong to their samples: a replay shows nothing.
    causes = likely_causes(
        target, comparison, lambda other: not (comparison.fault or compared(other).differing)
    )
    reset = wiring.ports.get("rst", "")
    if not reset_low and reset.lower().endswith("n") and (comparison.first or comparison.fault):
        causes = (f"{reset} is active low: give --reset-low", *causes)
    absent = [name for name in ("rst", "in_valid", *hardware.ports) if name not in wiring.ports]
    remarks = [f"{top} has no {', '.join(absent)}, so that is not tested."] * bool(absent)
    title = f"{top} in {tool.title()}"
    coverage = target.search.coverage(vectors)
    return Verdict("rtl", title, comparison, causes, tuple(remarks), coverage)


def _top(sources: Sources, usual: str) -> str:
    found = simulators.modules(sources)
    if usual in found or len(found) == 1:
        return usual if usual in found else found[0]
    choices = (
        f"one of {', '.join(found[:10])}" if found else "the module, since none is plain to see"
    )
    raise InputError(f"give --top with {choices}")
