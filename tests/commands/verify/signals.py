"""Seeded inputs of the kinds that users bring, and what a plant makes of them."""

import numpy as np
from scipy.signal import lfilter

from tests.corpus.signals import speech_like, through_gamma_plant, white


def low_pass(rng, samples):
    return lfilter([1], [1, -0.99], white(rng, samples))


def tone(rng, samples):
    return np.sin(0.1 * np.pi * np.arange(samples) + 1) + 3e-4 * white(rng, samples)


def tones(rng, samples):
    phases = np.outer([0.05, 0.21, 0.6], np.arange(samples)) + rng.uniform(0, 6, (3, 1))
    return np.sin(phases).sum(axis=0) + 1e-3 * white(rng, samples)


def pulses(rng, samples):
    signal, at = 2e-3 * white(rng, samples), 0
    while at < samples:
        width = rng.integers(5, 60)
        signal[at : at + width] += rng.uniform(0.2, 1) * rng.choice([-1, 1])
        at += width + rng.integers(100, 1500)
    return signal


def steps(rng, samples):
    count = samples // 50
    return np.repeat(rng.uniform(-1, 1, count), rng.integers(50, 400, count))[:samples]


def prbs(rng, samples):
    return np.repeat(rng.choice([-1.0, 1.0], samples // 4 + 1), 4)[:samples]


SOURCES = {
    "white": (white, 0.2),
    "speech": (speech_like, 0.1),
    "low-pass": (low_pass, 0.02),
    "tone": (tone, 0.3),
    "tones": (tones, 0.15),
    "pulses": (pulses, 0.6),
    "steps": (steps, 0.5),
    "prbs": (prbs, 0.4),
}
"""Each with a fixed gain, so that a record of any length is at one level."""


def plant_record(source, samples, seed=0, *, plant=through_gamma_plant, level=1.0, snr_db=40):
    """An input, by its name or its generator, and the plant's output in noise."""
    rng, (generator, gain) = np.random.default_rng(seed), SOURCES.get(source, (source, 1.0))
    u = level * gain * generator(rng, samples)
    d = plant(u)
    return u, d + d.std() * 10 ** (-snr_db / 20) * white(rng, samples)


def gamma_plant(mu, weights):
    def plant(u):
        taps = [u]
        for _ in weights[1:]:
            taps.append(lfilter([0, mu], [1, mu - 1], taps[-1]))
        return np.dot(weights, taps)

    return plant


def walks(samples):
    """Two random walks that have nothing to do with each other."""
    return np.cumsum(0.2 * white(np.random.default_rng(2), (2, samples)), axis=1)
