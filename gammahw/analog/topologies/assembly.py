"""A whole circuit, memory and sum, as a SPICE subcircuit and, apart from it, as equations."""

from collections.abc import Iterable
from dataclasses import replace

import numpy as np

from gammahw.analog.solver.model import INPUT, Equations, Form, StateSpace
from gammahw.analog.spice.library import Library, vendor_part
from gammahw.analog.spice.text import Magnitudes, Subcircuit, comment, netlist_text, new_subcircuit
from gammahw.analog.topologies.amplifier import Amplifier, add_supplies, macromodel
from gammahw.analog.topologies.base import Modelled
from gammahw.analog.topologies.circuit import Circuit, signal_names
from gammahw.analog.topologies.components import GROUND
from gammahw.analog.topologies.input_stage import INPUT_PIN
from gammahw.arrays import Floats
from gammahw.design.analog import Dialect
from gammahw.errors import InputError
from gammahw.memories import memory_type
from gammahw.signals.rate import rate_text

SUBCIRCUIT = "gamma_memory"


def ideal_model(circuit: Circuit) -> StateSpace:
    """The memory and sum that `circuit` is meant to be: the discrete ones if it is clocked."""
    equations = Equations(clock=circuit.clock)
    taps = circuit.topology.ideal_taps(equations, circuit)
    return equations.model([*taps, _weighted(taps, circuit.ideal_weights)])


def circuit_model(circuit: Circuit) -> StateSpace:
    """The equations of a circuit or a batch of them, with the signals x0 to xK, then y.

    Args:
        circuit: One that is `modelled`.

    Raises:
        InputError: If it is not.
    """
    if not circuit.modelled:
        raise InputError(f"the built-in solver has no model of {circuit.unmodelled_part}")
    return approximate_model(circuit)


def approximate_model(circuit: Circuit) -> StateSpace:
    """The nearest that the built-in solver has to any circuit: for choosing scales and sweeps.

    `approximate_taps` stands in for a topology's model, and our macromodel for a vendor's
    op-amp. It gives no verdict on such a circuit.
    """
    equations = Equations(circuit.batch, clock=circuit.clock)
    return equations.model(_signals(equations, circuit))


def has_ideal_parts(circuit: Circuit) -> bool:
    """Whether none of its parts has a limit, so that the signal's level does not matter."""
    return circuit.modelled and not circuit.has_opamps and circuit_model(circuit).linear


def shortfall_model(circuit: Circuit) -> StateSpace:
    """The ideal memory's x0 to xK, and then what the y of `approximate_model` lacks of their sum
    with the weights that the parts give.
    """
    equations = Equations(clock=circuit.clock)
    taps = circuit.topology.ideal_taps(equations, circuit)
    ideal = _weighted(taps, circuit.summer.built_weights(circuit))
    return equations.model([*taps, ideal - _signals(equations, circuit)[-1]])


def _weighted(taps: list[Form], weights: Floats) -> Form:
    return sum((tap * weight for tap, weight in zip(taps, weights, strict=True)), Form())


def drive_model(circuit: Circuit) -> tuple[list[str], StateSpace]:
    """`approximate_model` with other signals: the volts of x0 and of each op-amp's output, which
    the list names, and then the amperes from each op-amp. The volts are those behind any output
    resistance.
    """
    equations = Equations(circuit.batch, clock=circuit.clock)
    _signals(equations, circuit)
    outputs, ohms = [*equations.amplifiers.values()], circuit.opamp.output_resistance or 0.0
    currents = [equations.current_from(output) for output in outputs]
    inner = [output + current * ohms for output, current in zip(outputs, currents, strict=True)]
    model = equations.model([equations.input, *inner, *currents])
    return ["the input", *(f"op-amp {name}" for name in equations.amplifiers)], model


def _signals(equations: Equations, circuit: Circuit) -> list[Form]:
    """Add the equations of the whole circuit, and return the input, x1 to xK and y."""
    topology = circuit.topology
    if circuit.input_stage:
        circuit.input_stage.model(equations, circuit)
    if isinstance(topology, Modelled):
        taps = topology.model_taps(equations, circuit)
    else:
        taps = topology.approximate_taps(equations, circuit)
    return [INPUT, *taps[1:], circuit.summer.output(equations, circuit, taps)]


