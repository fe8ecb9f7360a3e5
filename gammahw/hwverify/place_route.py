"""Synthesis, placement and routing for a device, by YoWASP's builds of Yosys and nextpnr."""

import json
import re
import sys
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from importlib.util import find_spec
from pathlib import Path

from gammahw.codegen.axi.layout import BusLayout
from gammahw.codegen.axi.printer import bus_files
from gammahw.codegen.ports import Hardware, Port
from gammahw.errors import ToolError
from gammahw.files import write_file
from gammahw.graph.devices import Device
from gammahw.hwverify.ice40_timing import Paths
from gammahw.tools import run_tool

NETLIST = "netlist.v"
"""The file in which `synthesize` leaves the module's netlist."""

_INSTALL = "pip install 'gammahw[devices]'"
_SECONDS = 1800.0
_HANDSHAKE = ".clk, .rst, .in_valid, .in_ready, .out_valid"
_AXI_HANDSHAKE = (
    ".aclk(clk), .aresetn(!rst), .s_axis_tvalid(in_valid), .s_axis_tready(in_ready), "
    ".m_axis_tvalid(out_valid)"
)


@dataclass(frozen=True)
class Usage:
    """How many of one kind of resource a design takes, and how many the device has."""

    used: int
    available: int


@dataclass(frozen=True)
class Placement:
    """What nextpnr made of a design.

    Attributes:
        resources: The logic cells, DSPs and RAMs, and any other kind of which there are too few.
        fastest_clock: In hertz. None if the design could not be placed and routed.
        failure: Why not, if every resource suffices.
        nextpnr_clock: What nextpnr itself reports, which may leave out the delay inside DSPs.
    """

    resources: Mapping[str, Usage]
    fastest_clock: float | None
    failure: str = ""
    nextpnr_clock: float | None = None

    def usage(self) -> str:
        """The resources in words."""
        uses = self.resources.items()
        return ", ".join(f"{use.used:,} of {use.available:,} {kind}" for kind, use in uses)


def connected_outputs(hardware: Hardware, bus: BusLayout | None = None) -> list[Port]:
    """The outputs that a product would use. Only a bus uses those that show the coefficients."""
    if bus:
        return list(hardware.outputs)
    signals = hardware.graph.signals.values()
    watched = {key for each in signals if each.role == "coefficient" for key in each.outputs}
    return [port for port in hardware.outputs if port.key not in watched]


def harness(
    module: str, inputs: Sequence[Port], outputs: Sequence[Port], handshake: str = _HANDSHAKE
) -> str:
    """A top module with seven pins, so that any design fits a package and none of it is idle."""
    wires, start = [], 0
    for port in inputs:
        wires.append(f".{port.name}(shifted[{start} +: {port.width}])")
        start += port.width
    wires += [f".{port.name}" for port in outputs]
    lines = [
        "module harness (",
        "  input logic clk, rst, in_valid, serial, output logic in_ready, out_valid, parity",
        ");",
        f"  logic [{start - 1}:0] shifted;",
        *(f"  wire [{port.width - 1}:0] {port.name};" for port in outputs),
        f"  always_ff @(posedge clk) shifted <= {start}'({{shifted, serial}});",
        f"  always_ff @(posedge clk) parity <= ^{{{', '.join(port.name for port in outputs)}}};",
        f"  {module} core ({handshake}, {', '.join(wires)});",
        "endmodule",
    ]
    return "\n".join(lines) + "\n"


