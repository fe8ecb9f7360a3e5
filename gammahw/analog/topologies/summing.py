"""The weighted sum of the taps: ideal, or two inverting op-amps.

The first op-amp sums the taps of positive weight. The second sums its output with the taps of
negative weight, so that each comes out with its own sign.
"""

import numpy as np

from gammahw.analog.solver.model import Equations, Form
from gammahw.analog.spice.text import Netlist, number, remark
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.opamp import Amplifier, add_opamp, opamp_output
from gammahw.analog.topologies.series import preferred
from gammahw.arrays import Floats
from gammahw.design.values import show_si
from gammahw.errors import InputError

FEEDBACK = 10e3
LEAST_WEIGHT = 1e-5
"""A weight below this share of the largest gets no resistor."""
_SETTLING = 16


def size_sum(circuit: Circuit, *, buffered: bool) -> dict[str, Floats]:
    """The parts of the sum. Unless the taps are `buffered`, each gets a follower."""
    weights, series = np.abs(circuit.weights), circuit.spec.series
    if circuit.spec.summing == "ideal" or not weights.any():
        return {"weight": circuit.weights}
    if circuit.clocked and circuit.modelled:
        _require_settling(circuit)
    # The smallest resistor is 10 kΩ to 100 kΩ, a light load for the tap before it.
    feedback = preferred(FEEDBACK * 10 ** np.ceil(np.log10(weights.max()) - 1e-9), None)
    kept = weights > LEAST_WEIGHT * weights.max()
    summing = np.full(len(weights), np.inf)
    summing[kept] = [preferred(feedback / weight, series) for weight in weights[kept]]
    parts = {
        "summing": summing,
        "feedback": np.full(3, feedback),
        "sum_offset": np.full(2, circuit.opamp.offset),
    }
    if not buffered:
        parts["follower_offset"] = np.full(circuit.order, circuit.opamp.offset)
    return parts


def _require_settling(circuit: Circuit) -> None:
    """The model of a switched circuit takes the sum as settled, after half a period."""
    noise_gain = 2 + np.abs(circuit.weights).sum()
    needed = _SETTLING * noise_gain * circuit.sample_rate / np.pi
    if circuit.opamp.gbw < needed:
        raise InputError(
            f"the summing op-amps cannot settle within a clock period: analog.opamp.gbw is "
            f"{show_si(circuit.opamp.gbw, 'Hz')}, and needs {show_si(needed, 'Hz')} or more"
        )


def summed_taps(circuit: Circuit) -> tuple[list[int], list[int]]:
    """The taps that feed the first op-amp, and those that feed the second."""
    fitted = np.isfinite(circuit.parts["summing"]).reshape(-1, circuit.order + 1).all(axis=0)
    first, second = (np.flatnonzero(fitted & (sign * circuit.weights > 0)) for sign in (1, -1))
    return first.tolist(), second.tolist()


def built_weights(circuit: Circuit) -> Floats:
    """The weights that the parts of one circuit give, were its op-amps perfect."""
    if "weight" in circuit.parts:
        return circuit.parts["weight"]
    first, link, last = circuit.parts["feedback"]
    return np.where(circuit.weights > 0, first / link, -1.0) * last / circuit.parts["summing"] + 0.0


def add_sum(netlist: Netlist, circuit: Circuit) -> None:
    """The elements from the taps to node y."""
    if "weight" in circuit.parts:
        remark(netlist, "Ideal weighted sum: a current for each tap, into 1 ohm.")
        for tap in np.flatnonzero(circuit.parts["weight"]).tolist():
            netlist.VCCS(f"w{tap}", 0, "sum", f"x{tap}", 0, number(circuit.part("weight", tap)))
        netlist.VCCS("load", "sum", 0, "sum", 0, 1)
        netlist.VCVS("y", "y", 0, "sum", 0, 1)
        return

    def summer(index: int, taps: list[int], junction: str, output: str) -> None:
        for tap in taps:
            node = f"x{tap}"
            if tap and "follower_offset" in circuit.parts:
                node = f"f{tap}"
                add_opamp(netlist, circuit, node, (f"x{tap}", node, node), _follower(circuit, tap))
            netlist.R(f"w{tap}", node, junction, number(circuit.part("summing", tap)))
        netlist.R(f"f{output}", junction, output, number(circuit.part("feedback", 2 * index)))
        add_opamp(netlist, circuit, output, ("0", junction, output), _summer(circuit, index))

    positive, negative = summed_taps(circuit)
    if positive:
        remark(netlist, "p is minus the sum of the taps of positive weight.")
        summer(0, positive, "jp", "p")
        netlist.R("link", "p", "jy", number(circuit.part("feedback", 1)))
    remark(netlist, "y inverts p, if there is one, and the taps of negative weight.")
    summer(1, negative, "jy", "y")


def weighted_sum(equations: Equations, circuit: Circuit, taps: list[Form]) -> Form:
    """Add the equations of the sum, and return y."""
    if "weight" in circuit.parts:
        return sum((tap * circuit.part("weight", k) for k, tap in enumerate(taps)), Form())

    def branch(tap: int) -> tuple[Form, Floats]:
        source = taps[tap]
        if tap and "follower_offset" in circuit.parts:
            source = opamp_output(equations, circuit, _follower(circuit, tap), source)
        return source, 1 / circuit.part("summing", tap)

    def summer(index: int, branches: list[tuple[Form, Floats]]) -> Form:
        feedback = 1 / circuit.part("feedback", 2 * index)
        total = sum((conductance for _, conductance in branches), feedback)
        given = sum((source * (-conductance / total) for source, conductance in branches), Form())
        part = _summer(circuit, index)
        return opamp_output(equations, circuit, part, given, feedback / total, 1 / total)

    positive, negative = summed_taps(circuit)
    branches = [branch(tap) for tap in negative]
    if positive:
        first = summer(0, [branch(tap) for tap in positive])
        branches.append((first, 1 / circuit.part("feedback", 1)))
    return summer(1, branches)


def _follower(circuit: Circuit, tap: int) -> Amplifier:
    return Amplifier.with_offset(circuit, circuit.part("follower_offset", tap - 1))


def _summer(circuit: Circuit, index: int) -> Amplifier:
    return Amplifier.with_offset(circuit, circuit.part("sum_offset", index))
