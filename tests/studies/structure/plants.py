"""Random plants of the kinds that `fit` is for, and records of them."""

import numpy as np
from scipy.signal import lfilter, oaconvolve

TIME = np.arange(6000)
IMPULSE = (TIME == 0) * 1.0


def lag(time_constant, signal=IMPULSE):
    pole = np.exp(-1 / time_constant)
    return lfilter([0, 1 - pole], [1, -pole], signal)


def resonance(radius, angle):
    return lfilter([0, 1 - radius], [1, -2 * radius * np.cos(angle), radius**2], IMPULSE)


def spread(random, low, high):
    return np.exp(random.uniform(np.log(low), np.log(high)))


def _lags(random):
    count = random.integers(1, 4)
    return sum(random.uniform(0.3, 1) * lag(spread(random, 3, 400)) for _ in range(count))


def _diffusion(random):
    """Heat that enters a long rod, some way along it."""
    peak, time = spread(random, 3, 40), TIME + 1.0
    return time**-1.5 * np.exp(-1.5 * peak / time - time / 2000)


def _resonance(random):
    return resonance(1 - spread(random, 0.003, 0.05), spread(random, 0.03, 2.5))


def _delay(random):
    response = lag(spread(random, 3, 40), lag(spread(random, 10, 150)))
    return np.r_[np.zeros(int(spread(random, 20, 3000))), response]


def _short_fir(random):
    return random.normal(size=random.integers(3, 16))


KINDS = {
    "lags": _lags,
    "diffusion": _diffusion,
    "resonance": _resonance,
    "delay": _delay,
    "short FIR": _short_fir,
}


def random_plant(seed):
    """The kind, which the seeds take in turn, and the impulse response."""
    kind = list(KINDS)[seed % len(KINDS)]
    return kind, KINDS[kind](np.random.default_rng([seed, 7]))


def record(response, samples, seed, *, snr_db=40, colour=0.0):
    """Noise, white unless it has a pole at `colour`, and the plant's noisy answer to it."""
    random = np.random.default_rng(seed)
    u = lfilter([np.sqrt(1 - colour**2)], [1, -colour], random.normal(0, 0.2, samples))
    d = oaconvolve(u, response)[:samples]
    return u, d + random.normal(0, d.std() * 10 ** (-snr_db / 20), samples)


def fir_taps(response, target_db, snr_db=40):
    """The fewest taps in a row that reach the target on white noise, at the best delay."""
    energy = np.r_[0, np.cumsum(response**2)] / (response @ response)
    needed = 1 - (10 ** (target_db / 10) - 10 ** (-snr_db / 10))
    ends = np.searchsorted(energy, energy + needed)
    return int((ends - np.arange(len(ends)))[ends < len(energy)].min())
