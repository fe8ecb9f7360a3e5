"""A design's `[target]`: its frequency response, and the signals that stand for it."""

import math
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike, NDArray

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.values import show_si
from gammahw.errors import InputError
from gammahw.signals.rate import ASSUMED_RATE, rate_text
from gammahw.signals.read import read_table
from gammahw.signals.text import read_columns

Complexes = NDArray[np.complex128]

MAX_KERNEL = 1 << 18
"""The most samples in a target's impulse response."""
_NARROWEST = 1e-4
"""The least width of a band, as a fraction of the sample rate."""
_NEGLIGIBLE = 1e-12
"""The fraction of a kernel's energy that may be cut from each end."""
_UNIT = re.compile(r"(?i)(?<![a-z])([kmg]?hz|rad|db|deg|°|v/v|lin)(?:ians?|rees?|ear)?(?![a-z])")
"""A unit in a Bode table's header."""
_ROLES = ("freq|hz", r"gain|mag|ampl|\bdb", "phase|angle|deg|°")
"""What the headers of a Bode table's three columns say, in their usual order."""


@dataclass(frozen=True, eq=False)
class TargetResponse:
    """A `[target]` with its file read.

    Attributes:
        label: The target in a few words.
        stated_rate: The sample rate of the input, the impulse response or the design, if any.
        band: The frequencies that matter, in hertz. It ends at or below half the sample rate.
        at: The complex gain at each of an array of frequencies in hertz.
        exact_kernel: The impulse response, where the target is given by whole samples.
    """

    label: str
    stated_rate: float | None
    band: tuple[float, float]
    at: Callable[[ArrayLike], Complexes]
    exact_kernel: Floats | None = None

    @property
    def sample_rate(self) -> float:
        return self.stated_rate or ASSUMED_RATE

    @cached_property
    def kernel(self) -> tuple[Floats, int]:
        """The sampled impulse response, and how many of its samples come before time zero.

        A delay between two samples, or a measured phase, needs some of the input's future.
        """
        if self.exact_kernel is not None:
            return self.exact_kernel, 0
        frequencies = np.fft.rfftfreq(2 * MAX_KERNEL, 1 / self.sample_rate)
        # The gain must be real at half the sample rate. Fading it out keeps the kernel short.
        nyquist = frequencies[-1]
        edge = min(max(self.band[1], 0.8 * nyquist), 0.995 * nyquist)
        fade = np.cos(np.pi / 2 * np.clip((frequencies - edge) / (nyquist - edge), 0, 1)) ** 2
        kernel = np.roll(np.fft.irfft(self.at(frequencies) * fade), MAX_KERNEL // 2)
        energy = np.cumsum(kernel**2) / (kernel @ kernel)
        first, last = np.searchsorted(energy, [_NEGLIGIBLE, 1 - _NEGLIGIBLE])
        first = min(first, MAX_KERNEL // 2)
        return kernel[first : last + 1], int(MAX_KERNEL // 2 - first)

    def pairs(self, windows: Iterator[tuple[Floats, Floats]]) -> Iterator[tuple[Floats, Floats]]:
        """Each chunk of an input with the target's output, from rest.

        `windows` has each chunk with the one that lies `kernel[1]` samples later.
        """
        from scipy.signal import convolve

        kernel, lead = self.kernel
        past = np.zeros(len(kernel) - 1)
        for index, (u, ahead) in enumerate(windows):
            if index == 0 and lead:
                past = np.concatenate([past, u[:lead], np.zeros(max(lead - len(u), 0))])[lead:]
            joined = np.concatenate([past, ahead])
            past = joined[len(ahead) :]
            yield u, convolve(joined, kernel, "valid")

    def band_limited(self, white: Iterator[Floats]) -> Iterator[Floats]:
        """White noise with all its power moved into the band."""
        from scipy.signal import ellip, sosfilt, sosfreqz

        (low, high), nyquist = self.band, self.sample_rate / 2
        # A lower edge this near zero would only make the filter ring for longer than any record.
        edges = {"highpass": low} if low > _NARROWEST * nyquist else {}
        if high < nyquist:
            edges["lowpass"] = high
        if not edges:
            yield from white
            return
        sections = np.vstack(
            [ellip(8, 0.05, 80, edge / nyquist, kind, output="sos") for kind, edge in edges.items()]
        )
        power = np.mean(np.abs(sosfreqz(sections, 1 << 17)[1]) ** 2)
        state = np.zeros((len(sections), 2))
        for chunk in white:
            filtered, state = sosfilt(sections, chunk, zi=state)
            yield filtered / math.sqrt(power)


def target_response(design: Design, input_rate: float | None = None) -> TargetResponse:
    """The response that a design's `[target]` asks for.

    `load_stimulus(design)` gives an input and a desired signal for it.

    Args:
        design: A design with a `[target]`.
        input_rate: The sample rate of a recording that drives the target, if it has one.

    Raises:
        InputError: If there is no target, its file cannot be read, or its delay or band does not
            suit the sample rate.
    """
    target, rate = design.target, input_rate or design.signal.sample_rate
    if target is None:
        raise InputError("the design has no [target]")
    kernel, known = None, (0.0, math.inf)
    if target.impulse:
        kernel, own_rate = _read_impulse(target.impulse)
        if own_rate and input_rate and not math.isclose(own_rate, input_rate, rel_tol=1e-6):
            raise InputError(
                f"{target.impulse.name} is sampled at {own_rate:.9g} Hz but the input at "
                f"{input_rate:.9g} Hz: resample one of them"
            )
        rate = own_rate or rate
        label, at = f"the response in {target.impulse.name}", _transform(kernel, rate)
    elif target.bode:
        label = f"the response in {target.bode.name}"
        at, known = _read_bode(target.bode)
    else:
        delay = target.delay or 0.0
        label, at = f"a delay of {show_si(delay, 's')}", _delayed(delay)
        kernel = _delay_kernel(delay, rate)
    return TargetResponse(label, rate, _band(target.band, known, rate), at, kernel)


def _band(
    given: tuple[float, float] | None, known: tuple[float, float], rate: float | None
) -> tuple[float, float]:
    """The band that is given, or else all that is `known` of the response and can be sampled."""
    nyquist = (rate or ASSUMED_RATE) / 2
    low, high = given or (known[0], min(known[1], nyquist))
    if high > nyquist or low >= nyquist:
        raise InputError(
            f"the target's band reaches {show_si(max(low, high), 'Hz')}, past half the sample "
            f"rate of {rate_text(rate)}: raise signal.sample_rate"
        )
    if low < known[0] * (1 - 1e-6) or high > known[1] * (1 + 1e-6):
        raise InputError(
            f"target.band goes from {low:g} to {high:g} Hz, but target.bode only from "
            f"{known[0]:g} to {known[1]:g} Hz"
        )
    if high - low < _NARROWEST * 2 * nyquist:
        raise InputError(
            f"the target's band is {show_si(high - low, 'Hz')} wide, too narrow for a sample rate "
            f"of {rate_text(rate)}: set signal.sample_rate nearer to the band"
        )
    return low, high


def _delayed(delay: float) -> Callable[[ArrayLike], Complexes]:
    return lambda frequencies: np.exp(-2j * np.pi * delay * np.asarray(frequencies, dtype=float))


def _delay_kernel(delay: float, rate: float | None) -> Floats | None:
    """None if the delay is not a whole number of samples."""
    samples = delay * (rate or ASSUMED_RATE)
    if samples >= MAX_KERNEL:
        raise InputError(
            f"target.delay is {samples:,.0f} samples at {rate_text(rate)}, and the limit is "
            f'{MAX_KERNEL - 1:,}: it is in seconds, so write 2 ms as "2m"'
        )
    if abs(samples - round(samples)) > 1e-9:
        return None
    return np.append(np.zeros(round(samples)), 1.0)


def _read_impulse(path: Path) -> tuple[Floats, float | None]:
    table = read_table(path)
    if len(table) != 1:
        raise InputError(
            f"target.impulse takes one signal, and {path.name} holds {', '.join(table.names)}"
        )
    recording = table.recording()
    if recording.samples > MAX_KERNEL:
        raise InputError(
            f"{path.name} has {recording.samples:,} samples, and an impulse response may have "
            f"{MAX_KERNEL:,}"
        )
    kernel = recording.read(0, recording.samples)
    if not kernel.any():
        raise InputError(f"the impulse response in {path.name} is all zeros")
    return kernel, recording.sample_rate


def _transform(kernel: Floats, rate: float | None) -> Callable[[ArrayLike], Complexes]:
    unit_delay = _delayed(1 / (rate or ASSUMED_RATE))
    return lambda frequencies: np.asarray(np.polyval(kernel[::-1], unit_delay(frequencies)))


def _read_bode(path: Path) -> tuple[Callable[[ArrayLike], Complexes], tuple[float, float]]:
    """The response through a table's rows, and its first and last frequency.

    Past the rows the gain is held. The phase goes on at its last slope above them, and below them
    runs straight to the nearest multiple of 180° at zero.
    """
    from scipy.interpolate import CubicSpline

    hertz, decibels, degrees = _bode_rows(path)
    radians = np.unwrap(np.radians(degrees))
    curve = CubicSpline(np.log(hertz), np.column_stack([decibels, radians]))
    first_slope, last_slope = (np.diff(radians) / np.diff(hertz))[[0, -1]]
    at_zero = np.pi * np.round((radians[0] - first_slope * hertz[0]) / np.pi)

    def at(frequencies: ArrayLike) -> Complexes:
        asked = np.asarray(frequencies, dtype=float)
        inside = np.clip(asked, hertz[0], hertz[-1])
        gain, phase = np.moveaxis(curve(np.log(inside)), -1, 0)
        slope = np.where(asked < inside, (radians[0] - at_zero) / hertz[0], last_slope)
        return np.asarray(10 ** (gain / 20) * np.exp(1j * (phase + slope * (asked - inside))))

    return at, (float(hertz[0]), float(hertz[-1]))


def _bode_rows(path: Path) -> Floats:
    """The three columns, by rising frequency and without a row at zero."""
    try:
        _, columns = read_columns(path)
    except OSError as error:
        raise InputError(f"cannot read {path}: {error.strerror or error}") from None
    if len(columns) != 3:
        raise InputError(
            f"{path.name} should have three columns (hertz, gain in dB, phase in degrees), "
            f"not {len(columns)}"
        )
    named = [[each for each in columns if re.search(role, each.name, re.I)] for role in _ROLES]
    if all(len(found) == 1 for found in named) and len({id(found[0]) for found in named}) == 3:
        columns = [found[0] for found in named]
    for column, units in zip(columns, (("hz",), ("db",), ("deg", "°")), strict=True):
        if column.fault:
            raise InputError(column.fault)
        header = f"{column.name} {column.unit}".strip()
        if (stated := _UNIT.search(header)) and stated[1].lower() not in units:
            raise InputError(
                f"{path.name} should have hertz, gain in dB and phase in degrees, in that order, "
                f"but its column {header!r} is in {stated[1]}"
            )
    rows = np.array([column.values for column in columns])
    rows = rows[:, np.argsort(rows[0])]
    rows = rows[:, rows[0] != 0]
    if rows.shape[1] < 2 or rows[0, 0] < 0 or not np.diff(rows[0]).all():
        raise InputError(f"{path.name} needs two or more positive frequencies, each given once")
    if not -3000 < rows[1].min() <= rows[1].max() < 400:
        raise InputError(f"{path.name} has gains that cannot be decibels")
    return rows
