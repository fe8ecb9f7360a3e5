"""A circuit's rms noise: from the Lyapunov equation, and from ngspice."""

import numpy as np

from gammahw.analog.solver.model import StateSpace
from gammahw.analog.spice.decks import noise_deck
from gammahw.analog.spice.ngspice import find_plots, run_deck
from gammahw.analog.spice.raw import RawPlot
from gammahw.analog.spice.text import Subcircuit
from gammahw.analog.topologies.assembly import approximate_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.arrays import Floats
from gammahw.errors import ToolError


def noise_rms(model: StateSpace) -> Floats:
    """The rms volts on each signal of one circuit, over all frequencies, from a silent source."""
    from scipy.linalg import solve_continuous_lyapunov, solve_discrete_lyapunov

    unit = np.abs(model.noise).max()
    if model.clock is None:
        speed = np.abs(model.a).max()
        covariance = solve_continuous_lyapunov(model.a / speed, -model.noise / unit) / speed
    else:
        step = np.eye(len(model.a)) + model.a
        covariance = solve_discrete_lyapunov(step, model.noise / unit, method="bilinear")
    return np.sqrt(unit * ((model.c @ covariance) * model.c).sum(axis=1).clip(0))


def noise_band(circuit: Circuit) -> tuple[float, float]:
    """The frequencies between which all but a ten-thousandth of the noise power lies.

    The noise of a vendor's model may never fall off, so its band ends at the design's `gbw`.
    """
    corners = -np.diagonal(approximate_model(circuit).a) / (2 * np.pi)
    low, high = 1e-5 * corners.min() / len(corners) ** 2, 1e4 * corners.max()
    return float(f"{low:.0e}"), circuit.opamp.gbw if circuit.has_vendor_opamps else float(
        f"{high:.0e}"
    )


def run_noise(memory: Subcircuit, node: str, low: float, high: float) -> float:
    """ngspice's rms volts at one node between two frequencies.

    Args:
        memory: The subcircuit.
        node: That node.
        low: The lowest frequency, in Hz.
        high: The highest.

    Raises:
        ToolError: If ngspice is missing or fails.
    """

    def read(plots: list[RawPlot]) -> float:
        # ngspice's own total can be NaN where the spectrum is sound.
        plot = find_plots(plots, "Noise Spectral Density")[0]
        hertz, density = plot["frequency"], plot["onoise_spectrum"].real
        if not np.isfinite(density).all():
            raise ToolError("it gave a noise density that is not finite")
        return float(np.sqrt(np.trapezoid(density**2 * hertz, np.log(hertz))))

    return run_deck(noise_deck(memory, node, low, high), read)
