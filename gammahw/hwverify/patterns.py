"""Random test sequences of many characters, among which some reach each cover point."""

from collections.abc import Callable

import numpy as np
from numpy.random import Generator

from gammahw.arrays import Floats, Ints
from gammahw.codegen.ports import Codes, Hardware, Port
from gammahw.graph.nodes import DelayLine
from gammahw.hwverify.vectors import concatenated

Size = tuple[int, int]


def _level(random: Generator) -> float:
    """A fraction of full scale, most often a large one."""
    return 2.0 ** -(random.exponential(2.0) * (random.random() < 0.7))


def _noise(random: Generator, size: Size, port: Port) -> Floats:
    return random.uniform(-1, 1, size) * (port.high + 1) * _level(random)


def _quiet(random: Generator, size: Size, port: Port) -> Floats:
    return random.uniform(-1, 1, size) * 2.0 ** random.uniform(1, port.bits)


def _rails(random: Generator, size: Size, port: Port) -> Floats:
    return random.choice([-1.0, 1.0], size) * (port.high + 1) * _level(random)


def _square(random: Generator, size: Size, port: Port) -> Floats:
    signs = (-1.0) ** np.arange(size[0])[:, None] * random.choice([-1.0, 1.0], size[1])
    return signs * (port.high + 1) * _level(random)


def _single_bits(random: Generator, size: Size, port: Port) -> Floats:
    """Products of these have one bit set, so that ties are common however many bits are dropped."""
    powers = random.choice([-1.0, 1.0, -3.0, 3.0], size) * 2.0 ** random.integers(
        0, port.bits, size
    )
    return powers * (random.random(size) < random.choice([0.1, 0.5, 1.0]))


def _coarse(random: Generator, size: Size, port: Port) -> Floats:
    grid = 2.0 ** random.integers(port.bits // 2, port.bits)
    return np.rint(_noise(random, size, port) / grid) * grid


_PATTERNS: tuple[Callable[[Generator, Size, Port], Floats], ...] = (
    _noise, _noise, _quiet, _rails, _rails, _square, _single_bits, _single_bits, _coarse,
)  # fmt: skip


def _pattern(random: Generator, samples: int, port: Port) -> Floats:
    """Some pattern, with each value held for a while."""
    hold = 1 if random.random() < 0.4 else int(samples ** random.random()) + 1
    pattern = _PATTERNS[random.integers(len(_PATTERNS))]
    return np.repeat(pattern(random, (-(-samples // hold), port.count), port), hold, 0)[:samples]


def _follower(random: Generator, leader: Ints, port: Port) -> Floats:
    """A target that the input explains, which drives the weights and μ one way for long."""
    signal = np.roll(
        leader[:, :1] / max(np.abs(leader).max(), 1), random.choice([0, 0, 1, 2, 5]), 0
    )
    if random.random() < 0.3:
        sums, span = np.cumsum(signal, axis=0), int(len(signal) ** random.random())
        signal = sums.copy()
        signal[span:] -= sums[:-span]
    signal = np.sign(signal) if random.random() < 0.5 else signal / max(np.abs(signal).max(), 1e-9)
    return signal * random.choice([-1.0, 1.0], port.count) * (port.high + 1)


def sequence(hardware: Hardware, random: Generator, samples: int) -> Codes:
    """Codes for every input."""
    codes: dict[str, Ints] = {}
    for port in hardware.inputs:
        if port.bits == 1:
            fraction = random.choice([0, 0, 0.02, 0.3])
            values = (random.random((samples, port.count)) < fraction).astype(np.float64)
        elif codes and not port.control and random.random() < 0.5:
            values = _follower(random, next(iter(codes.values())), port)
        else:
            values = _pattern(random, samples, port)
        codes[port.name] = np.clip(np.rint(values), port.low, port.high).astype(np.int64)
    return codes


def lag(hardware: Hardware) -> int:
    """The samples for which a delay line holds back the first input."""
    first = next(iter(hardware.graph.inputs.values()))
    lines = (node for node in hardware.graph.nodes if isinstance(node, DelayLine))
    return max((line.samples for line in lines if line.args[0] is first), default=0)


def lagged(hardware: Hardware, random: Generator, samples: int, parts: int) -> Codes:
    """Several sequences in a row, with the first input early by its `lag`.

    That input then goes on as it began, so that the delay line is never empty at a reset.
    """
    codes = concatenated([sequence(hardware, random, samples) for _ in range(parts)])
    first, early = hardware.inputs[0].name, lag(hardware)
    return {
        name: np.pad(values, ((0, early), (0, 0)), "wrap")
        if name == first
        else np.pad(values, ((early, 0), (0, 0)))
        for name, values in codes.items()
    }
