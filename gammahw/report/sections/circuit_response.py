"""The circuit against its job: the desired signal, or the target."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

import numpy as np

from gammahw.analog.analysis.response import Response
from gammahw.analog.fitting.objectives import Ratio
from gammahw.analog.topologies.circuit import Circuit
from gammahw.design import Design
from gammahw.design.values import show_si
from gammahw.report import style
from gammahw.report.page import Block, Heading, Plot, Table, Text
from gammahw.report.sections.circuit_analyses import time_unit

if TYPE_CHECKING:
    from matplotlib.figure import Figure


def summary(response: Response, design: Design) -> Iterator[str]:
    yield (
        f"Against {response.job}, the circuit's error is {response.nominal_db:.1f} dB with nominal "
        f"parts, and the frozen filter's is {response.filter_db:.1f} dB."
    )
    if response.typical_db is not None:
        yield (
            f"Its weights' spread makes that {response.expected_db:.1f} dB, and every part's "
            f"spread about {response.typical_db:.0f} dB (see [analog.tolerance])."
        )
    gap = response.best_db - response.filter_db
    if (design.value("filter.mu") or 0) >= 1 and gap > 0:
        yield f"No ladder equals a filter whose μ is 1 or more: the best is {gap:.1f} dB short."


def blocks(response: Response, circuit: Circuit, design: Design) -> Iterator[Block]:
    yield Heading("The circuit on its job")
    typical = response.typical_db
    spread = f"each weight varying by σ = {100 * response.spread:.2g}%"
    yield Table(
        [f"Against {response.job}", "Error, dB"],
        [
            ["The frozen discrete filter, in floating point", round(response.filter_db, 1)],
            ["The circuit, with nominal parts", round(response.nominal_db, 1)],
            [f"The circuit, with {spread}", round(response.expected_db, 1)],
            ["The circuit, with every part's spread", typical and round(typical, 1)],
            [
                "The best ladder of ideal parts, with the weights' spread",
                round(response.best_db, 1),
            ],
        ],
    )
    built = circuit.summer.built_weights(circuit)
    yield Text(
        "The circuit's weights are not the filter's, as a continuous memory has other kernels. "
        f"Their magnitudes sum to {np.abs(built).sum():.3g}."
    )
    if circuit.spec.ideal_weights:
        yield Text(
            "They make up for the lag of op-amps with a gain-bandwidth of "
            f"{show_si(circuit.opamp.gbw, 'Hz')}, and do not suit faster or slower ones."
        )
    if response.whole_record:
        yield Text(
            "The scored samples at the record's end do not show its job, so the fit and these "
            "errors are over all of it."
        )
    weights = zip(design.value("filter.weights"), built, strict=True)
    yield Table(
        ["Tap", "Filter's weight", "Circuit's weight"],
        [[f"x{tap}", *pair] for tap, pair in enumerate(weights)],
    )
    if len(response.ratio.hertz):
        source = "" if circuit.modelled else " It is that of the nearest built-in model."
        yield Plot(
            "circuit-response",
            f"The response of y over {response.job}, which is flat at 0 for a perfect circuit."
            + source,
            lambda figure: _draw(figure, response.ratio),
            size=(9.0, 2.8),
        )


def _draw(figure: "Figure", ratio: Ratio) -> None:
    from matplotlib.ticker import EngFormatter

    unit, factor = time_unit(float(np.abs(ratio.group_delay).max()) or 1.0)
    curves = {
        "Gain, dB": ratio.gain_db,
        "Phase, degrees": ratio.phase,
        f"Group delay, {unit}": factor * ratio.group_delay,
    }
    marker = "." if len(ratio.hertz) < 100 else ""
    for axes, (title, values) in zip(figure.subplots(1, 3), curves.items(), strict=True):
        axes.axhline(0, color=style.TARGET, lw=2)
        axes.plot(ratio.hertz, values, color=style.HARDWARE, marker=marker, ms=4)
        axes.set(title=title, xlabel="Frequency, Hz")
        axes.xaxis.set_major_formatter(EngFormatter(sep=""))