def circuit_libraries(circuit: Circuit) -> list[Library]:
    """The user's files of models that the circuit's netlist includes."""
    libraries = circuit.topology.libraries(circuit)
    if circuit.has_vendor_opamps:
        return [*libraries, vendor_part(circuit.opamp).library]
    return libraries


def circuit_netlist(circuit: Circuit) -> Subcircuit:
    """One circuit as the subcircuit `gamma_memory`, with pins for the input, x1 to xK and y.

    Args:
        circuit: A single circuit, not a batch.

    Raises:
        InputError: If a file of models cannot be used, or a part's value is not finite.
    """
    topology, ports = circuit.topology, signal_names(circuit.order)
    netlist = new_subcircuit(SUBCIRCUIT, INPUT_PIN if circuit.input_stage else "x0", *ports[1:])
    libraries = circuit_libraries(circuit)
    definitions = "".join(library.include_line for library in libraries)
    add_supplies(netlist, circuit)
    if circuit.has_opamps and not circuit.has_vendor_opamps:
        definitions += f"{netlist_text(macromodel(circuit))}\n"
    if circuit.input_stage:
        circuit.input_stage.connect(netlist, circuit)
    topology.connect(netlist, circuit)
    circuit.summer.connect(netlist, circuit)
    pins = comment("Pins: the input x0, which wants a low-impedance source; each tap; their sum y.")
    if circuit.input_stage:
        pins = comment("Pins: the input; each tap; their sum y. The source and load are outside.")
    if circuit.stated_rate is None:
        pins += comment(f"The parts are sized for {rate_text(None)}: no sample rate is known.")
    text = definitions + pins + netlist_text(netlist)
    memory = in_place_of(circuit, SUBCIRCUIT, text, ports, libraries)
    return replace(
        memory,
        rate=max(memory.rate, float(topology.rates(circuit).max())),
        title=f"{memory_title(circuit)}: {topology.description}",
        magnitudes=replace(topology.magnitudes(circuit), volts=memory.magnitudes.volts),
        dialect=_dialect(circuit, libraries),
    )


def in_place_of(
    circuit: Circuit, name: str, text: str, ports: Iterable[str], libraries: Iterable[Library]
) -> Subcircuit:
    """Anyone's subcircuit, to be run with the rates, clock, levels and load of `circuit`."""
    return Subcircuit(
        name=name,
        text=text,
        ports=tuple(ports),
        rate=circuit.fastest_rate,
        clock=circuit.clock,
        temperature=circuit.spec.temperature,
        magnitudes=Magnitudes(volts=max(1.0, float(np.abs(circuit.weights).sum()))),
        files={library.file_name: library.data for library in libraries},
        pitch=circuit.pitch,
        input_level=circuit.input_level,
        output_level=circuit.output_level,
        terminations=circuit.terminations,
    )


def inverter_netlist(circuit: Circuit) -> Subcircuit:
    """A vendor's op-amp alone, at a gain of −10 on split supplies. Its junction is x1."""
    spec = circuit.spec.model_copy(update={"supply": None, "opamp": circuit.opamp})
    split, ports = replace(circuit, spec=spec), signal_names(1)
    netlist, library = new_subcircuit("inverter", *ports), vendor_part(circuit.opamp).library
    add_supplies(netlist, split)
    netlist.R("in", "x0", "x1", 1e4)
    netlist.R("back", "x1", "y", 1e5)
    Amplifier("1", circuit.opamp).connect(netlist, split, GROUND, "x1", "y")
    return Subcircuit(
        name="inverter",
        text=library.include_line + netlist_text(netlist),
        ports=tuple(ports),
        rate=circuit.rate,
        temperature=circuit.spec.temperature,
        files={library.file_name: library.data},
        dialect=_dialect(circuit, [library]),
    )


def memory_title(circuit: Circuit) -> str:
    """Its memory, as a heading."""
    title = memory_type(circuit.topology.memory).title
    return f"{title[0].upper()}{title[1:]} memory of order {circuit.order}"


def _dialect(circuit: Circuit, libraries: list[Library]) -> Dialect:
    if circuit.has_vendor_opamps and circuit.opamp.dialect:
        return circuit.opamp.dialect
    return "pspice" if any(library.dialect == "pspice" for library in libraries) else "spice"
