"""Correlation and convolution by FFT. A command would spend longer on importing `scipy.signal`
than on using it."""

import numpy as np

from gammahw.arrays import Bools, Floats

_CHUNK = 1 << 14


def convolved(a: Floats, b: Floats) -> Floats:
    """The full convolution, as `numpy.convolve` gives it."""
    from scipy.fft import irfft, next_fast_len, rfft

    length = len(a) + len(b) - 1
    size = next_fast_len(length, real=True)
    return np.asarray(irfft(rfft(a, size) * rfft(b, size), size)[:length])


def lagged_products(u: Floats, d: Floats, lags: int, active: Bools | None = None) -> Floats:
    """Rows of the sums of u[n]·u[n − lag] and of d[n]·u[n − lag], for each lag from 0 to `lags`.

    Args:
        u: The input, which is 0 before its first sample.
        d: The desired signal.
        lags: The last lag.
        active: The n that count, of which there must be one; by default, all.
    """
    active = np.ones(len(u), dtype=bool) if active is None else active
    start, stop = int(active.argmax()), len(u) - int(active[::-1].argmax())
    size = 1 << (lags + min(max(lags, _CHUNK), stop - start)).bit_length()
    spectra = np.zeros((2, size // 2 + 1), complex)
    for first in range(start, stop, size - lags):
        chunk = slice(first, min(first + size - lags, stop))
        now = np.where(active[chunk], [u[chunk], d[chunk]], 0.0)
        past = np.pad(u[max(first - lags, 0) : chunk.stop], (max(lags - first, 0), 0))
        spectra += np.fft.rfft(now, size).conj() * np.fft.rfft(past, size)
    return np.fft.irfft(spectra, size)[:, lags::-1]
