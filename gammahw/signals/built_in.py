"""The built-in stimuli, each an endless run of chunks at unit level."""

import math
from collections.abc import Callable, Iterator
from itertools import count

import numpy as np

from gammahw.arrays import Floats
from gammahw.signals.signal import CHUNK

ONSET = 1
"""The sample of a step or an impulse. A circuit starts at rest on the sample before."""

TRANSIENTS = ("step", "impulse")
STATIONARY = ("white", "sinusoids", "mackey-glass")

SOURCE, INPUT_NOISE, DESIRED_NOISE = range(3)
"""Independent random streams of one seed."""

_SINUSOIDS = ((1.0, 0.06, 0.1), (3.0, 0.12, 0.45), (1.5, 0.2, 0.34), (1.0, 0.4, 0.67))
"""Each a·sin(π(f·n + p)) of de Vries (1991), section 5.3.1. Their sum has a period of 100."""

_MACKEY_GLASS_MEAN, _MACKEY_GLASS_DEVIATION = 0.9297, 0.2263


def generator(seed: int, stream: int) -> np.random.Generator:
    """One of a seed's random streams."""
    return np.random.Generator(np.random.SFC64([seed, stream]))


def chunks(name: str, *, samples: int, seed: int) -> Iterator[Floats]:
    """A stimulus with an rms (or a height) of 1. It goes on past `samples`, for a predictor."""
    return _MAKERS[name](samples, seed)


def _white(samples: int, seed: int) -> Iterator[Floats]:
    random = generator(seed, SOURCE)
    while True:
        yield random.standard_normal(CHUNK)


def _step(samples: int, seed: int) -> Iterator[Floats]:
    for start in count(0, CHUNK):
        yield (np.arange(start, start + CHUNK) >= ONSET).astype(np.float64)


def _impulse(samples: int, seed: int) -> Iterator[Floats]:
    for start in count(0, CHUNK):
        yield (np.arange(start, start + CHUNK) == ONSET).astype(np.float64)


def _chirp(samples: int, seed: int) -> Iterator[Floats]:
    """A linear sweep from 0 to half the sample rate over the record."""
    for start in count(0, CHUNK):
        # The phase n²/(4N) cycles, with its large part reduced in exact integers.
        step = np.arange(CHUNK)
        period = 4 * samples
        turns = (start * start % period + step * ((2 * start + step) % period)) % period
        yield math.sqrt(2) * np.sin(turns * (2 * np.pi / period))


def _sinusoids(samples: int, seed: int) -> Iterator[Floats]:
    steps = np.arange(100)
    cycle = np.sum([a * np.sin(np.pi * (f * steps + p)) for a, f, p in _SINUSOIDS], axis=0)
    cycles = np.resize(cycle / cycle.std(), CHUNK + 100)
    for start in count(0, CHUNK):
        yield cycles[start % 100 :][:CHUNK]


def _mackey_glass(samples: int, seed: int) -> Iterator[Floats]:
    """dx/dt = 0.2 x(t−17) / (1 + x(t−17)¹⁰) − 0.1 x, sampled every 6, less its mean.

    Over one delay the forcing is known, so the trapezoidal rule becomes a running sum. Only
    correctly rounded operations are used: chaos would amplify any difference between machines.
    """
    steps, stride, warm_up = 68, 24, 60
    half = 0.5 * 17 / steps
    decay = np.cumprod(np.r_[1.0, np.full(steps, (1 - 0.1 * half) / (1 + 0.1 * half))])
    gain = 0.2 * half / (1 + 0.1 * half) / decay[1:]
    past = np.full(steps + 1, generator(seed, SOURCE).uniform(0.5, 1.3))
    terms = np.empty(steps + 1)

    def advance(delays: int) -> Floats:
        nonlocal past
        rows = np.empty((delays, steps + 1))
        for row in rows:
            square = past * past
            power = square * square
            power *= power
            power *= square
            power += 1.0
            forcing = past / power
            terms[0] = past[-1]
            np.multiply(forcing[:-1] + forcing[1:], gain, out=terms[1:])
            past = np.multiply(np.add.accumulate(terms), decay, out=row)
        return rows[:, :-1].ravel()

    advance(warm_up)
    held = np.empty(0)
    # Six delays hold 17 samples exactly. Short records are made in short pieces.
    while True:
        wanted = min(CHUNK, max(samples, 1024))
        groups = -(-(wanted - len(held)) // 17)
        held = np.concatenate([held, advance(6 * groups)[::stride]])
        yield (held[:wanted] - _MACKEY_GLASS_MEAN) / _MACKEY_GLASS_DEVIATION
        held = held[wanted:]


_MAKERS: dict[str, Callable[[int, int], Iterator[Floats]]] = {
    "white": _white,
    "step": _step,
    "impulse": _impulse,
    "chirp": _chirp,
    "sinusoids": _sinusoids,
    "mackey-glass": _mackey_glass,
}
