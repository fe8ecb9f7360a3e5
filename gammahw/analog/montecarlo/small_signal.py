"""A circuit's linear response to a waveform, from its gains in an AC sweep.

A sweep costs ngspice a hundredth of what a transient run over the waveform does.
"""

import numpy as np

from gammahw.analog.solver.transient import Waveform
from gammahw.arrays import Complexes, Floats

_IMAGES = 8


def needed_band(wave: Waveform, settling: float) -> tuple[float, float]:
    """The frequencies that a sweep must cover for `SweptResponse`."""
    return 0.1 / (wave.duration + settling), _IMAGES / wave.period


class SweptResponse:
    """The response to `wave`, from rest at its first sample, of any gains at `frequencies`.

    Straight lines between the samples give each frequency images about the multiples of the sample
    rate, weighted by sinc². Sampling the response folds them back. The response must die away
    within `settling` seconds.
    """

    def __init__(self, wave: Waveform, frequencies: Floats, settling: float) -> None:
        from scipy.fft import next_fast_len
        from scipy.sparse import csr_array

        self._samples = len(wave.samples)
        self._size = next_fast_len(self._samples + int(settling / wave.period), real=True)
        self._spectrum = np.fft.rfft(wave.samples - wave.samples[0], self._size)
        cycles = np.fft.rfftfreq(self._size)[:, None] + np.arange(-_IMAGES, _IMAGES)
        weights = np.sinc(cycles) ** 2
        weights[:, [0, -1]] += (1 - weights.sum(axis=1, keepdims=True)) / 2  # all further images
        hertz = np.maximum(np.abs(cycles) / wave.period, frequencies[0])
        places = np.interp(np.log(hertz), np.log(frequencies), np.arange(len(frequencies)))
        below = np.minimum(places.astype(int), len(frequencies) - 2)
        rows = np.broadcast_to(np.arange(len(cycles))[:, None], cycles.shape).ravel()

        def interpolation(factors: Floats) -> csr_array:
            entries = np.r_[factors * (1 + below - places), factors * (places - below)].ravel()
            columns = np.r_[below, below + 1].ravel()
            shape = len(cycles), len(frequencies)
            return csr_array((entries, (np.r_[rows, rows], columns)), shape=shape)

        self._real = interpolation(weights)
        self._imaginary = interpolation(weights * np.sign(cycles))

    def __call__(self, gains: Complexes) -> Floats:
        """For gains shaped (signals, frequencies), the signals shaped (signals, samples)."""
        folded = self._real @ gains.real.T + 1j * (self._imaginary @ gains.imag.T)
        return np.fft.irfft(folded.T * self._spectrum, self._size)[:, : self._samples]
