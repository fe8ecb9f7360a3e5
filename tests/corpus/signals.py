"""Seeded signals for the corpus. Nothing here uses gammahw, so no release can change them."""

import numpy as np
from scipy import signal

GAMMA_PLANT = {"mu": 0.3, "weights": [0.1, 0.5, -0.6, 0.4, 0.7]}
ELLIPTIC_PLANT = {"b": [0.0563, -0.0009, -0.0009, 0.0563], "a": [1, -2.1291, 1.7834, -0.5435]}


def white(rng, samples):
    return rng.standard_normal(samples)


def speech_like(rng, samples):
    """Syllables and pauses: pulses at a pitch, with some breath, through two formants."""
    pieces, length = [], 0
    while length < samples:
        duration = int(rng.integers(800, 2400))
        sound = 0.1 * rng.standard_normal(duration)
        sound[:: rng.integers(40, 80)] += 1
        for angle in (rng.uniform(0.25, 0.6), rng.uniform(0.8, 1.8)):
            sound = signal.lfilter([1], [1, -1.8 * np.cos(angle), 0.81], sound)
        syllable = sound / sound.std() * np.hanning(duration) * rng.uniform(0.3, 1)
        pause = np.zeros(rng.integers(100, 900))
        pieces += [syllable, pause]
        length += duration + len(pause)
    return np.concatenate(pieces)[:samples] + 0.003 * rng.standard_normal(samples)


def narrow_band(rng, samples):
    """Noise through a resonance that is about 1% of the sample rate wide."""
    denominator = [1, -2 * 0.97 * np.cos(0.3), 0.97**2]
    return signal.lfilter([1], denominator, rng.standard_normal(samples))


def two_tones(rng, samples):
    phases = np.outer([0.11, 0.37], np.arange(samples)) + rng.uniform(0, 6, (2, 1))
    return np.sin(phases).sum(axis=0) + 0.03 * rng.standard_normal(samples)


def through_gamma_plant(u):
    mu, weights = GAMMA_PLANT["mu"], GAMMA_PLANT["weights"]
    taps = [u]
    for _ in weights[1:]:
        taps.append(signal.lfilter([0, mu], [1, mu - 1], taps[-1]))
    return np.dot(weights, taps)


def through_elliptic_plant(u):
    return signal.lfilter(ELLIPTIC_PLANT["b"], ELLIPTIC_PLANT["a"], u)


def through_echo_path(u):
    """A direct path and a short, ringing tail."""
    lags = np.arange(24)
    return signal.lfilter(0.5 * 0.75**lags * np.cos(0.5 * lags), [1], u)


def recording(source, plant=None, *, seed, samples, rms=0.15, snr_db=40, levels=(0.0, 0.0)):
    """An input and what a plant makes of it, in noise and on the DC `levels`, as arguments."""
    rng = np.random.default_rng(seed)
    u = source(rng, samples)
    u *= rms / u.std()
    if plant is None:
        return {"input": u + levels[0]}
    d = plant(u)
    d += d.std() * 10 ** (-snr_db / 20) * rng.standard_normal(samples)
    return {"input": u + levels[0], "desired": d + levels[1]}


def labelled_tones(*, seed, sequences=600, frames=16):
    """Three labels, each a noisy tone of its own pitch on two channels, as arguments."""
    rng = np.random.default_rng(seed)
    labels = np.arange(sequences) % 3
    phase = (0.4 + 0.6 * labels[:, None]) * np.arange(frames) + rng.uniform(0, 7, (sequences, 1))
    inputs = np.stack([np.sin(phase), np.cos(phase)], axis=2)
    return {"input": {"inputs": inputs + rng.normal(0, 0.4, inputs.shape), "labels": labels}}
