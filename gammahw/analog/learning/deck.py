"""The learning circuit as SPICE text, written apart from its equations so that each checks the
other, and its run in ngspice.
"""

from collections.abc import Sequence

import numpy as np

from gammahw.analog.learning.equations import CLAMP, Learner
from gammahw.analog.solver.transient import Waveform
from gammahw.analog.spice.decks import source_lines, transient_deck
from gammahw.analog.spice.ngspice import Deck, run_deck
from gammahw.analog.spice.raw import RawPlot
from gammahw.analog.spice.runs import sample_transient
from gammahw.analog.spice.text import (
    NetlistBuilder,
    Subcircuit,
    comment,
    netlist_text,
    new_subcircuit,
    number,
    remark,
)
from gammahw.arrays import Floats
from gammahw.errors import ToolError

NAME = "gamma_learner"
CAPACITANCE = 1e-9
STEP = 0.2
"""The longest time step in time constants. Integrators average most of its error away."""


def learned_nodes(order: int) -> list[str]:
    """The nodes whose volts are the weights and μ."""
    return [*(f"w{tap}" for tap in range(order + 1)), "mu"]


def learner_subcircuit(learner: Learner) -> str:
    """The subcircuit `gamma_learner`, with the pins x0, d and y, then w0 to wK and mu."""
    order, rates = learner.order, learner.integrators
    part = new_subcircuit(NAME, "x0", "d", "y", *learned_nodes(order))
    siemens = CAPACITANCE * learner.sample_rate
    remark(part, "The taps, and one more for the gradient. v(mu) tunes every transconductor.")
    for tap in range(1, order + 2):
        part.B(f"x{tap}", 0, f"x{tap}", i=f"{number(siemens)}*v(mu)*v(x{tap - 1},x{tap})")
        part.C(f"x{tap}", f"x{tap}", 0, number(CAPACITANCE))
    remark(part, "The output, the error, and g = mu * dy/dmu.")
    part.B("y", "y", 0, v="+".join(f"v(w{k})*v(x{k})" for k in range(order + 1)))
    part.VCVS("e", "e", 0, "d", "y", 1)
    part.B("g", "g", 0, v="+".join(f"{k}*v(w{k})*v(x{k},x{k + 1})" for k in range(1, order + 1)))
    remark(part, "A multiplier and an integrator for each weight, with their offset and leak.")
    for tap in range(order + 1):
        push = _push(f"x{tap}", f"w{tap}", rates.weight_offset, rates.weight_leak)
        _integrator(part, f"w{tap}", f"{number(siemens * rates.weight_rate)}*{push}")
    remark(part, "The same for mu, whose current is cut off at its limits.")
    push = f"{number(siemens * rates.mu_rate)}*{_push('g', 'mu', rates.mu_offset, rates.mu_leak)}"
    low, high = (f"{number(siemens * CLAMP)}*({number(v)}-v(mu))" for v in learner.mu_limits)
    _integrator(part, "mu", f"max(min({push},{high}),{low})")
    pins = "Pins: the input x0, the desired signal d, the output y, the weights and mu, in volts."
    return comment(pins) + netlist_text(part)


def _push(factor: str, node: str, offset: float, leak: float) -> str:
    terms = f"v(e)*v({factor})"
    if offset:
        terms += f"+({number(offset)})"
    if leak:
        terms += f"-{number(leak)}*v({node})"
    return f"({terms})"


def _integrator(part: NetlistBuilder, node: str, current: str) -> None:
    part.B(node, 0, node, i=current)
    part.C(node, node, 0, number(CAPACITANCE))


def _plant(learner: Learner) -> str:
    part = new_subcircuit("gamma_plant", "p0", "added", "d")
    siemens = number(CAPACITANCE * learner.sample_rate * learner.plant_mu)
    for tap in range(1, len(learner.plant_weights)):
        part.VCCS(f"p{tap}", 0, f"p{tap}", f"p{tap - 1}", f"p{tap}", siemens)
        part.C(f"p{tap}", f"p{tap}", 0, number(CAPACITANCE))
    terms = (f"+({number(weight)})*v(p{k})" for k, weight in enumerate(learner.plant_weights))
    part.B("d", "d", 0, v="v(added)" + "".join(terms))
    about = f"The plant to identify: a gamma filter with mu = {learner.plant_mu:g}, plus its noise."
    return comment(about) + netlist_text(part) + "Xplant x0 added d gamma_plant\n"


def learning_deck(
    learner: Learner, fastest_mu: float, *, notes: Sequence[str] = (), finer: int = 1
) -> Deck:
    """The whole run. Its time step suits a μ up to `fastest_mu`. It prints the final values."""
    period, nodes = 1 / learner.sample_rate, learned_nodes(learner.order)
    wave = Waveform(learner.u, period)
    source, files = source_lines(
        Waveform(learner.d, period), "added" if learner.plant_weights else "d"
    )
    starts = zip(nodes, learner.start, strict=False)
    text = [
        learner_subcircuit(learner),
        (_plant(learner) if learner.plant_weights else "") + source,
        comment("Integrators have no operating point of their own, so they are given a start.")
        + "".join(f".ic v({node})={number(value)}\n" for node, value in starts)
        + f".save {' '.join(f'v({node})' for node in ('d', *nodes))}\n",
    ]
    pace = learner.pace(fastest_mu, learner.integrators.weight_rate)
    circuit = Subcircuit(
        name=NAME,
        text="\n".join(text),
        ports=("x0", "d", "y", *nodes),
        rate=pace * learner.sample_rate,
        title=f"Adaptive gamma filter of order {learner.order}",
    )
    end = f"{wave.duration:.12g}"
    measures = [f"meas tran final_{node} find v({node}) at={end}" for node in nodes]
    step = period * min(STEP / pace, 1 / 8) / finer
    deck = transient_deck(circuit, wave, step=step, notes=notes, measures=measures)
    return Deck(deck.text, {**deck.files, **files})


def ngspice_path(learner: Learner, fastest_mu: float, *, finer: int = 1) -> Floats:
    """w0 to wK and μ at every sample, from ngspice."""
    wave = Waveform(learner.u, 1 / learner.sample_rate)

    def read(plots: list[RawPlot]) -> Floats:
        signals = sample_transient(plots, ["x0", *learned_nodes(learner.order)], wave.times)
        if np.abs(signals[0] - learner.u).max() > 1e-3 * np.abs(learner.u).max():
            raise ToolError("the input did not arrive at x0")
        return signals[1:]

    deck = learning_deck(learner, fastest_mu, finer=finer)
    timeout = 60 + 2e-3 * finer * len(learner.u) * len(learner.start)
    return run_deck(deck, read, timeout=timeout)
