"""A whole circuit, memory and sum, as a SPICE subcircuit and, apart from it, as equations."""

from dataclasses import replace

import numpy as np

from gammahw.analog.solver.model import Equations, Form, StateSpace
from gammahw.analog.spice.library import Library, vendor_part
from gammahw.analog.spice.text import Subcircuit, comment, netlist_text, new_subcircuit
from gammahw.analog.topologies.amplifier import add_supplies, macromodel
from gammahw.analog.topologies.base import Modelled
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.design.analog import Dialect
from gammahw.errors import InputError
from gammahw.memories import memory_type
from gammahw.signals.rate import rate_text

SUBCIRCUIT = "gamma_memory"


def ideal_model(circuit: Circuit) -> StateSpace:
    """The memory and sum that `circuit` is meant to be: the discrete ones if it is clocked."""
    equations = Equations(clock=circuit.clock)
    taps = circuit.topology.ideal_taps(equations, circuit)
    terms = (tap * weight for tap, weight in zip(taps, circuit.weights, strict=True))
    return equations.model([*taps, sum(terms, Form())])


def circuit_model(circuit: Circuit) -> StateSpace:
    """The equations of a circuit or a batch of them, with the signals x0 to xK, then y.

    Args:
        circuit: One that is `modelled`.

    Raises:
        InputError: If it is not.
    """
    if not circuit.modelled:
        raise InputError(f"the built-in solver has no model of {unmodelled_part(circuit)}")
    return approximate_model(circuit)


def approximate_model(circuit: Circuit) -> StateSpace:
    """The nearest that the built-in solver has to any circuit: for choosing scales and sweeps.

    `approximate_taps` stands in for a topology's model, and our macromodel for a vendor's
    op-amp. It gives no verdict on such a circuit.
    """
    equations, signals = _equations(circuit)
    return equations.model(signals)


def drive_model(circuit: Circuit) -> tuple[list[str], StateSpace]:
    """`approximate_model` with other signals: the volts of x0 and of each op-amp's output, which
    the list names, and then the amperes from each op-amp.
    """
    equations, signals = _equations(circuit)
    outputs = [*equations.amplifiers.values()]
    model = equations.model([signals[0], *outputs, *map(equations.current_from, outputs)])
    return ["the input", *(f"op-amp {name}" for name in equations.amplifiers)], model


def _equations(circuit: Circuit) -> tuple[Equations, list[Form]]:
    equations, topology = Equations(circuit.batch, clock=circuit.clock), circuit.topology
    if isinstance(topology, Modelled):
        taps = topology.model_taps(equations, circuit)
    else:
        taps = topology.approximate_taps(equations, circuit)
    return equations, [*taps, circuit.summer.output(equations, circuit, taps)]


def unmodelled_part(circuit: Circuit) -> str:
    """In words, what keeps a circuit that is not `modelled` from the built-in solver."""
    if circuit.topology.has_model:
        return "a vendor's op-amp"
    return f"the {circuit.topology.description}"


def circuit_libraries(circuit: Circuit) -> list[Library]:
    """The user's files of models that the circuit's netlist includes."""
    libraries = circuit.topology.libraries(circuit)
    if circuit.has_vendor_opamps:
        return [*libraries, vendor_part(circuit.opamp).library]
    return libraries


def circuit_netlist(circuit: Circuit) -> Subcircuit:
    """One circuit as the subcircuit `gamma_memory`, with the pins x0 to xK, then y.

    Args:
        circuit: A single circuit, not a batch.

    Raises:
        InputError: If a file of models cannot be used, or a part's value is not finite.
    """
    topology, ports = circuit.topology, signal_names(circuit.order)
    netlist, libraries = new_subcircuit(SUBCIRCUIT, *ports), circuit_libraries(circuit)
    definitions = "".join(library.include_line for library in libraries)
    if circuit.has_vendor_opamps:
        add_supplies(netlist, circuit)
    elif circuit.has_opamps:
        definitions += f"{netlist_text(macromodel(circuit))}\n"
    topology.connect(netlist, circuit)
    circuit.summer.connect(netlist, circuit)
    pins = comment("Pins: the input x0, which wants a low-impedance source; each tap; their sum y.")
    if circuit.stated_rate is None:
        pins += comment(f"The parts are sized for {rate_text(None)}: no sample rate is known.")
    volts = max(1.0, float(np.abs(circuit.weights).sum()))
    memory = memory_title(circuit)
    return Subcircuit(
        name=SUBCIRCUIT,
        text=definitions + pins + netlist_text(netlist),
        ports=tuple(ports),
        rate=max(circuit.rate * max(circuit.pitch, 1.0), float(topology.rates(circuit).max())),
        title=f"{memory}: {topology.description}",
        clock=circuit.clock,
        temperature=circuit.spec.temperature,
        magnitudes=replace(topology.magnitudes(circuit), volts=volts),
        files={library.file_name: library.data for library in libraries},
        dialect=_dialect(circuit, libraries),
        pitch=circuit.pitch,
    )


def memory_title(circuit: Circuit) -> str:
    """Its memory, as a heading."""
    title = memory_type(circuit.topology.memory).title
    return f"{title[0].upper()}{title[1:]} memory of order {circuit.order}"


def _dialect(circuit: Circuit, libraries: list[Library]) -> Dialect:
    if circuit.has_vendor_opamps and circuit.opamp.dialect:
        return circuit.opamp.dialect
    return "pspice" if any(library.dialect == "pspice" for library in libraries) else "spice"
