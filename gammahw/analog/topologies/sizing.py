"""From a design's μ and sample rate to the value of every part."""

from dataclasses import replace

import numpy as np

from gammahw.analog.topologies.amplifier import Amplifier
from gammahw.analog.topologies.base import Topology
from gammahw.analog.topologies.circuit import Circuit, Requirements
from gammahw.analog.topologies.input_stage import size_input_stage
from gammahw.analog.topologies.registry import topology_of
from gammahw.analog.topologies.series import decade, preferred, stocked
from gammahw.analog.topologies.summing import size_summer
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.memories import memory_of
from gammahw.signals import rate

RATES = (1e-6, 1e12)
"""The range of 1/RC, per second."""
MOST_MISS = 20
"""Given parts that miss μ by more than this factor are a mistake, and not worth simulating."""


def complete_circuit(design: Design) -> Design:
    """The design with the capacitance filled in. The other parts follow from it and from μ.

    Args:
        design: As `size_circuit` takes it.

    Raises:
        InputError: As `size_circuit` does.
    """
    return design.updated({"analog.capacitance": size_circuit(design).capacitance})


def size_circuit(design: Design, *, summed: bool = True) -> Circuit:
    """The circuit of a design.

    Args:
        design: A filter with μ or a depth. With no sample rate, one is assumed.
        summed: False sizes the memory alone, for weights that are not yet known.

    Raises:
        InputError: If it lacks those, has no circuit, or asks what its topology cannot give.
    """
    topology, required, spec = topology_of(design), _requirements(design), design.analog
    if topology.on_chip:
        board = spec.model_copy(update={"supply": None})
        required = replace(required, spec=board, chip_supply=spec.supply)
    if not summed:
        required = replace(required, weights=0 * required.weights)
    if spec.capacitance is not None:
        circuit = build_circuit(topology, required, spec.capacitance)
        if not 1 / MOST_MISS <= (ratio := 1 + mu_error(circuit)) <= MOST_MISS:
            given = circuit.topology.rate_key(spec) or "the parts that go with it"
            raise InputError(
                f"analog.capacitance and {given} give {ratio:.3g} times the rate that the design "
                f"asks for, {required.rate:g} per second: remove one, and it is derived"
            )
        return circuit
    wanted = topology.usual_capacitance(required)
    if (series := stocked(spec.series)) is None:
        return build_circuit(topology, required, preferred(wanted, None))
    # Of the capacitors near, take the one that best meets μ.
    near = [preferred(wanted * digits / 1000, series) for digits in (1000, *decade(series)[::-1])]
    near += [preferred(wanted * 1.2, series)]
    if wanted * required.rate > 1e-6:
        near = [value for value in near if value * required.rate >= 1e-6]
    circuits = [build_circuit(topology, required, value) for value in near]
    return min(circuits, key=lambda circuit: round(abs(mu_error(circuit)), 9))


def _requirements(design: Design) -> Requirements:
    memory, sample_rate = design.require_filter("a circuit"), rate.sample_rate(design)
    if not (memory.mu or memory.depth):
        raise InputError("a circuit needs filter.mu or filter.depth")
    spec = design.analog
    if spec.weights is not None and len(spec.weights) != memory.order + 1:
        raise InputError(
            f"order {memory.order} takes {memory.order + 1} analog.weights, not "
            f"{len(spec.weights)}: remove them and analog.rate, and both are derived"
        )
    if spec.ideal_weights is not None and len(spec.ideal_weights) != len(spec.weights or ()):
        raise InputError("analog.ideal_weights go with as many analog.weights: remove them")
    mu = memory.mu or memory.order / ((memory.depth or 0) * sample_rate)
    discrete = memory_of(design)
    twin = discrete.twin(discrete.values(memory.model_copy(update={"mu": mu})))
    required = Requirements(
        spec=spec,
        mu=spec.rate / sample_rate if spec.rate else twin.rate,
        gain=twin.gain,
        pitch=twin.pitch,
        sample_rate=sample_rate,
        stated_rate=design.signal.sample_rate,
        offset=design.signal.offset or 0.0,
        weights=np.array(spec.weights or memory.weights or (0.0,) * memory.order + (1.0,)),
    )
    if not RATES[0] <= required.rate <= RATES[1]:
        source = "analog.rate" if spec.rate else "mu · sample_rate"
        raise InputError(
            f"1/RC = {source} = {required.rate:g} is outside {RATES[0]:g} to {RATES[1]:g}"
        )
    return required


def build_circuit(topology: type[Topology], required: Requirements, capacitance: float) -> Circuit:
    """A circuit with all of its parts sized around one capacitance.

    Args:
        topology: The way to build the memory.
        required: What the design asks for.
        capacitance: That of the first stage, in farads.

    Raises:
        InputError: If the topology or the sum cannot give what is asked.
    """
    memory = topology(required, capacitance)
    summer = size_summer(required, memory)
    opamps = sum(
        isinstance(each, Amplifier) for each in (*memory.components(), *summer.components())
    )
    return Circuit(
        spec=required.spec,
        mu=required.mu,
        gain=required.gain,
        pitch=required.pitch,
        sample_rate=required.sample_rate,
        stated_rate=required.stated_rate,
        offset=required.offset,
        chip_supply=required.chip_supply,
        weights=required.weights,
        topology=memory,
        summer=summer,
        input_stage=size_input_stage(required, opamps),
    )


def at_scale(circuit: Circuit, scale: float | None) -> Circuit:
    """A nominal circuit for other volts a unit, on which the resistors of a level shift depend."""
    changed = replace(circuit, spec=circuit.spec.model_copy(update={"scale": scale}))
    if changed.input_level == circuit.input_level:
        return changed
    return build_circuit(type(circuit.topology), changed, circuit.capacitance)


def mu_error(circuit: Circuit) -> float:
    """The fraction by which the parts of `circuit` miss μ, in the stage that misses it most."""
    errors = circuit.topology.rates(circuit) / circuit.rate - 1
    return round(float(errors[np.argmax(np.abs(errors))]), 12) + 0.0
