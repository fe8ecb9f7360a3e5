"""The checks of `rtl --device`: the fit, the clock, the sample rate and the synthesized netlist."""

from dataclasses import dataclass, replace
from functools import partial
from itertools import count
from pathlib import Path

from gammahw.background import in_background
from gammahw.codegen.axi.layout import BusLayout
from gammahw.codegen.folding.schedule import clocks_per_sample, schedule
from gammahw.codegen.ports import Hardware
from gammahw.design.values import show_si
from gammahw.errors import GammaError
from gammahw.files import write_file, write_files
from gammahw.graph.cost import cost
from gammahw.graph.devices import Device
from gammahw.hwverify import place_route, simulators
from gammahw.hwverify.generated import Generated
from gammahw.hwverify.place_route import Placement
from gammahw.hwverify.simulators import Simulator, Sources
from gammahw.hwverify.testbench import render_testbench
from gammahw.hwverify.tool_checks import not_run, run_testbench, tool_check
from gammahw.hwverify.wiring import HANDSHAKE, Wiring
from gammahw.results import Check
from gammahw.unfinished import scratch_folder


@dataclass(frozen=True)
class Implementation:
    """A module on a device.

    Attributes:
        clock: The clock that it is to run at, in hertz.
        clocks: The most clocks from one sample to the next.
        placement: What nextpnr made of it, if that ran.
    """

    device: Device
    clock: float
    clocks: int
    placement: Placement | None = None

    @property
    def fastest_clock(self) -> float | None:
        return self.placement.fastest_clock if self.placement else None

    def data(self) -> dict[str, object]:
        fastest = self.fastest_clock
        return {
            "name": self.device.name,
            "resources": self.placement and self.placement.resources,
            "clock": self.clock,
            "samples_per_second": self.clock / self.clocks,
            "fastest_clock": fastest,
            "nextpnr_clock": self.placement and self.placement.nextpnr_clock,
            "most_samples_per_second": fastest and fastest / self.clocks,
        }


def fewest_multipliers(hardware: Hardware, device: Device, clocks: float) -> int | None:
    """The fewest multipliers with which a sample takes at most that many clocks.

    If no folded form is so fast, it is None for the parallel form, provided that the device has a
    DSP for each of its products. Otherwise it is the number that comes closest.
    """
    tried: dict[int, int] = {}
    for multipliers in count(1):
        plan = schedule(replace(hardware, multipliers=multipliers))
        if plan.clocks <= clocks:
            return multipliers
        tried[multipliers] = plan.clocks
        if len(plan.multipliers) < multipliers or multipliers == device.dsps:
            break
    if cost(hardware.graph).multipliers <= device.dsps:
        return None
    return min(tried, key=tried.__getitem__)


def sample_rate_check(hardware: Hardware, clock: float, sample_rate: float) -> Check:
    """Whether the module keeps up with its signal at a clock. It needs no tool."""
    clocks = clocks_per_sample(hardware)
    needed = show_si(sample_rate * clocks, "Hz")
    return Check.at_least(
        "sample_rate",
        clock / clocks,
        sample_rate,
        unit="Hz",
        detail=f"{clocks:,} clock{'s' if clocks > 1 else ''} a sample at {show_si(clock, 'Hz')}",
        advice=f"It needs a clock of {needed}, more rtl.multipliers, or a smaller design.",
    )


def device_checks(
    generated: Generated,
    device: Device,
    clock: float,
    simulator: str | None,
    bus: BusLayout | None = None,
) -> tuple[list[Check], Placement | None]:
    """The checks that need the device's tools, and what those made of the module."""
    tool = simulators.choose(simulator, heavy=True)
    hardware = generated.hardware
    limits = {"fit": 100.0, "clock": clock / 1e6, "netlist": 0.0}
    with scratch_folder() as folder:
        write_files(folder, generated.files())
        simulate = partial(_netlist, generated, folder, device, tool, bus)
        try:
            place_route.synthesize(folder / f"{hardware.name}.sv", hardware, device, bus)
            with in_background(
                "Simulating the netlist", partial(tool_check, "netlist", simulate)
            ) as simulated:
                placement = place_route.place_and_route(folder, device, clock)
                netlist = simulated()
        except GammaError as error:
            return [not_run(name, error, limit=limit) for name, limit in limits.items()], None
    checks = [_fit(placement, device)]
    if placement.fastest_clock:
        checks.append(_clock(placement, clock))
    return [*checks, netlist], placement


def _fit(placement: Placement, device: Device) -> Check:
    resources = placement.resources
    shares = {kind: 100 * use.used / use.available for kind, use in resources.items()}
    scarcest = max(shares, key=shares.__getitem__)
    detail = f"{device.title}: {placement.usage()}"
    fewer = "fewer rtl.multipliers, " if scarcest == "DSPs" else ""
    advice = f"It takes too many {scarcest}: try {fewer}narrower formats or a larger device."
    if placement.failure and shares[scarcest] <= 100:
        return Check("fit", "fail", shares[scarcest], 100, "%", detail, placement.failure)
    return Check.at_most("fit", shares[scarcest], 100, unit="%", detail=detail, advice=advice)


def _clock(placement: Placement, clock: float) -> Check:
    assert placement.fastest_clock and placement.nextpnr_clock
    fastest, reported = placement.fastest_clock / 1e6, placement.nextpnr_clock / 1e6
    detail = "the fastest clock after routing"
    if round(fastest, 1) < round(reported, 1):
        detail += f"; nextpnr's {reported:.1f} MHz leaves out the delay inside the DSPs"
    return Check.at_least(
        "clock",
        fastest,
        clock / 1e6,
        unit="MHz",
        detail=detail,
        advice="Give a slower --clock, narrower formats, or a faster device.",
    )


def _netlist(
    generated: Generated, folder: Path, device: Device, simulator: Simulator, bus: BusLayout | None
) -> tuple[int, str]:
    hardware, vectors = generated.hardware, generated.vectors
    ports = (*hardware.inputs, *place_route.connected_outputs(hardware, bus))
    names = (*HANDSHAKE, *(port.name for port in ports))
    bench = render_testbench(
        hardware, vectors, Wiring(hardware.name, {name: name for name in names})
    )
    files = [write_file(folder / f"{hardware.name}_tb.sv", bench), folder / place_route.NETLIST]
    if device.modelled:
        files.append(place_route.cell_models(device))
    sources = Sources(tuple(files), defines={"NO_ICE40_DEFAULT_ASSIGNMENTS": "1"})
    faults, finding = run_testbench(sources, generated, simulator)
    level = "the device's cells" if device.modelled else "Yosys's netlist before mapping"
    return faults, f"{level}: {finding}"
