"""From a design's μ and sample rate to the value of every part."""

import numpy as np

from gammahw.analog.solver.model import INPUT, Equations, Form, Model
from gammahw.analog.topologies import topology_of
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.series import decade, preferred, stocked
from gammahw.analog.topologies.summing import size_sum
from gammahw.design import Design
from gammahw.errors import InputError

RATES = (1e-6, 1e12)
"""The range of 1/RC, per second."""
MOST_MISS = 20
"""Given parts that miss μ by more than this factor are a slip, and not worth simulating."""


def complete_circuit(design: Design) -> Design:
    """The design with the capacitance filled in. The other parts follow from it and from μ."""
    return design.updated({"analog.capacitance": size_circuit(design).capacitance})


def size_circuit(design: Design) -> Circuit:
    """The circuit of a design that has a sample rate, and μ or a depth."""
    memory, spec = design.require_filter("a circuit"), design.analog
    sample_rate = design.signal.sample_rate
    if sample_rate is None or not (memory.mu or memory.depth):
        raise InputError("a circuit needs signal.sample_rate, and filter.mu or filter.depth")
    bare = Circuit(
        spec=spec,
        mu=memory.mu or memory.order / ((memory.depth or 0) * sample_rate),
        sample_rate=sample_rate,
        weights=np.array(memory.weights or (0.0,) * memory.order + (1.0,)),
        parts={},
    )
    if not RATES[0] <= bare.rate <= RATES[1]:
        raise InputError(
            f"1/RC = mu · sample_rate = {bare.rate:g} is outside {RATES[0]:g} to {RATES[1]:g}"
        )
    if spec.capacitance is not None:
        circuit = with_capacitance(bare, spec.capacitance)
        if not 1 / MOST_MISS <= (ratio := 1 + mu_error(circuit)) <= MOST_MISS:
            given = "analog.gm.bias" if spec.gm else "analog.resistance"
            raise InputError(
                f"analog.capacitance and {given} give {ratio:.3g} times the rate that the design "
                f"asks for, {bare.rate:g} per second: remove one, and it is derived"
            )
        return circuit
    wanted = topology_of(bare).capacitance(bare)
    if (series := stocked(spec.series)) is None:
        return with_capacitance(bare, preferred(wanted, None))
    # Of the capacitors near, take the one that best meets μ.
    near = [preferred(wanted * digits / 1000, series) for digits in (1000, *decade(series)[::-1])]
    near += [preferred(wanted * 1.2, series)]
    if wanted * bare.rate > 1e-6:
        near = [value for value in near if value * bare.rate >= 1e-6]
    circuits = [with_capacitance(bare, value) for value in near]
    return min(circuits, key=lambda circuit: round(abs(mu_error(circuit)), 9))


def with_capacitance(bare: Circuit, capacitance: float) -> Circuit:
    """A circuit that has no parts yet, with all of them sized around one capacitance."""
    topology = topology_of(bare)
    stages = topology.size(bare, capacitance)
    return bare.with_parts(**stages, **size_sum(bare, buffered=topology.buffered))


def mu_error(circuit: Circuit) -> float:
    """The share by which the parts miss μ, in the stage that misses it most."""
    errors = topology_of(circuit).rates(circuit) / circuit.rate - 1
    return round(float(errors[np.argmax(np.abs(errors))]), 12) + 0.0


def ideal_model(circuit: Circuit) -> Model:
    """The gamma memory that `circuit` is meant to be: the discrete one if it is switched."""
    equations = Equations(clock=circuit.clock)
    taps = [INPUT]
    for _ in range(circuit.order):
        held = equations.state()
        equations.drive(held, (taps[-1] - held) * (circuit.mu if circuit.clocked else circuit.rate))
        taps.append(held)
    terms = (tap * weight for tap, weight in zip(taps, circuit.weights, strict=True))
    return equations.model([*taps, sum(terms, Form())])
