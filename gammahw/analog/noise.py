"""A circuit's rms noise: from the Lyapunov equation, and from ngspice."""

import numpy as np

from gammahw.analog.decks import noise_deck
from gammahw.analog.model import Model
from gammahw.analog.ngspice import find_plots, run_deck
from gammahw.analog.raw import RawPlot
from gammahw.analog.spice import Subcircuit
from gammahw.arrays import Floats


def noise_rms(model: Model) -> Floats:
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


def noise_band(model: Model) -> tuple[float, float]:
    """The frequencies between which all but a ten-thousandth of the noise power lies."""
    corners = -np.diagonal(model.a) / (2 * np.pi)
    return float(f"{1e-5 * corners.min() / len(corners) ** 2:.0e}"), float(
        f"{1e4 * corners.max():.0e}"
    )


def run_noise(memory: Subcircuit, node: str, low: float, high: float) -> float:
    """ngspice's rms volts at `node` between two frequencies."""

    def read(plots: list[RawPlot]) -> float:
        return float(find_plots(plots, "Integrated Noise")[0]["onoise_total"][0].real)

    return run_deck(noise_deck(memory, node, low, high), read)
