"""The ways to build a memory. Each gives a SPICE subcircuit and, apart from it, a model."""

import numpy as np

from gammahw.analog.solver.model import Equations, Model
from gammahw.analog.spice.library import vendor_part
from gammahw.analog.spice.text import (
    Magnitudes,
    Subcircuit,
    comment,
    netlist_text,
    new_subcircuit,
    remark,
)
from gammahw.analog.topologies.base import Topology
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.analog.topologies.gm_c import GmC
from gammahw.analog.topologies.ladders import Buffered, Passive
from gammahw.analog.topologies.opamp import OpAmpLadder, add_supplies, macromodel
from gammahw.analog.topologies.summing import add_sum, weighted_sum
from gammahw.analog.topologies.switched import SwitchedCap

TOPOLOGIES: dict[str, Topology] = {
    "buffered": Buffered(),
    "passive": Passive(),
    "opamp": OpAmpLadder(),
    "gm-c": GmC(),
    "switched-cap": SwitchedCap(),
}


def topology_of(circuit: Circuit) -> Topology:
    return TOPOLOGIES[circuit.spec.topology]


def circuit_model(circuit: Circuit) -> Model:
    """The equations of a circuit or a batch of them. Its signals are x0 to xK, then y.

    Our macromodel stands in for a vendor's op-amp, so see `circuit.modelled` before trusting it.
    """
    equations = Equations(circuit.batch, clock=circuit.clock)
    taps = topology_of(circuit).taps(equations, circuit)
    return equations.model([*taps, weighted_sum(equations, circuit, taps)])


def circuit_netlist(circuit: Circuit) -> Subcircuit:
    """One circuit as the subcircuit `gamma_memory`, with the pins x0 to xK, then y."""
    topology, ports = topology_of(circuit), signal_names(circuit.order)
    netlist = new_subcircuit("gamma_memory", *ports)
    if not circuit.modelled:
        add_supplies(netlist, circuit)
    topology.shared(netlist, circuit)
    for tap in range(1, circuit.order + 1):
        remark(netlist, f"Stage {tap}")
        topology.stage(netlist, circuit, tap)
    add_sum(netlist, circuit)
    text = comment("Pins: the input x0, which wants a low-impedance source; each tap; their sum y.")
    files, dialect = {}, circuit.opamp.dialect
    if not circuit.modelled:
        library = vendor_part(circuit.opamp).library
        text, files = library.include_line + text, {library.file_name: library.data}
        dialect = dialect or library.dialect
    elif circuit.spec.has_opamps:
        text = f"{netlist_text(macromodel(circuit))}\n{text}"
    return Subcircuit(
        name="gamma_memory",
        text=text + netlist_text(netlist),
        ports=tuple(ports),
        rate=max(circuit.rate, float(topology.rates(circuit).max())),
        title=f"Gamma memory of order {circuit.order}: {topology.description}",
        clock=circuit.clock,
        temperature=circuit.spec.temperature,
        magnitudes=_magnitudes(circuit),
        files=files,
        dialect=dialect or "spice",
    )


def _magnitudes(circuit: Circuit) -> Magnitudes:
    farads = float(max(circuit.parts.get("sampling", circuit.parts["capacitance"])))
    return Magnitudes(
        volts=max(1.0, float(np.abs(circuit.weights).sum())),
        amperes=farads * (100 * circuit.sample_rate if circuit.clocked else circuit.rate),
        coulombs=farads if circuit.clocked else 0.0,
    )