def synthesize(
    path: Path, hardware: Hardware, device: Device, bus: BusLayout | None = None
) -> None:
    """Map the module in `path` to a device's cells, inside a harness, for `place_and_route`.

    The folder also gets `NETLIST`: the module alone, with only its `connected_outputs`. On a device
    whose cells lack models, that is written before they are mapped. With a `bus`, the harness
    holds the module in its wrapper.

    Raises:
        ToolError: Yosys is missing, or fails.
    """
    module, outputs = hardware.name, connected_outputs(hardware, bus)
    top = harness(module, hardware.inputs, outputs)
    if bus:
        top = bus_files(bus)[f"{bus.name}.sv"] + harness(bus.name, *bus.pins(), _AXI_HANDSHAKE)
    write_file(path.with_name("harness.sv"), top)
    synth = f"synth_{device.family} {device.synthesis} -top harness"
    written = f"select {module}; write_verilog -noattr -selected {NETLIST}; select -clear"
    steps = [
        f"read_verilog -sv {path.name}",
        *(f"delete -output {module}/{p.name}" for p in hardware.outputs if p not in outputs),
        f"setattr -mod -set keep_hierarchy 1 {module}",
        "read_verilog -sv harness.sv",
    ]
    if device.modelled:
        steps += [f"{synth} -json placed.json", written]
    else:
        steps += ["design -save source", f"{synth} -nodsp -run :map_ram"]
        steps += ["maccmap -unmap; techmap t:$alu", written]  # no simulator knows these cells
        steps += ["design -load source", f"{synth} -json placed.json"]
    failed, log = _run("yosys", ["-q", "-p", "; ".join(steps)], path.parent, "Synthesizing")
    if failed:
        raise ToolError(f"Yosys cannot synthesize {path.name}: {log.strip()[-400:]}")


def place_and_route(folder: Path, device: Device, clock: float | None) -> Placement:
    """Place and route what `synthesize` left in a folder, aiming for `clock` in hertz.

    Raises:
        ToolError: nextpnr is missing, or stops before it has counted the cells.
    """
    options = [*device.part, "--json", "placed.json", "--report", "timing.json", "--seed", "1"]
    options += ["--timing-allow-fail", *(["--freq", f"{clock / 1e6:.9g}"] if clock else [])]
    if not device.times_dsps:
        options += ["--sdf", "routed.sdf", "--write", "routed.json"]
    failed, log = _run(f"nextpnr-{device.family}", options, folder, "Placing and routing")
    counted = {
        kind: Usage(int(used), int(available))
        for kind, used, available in re.findall(r"(?m)^Info:\s+(\w+):\s+(\d+)/\s*(\d+)\s", log)
    }
    errors = " ".join(re.findall(r"(?m)^ERROR: (.*)", log))[:300]
    if not counted or (failed and not errors):
        raise ToolError(f"nextpnr failed: {errors or log.strip()[-400:]}")
    resources = {title: counted.pop(kind) for title, kind in device.resources.items()}
    resources |= {kind: use for kind, use in counted.items() if use.used > use.available}
    if failed:
        return Placement(resources, None, errors)
    clocks = json.loads(_text(folder / "timing.json"))["fmax"]
    fastest = reported = 1e6 * min(each["achieved"] for each in clocks.values())
    if not device.times_dsps:
        paths = Paths(_text(folder / "routed.sdf"))
        paths.add_dsps(json.loads(_text(folder / "routed.json")))
        fastest = min(reported, 1e12 / paths.longest())
    return Placement(resources, fastest, nextpnr_clock=reported)


def _text(path: Path) -> str:
    return path.read_text(encoding="utf-8")


def cell_models(device: Device) -> Path:
    """Yosys's simulation models of a device's cells."""
    return _package("yosys") / "share" / device.family / "cells_sim.v"


def _package(tool: str) -> Path:
    found = find_spec(f"yowasp_{tool.replace('-', '_')}")
    if found is None or found.origin is None:
        raise ToolError(f"yowasp-{tool} is not installed; install it with: {_INSTALL}")
    return Path(found.origin).parent


def _run(tool: str, arguments: Sequence[str], folder: Path, label: str) -> tuple[bool, str]:
    """Whether a tool failed, and its log. It runs in this Python, so it need not be on PATH."""
    package, entry = _package(tool).name, f"run_{tool.replace('-', '_')}"
    script = f"import sys, {package}; sys.exit({package}.{entry}(sys.argv[1:]))"
    command = [sys.executable, "-c", script, *arguments]
    done = run_tool(command, folder=folder, timeout=_SECONDS, label=label, name=tool)
    return done.returncode != 0, done.stdout
