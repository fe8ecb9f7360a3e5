"""Theory: where slow integrators come to rest, from the spectra of the signals."""

import math

import numpy as np

from gammahw.analog.learning.equations import Integrators, Learner
from gammahw.arrays import Complexes, Floats
from gammahw.reference.wiener import mixture_mse
from gammahw.studies.scoring import floored_db

_IMAGES = 4
"""Straight lines between samples put images in the spectrum. These many hold all but 1e-4."""
_BIN = 0.01
_RIDGE = 1e-13
_WALK = 1.02


class Averages:
    """The time averages of the circuit's products, with its record taken as periodic."""

    def __init__(self, learner: Learner) -> None:
        self.learner, count = learner, len(learner.u)
        u, d = np.fft.fft(learner.u) / count, np.fft.fft(learner.d) / count
        lines = np.arange(_IMAGES * count)
        fraction = np.sinc(lines / count) ** 4 * np.where(lines, 2, 1)
        # Lines within 1% of each other pass through the taps alike, so they are pooled.
        bins = (np.log(lines + 0.5) // _BIN).astype(np.int64)
        edges = np.r_[0, 1 + np.flatnonzero(np.diff(bins))]

        def pooled(spectrum: Complexes | Floats, factor: Floats | float = 1.0) -> Complexes:
            return np.asarray(
                np.add.reduceat(np.tile(spectrum, _IMAGES) * fraction * factor, edges)
            )

        power = np.abs(u) ** 2 + 1e-30 * np.mean(learner.u**2)
        self._input = pooled(power).real + 1e-300
        self._turns = 2j * np.pi * pooled(power, lines / count).real / self._input
        plant = np.array(learner.plant_weights)
        gain, cross = plant @ self._taps(learner.plant_mu, len(plant)), pooled(d * u.conj())
        self._cross = cross + gain * self._input
        own = pooled(np.abs(d) ** 2).real.sum()
        self.desired_power = float(own + (gain.conj() * (cross + self._cross)).real.sum())

    def _taps(self, mu: float, count: int) -> Complexes:
        steps = np.tile(mu / (mu + self._turns), (count, 1))
        steps[:1] = 1.0
        return np.cumprod(steps, axis=0, dtype=np.complex128)

    def moments(self, mu: float) -> tuple[Floats, Floats]:
        """The means of x·xᵀ and of d·x, for the taps x0 to x(K+1)."""
        taps = self._taps(mu, self.learner.order + 2)
        return ((taps * self._input) @ taps.conj().T).real, (taps.conj() @ self._cross).real

    def mse(self, mu: float, weights: Floats | None = None) -> float:
        """The mean square error with μ and the weights frozen, by default the best at that μ."""
        r, p = self.moments(mu)
        w = self.weights(mu, self.ideal) if weights is None else weights
        return mixture_mse(w, r[:-1, :-1], p[:-1], self.desired_power)

    def decibels(self, mse: float) -> float:
        """An MSE against the desired signal's power, with the floor added."""
        return float(floored_db(mse / self.desired_power))

    @property
    def ideal(self) -> Integrators:
        """The circuit's integrators without their offsets and leaks."""
        return Integrators(*self.learner.integrators[:2])

    def weights(self, mu: float, integrators: Integrators) -> Floats:
        """The weights at rest: (R + leak)·w = p + offset."""
        if not integrators.weight_rate:
            return np.array(self.learner.weights)
        r, p = self.moments(mu)
        leak = (integrators.weight_leak + _RIDGE * np.trace(r)) * np.eye(len(r) - 1)
        return np.linalg.solve(r[:-1, :-1] + leak, p[:-1] + integrators.weight_offset)

    def push(self, mu: float, integrators: Integrators) -> float:
        """The mean input of μ's integrator, with the weights at rest."""
        (r, p), w = self.moments(mu), self.weights(mu, integrators)
        gradient = -np.diff(p - r[:, :-1] @ w) @ (w * np.arange(len(w)))
        return float(gradient + integrators.mu_offset - integrators.mu_leak * mu)

    def resting_mu(self, start: float, integrators: Integrators) -> float:
        """Where μ comes to rest from `start`: the first zero of `push` on its way, or a limit."""
        from scipy.optimize import brentq

        if not integrators.mu_rate:
            return start
        low, high = self.learner.mu_limits
        mu, way = start, math.copysign(1, self.push(start, integrators))
        while (ahead := min(max(mu * _WALK**way, low), high)) != mu:
            if self.push(ahead, integrators) * way <= 0:
                return float(brentq(self.push, mu, ahead, args=(integrators,), xtol=1e-9 * mu))
            mu = ahead
        return mu

    def best_mu(self) -> float:
        """The μ of least error within the circuit's limits."""
        if not self.ideal.mu_rate:
            return self.learner.mu
        low, high = self.learner.mu_limits
        grid = np.geomspace(low, high, 2 + int(math.log(high / low) / 0.04))
        errors = np.r_[np.inf, [self.mse(mu) for mu in grid], np.inf]
        dips = grid[(errors[1:-1] <= errors[:-2]) & (errors[1:-1] < errors[2:])]
        return min((self.resting_mu(float(mu), self.ideal) for mu in dips), key=self.mse)
