"""Networks, gradients by finite differences, and small data sets of our own making."""

import numpy as np
import soundfile

from gammahw import load_design
from gammahw.networks.forward import initial_arrays


def network(**keys):
    return load_design({"network": keys}).network


def random_arrays(net, seed=0):
    """Starting values with every bias and μ made different."""
    rng = np.random.default_rng(seed)
    arrays = initial_arrays(net, rng)
    for name, array in arrays.items():
        if name.endswith(".mu"):
            array[:] = rng.uniform(0.2, 1.3, array.shape)
        elif name.endswith(".nu"):
            array[:] = rng.uniform(0.1, 0.5, array.shape)
        elif name.endswith(".bias"):
            array[:] = rng.normal(0, 0.3, array.shape)
    return arrays


def differences(loss, arrays, step=1e-6):
    """Central differences of `loss()`, which reads `arrays`."""
    slopes = {name: np.zeros_like(array) for name, array in arrays.items()}
    for name, array in arrays.items():
        for index in np.ndindex(array.shape):
            value = array[index]
            array[index] = value + step
            above = loss()
            array[index] = value - step
            slopes[name][index] = (above - loss()) / (2 * step)
            array[index] = value
    return slopes


def worst_error(found, expected):
    """The largest difference in any array, over that array's largest slope."""
    assert found.keys() == expected.keys()
    return max(
        np.abs(found[name] - slope).max() / max(np.abs(slope).max(), 1e-2)
        for name, slope in expected.items()
    )


def sweep(rising, rng, rate=8000):
    """A noisy tone that rises or falls, with quiet before and after."""
    along = np.linspace(0, 1, int(rate * rng.uniform(0.2, 0.3)))
    hertz = rng.uniform(400, 600) * 4 ** (along if rising else 1 - along)
    tone = np.pad(0.4 * np.sin(2 * np.pi * np.cumsum(hertz) / rate), rate // 20)
    return tone + rng.normal(0, 1e-3, len(tone))


def write_sweeps(folder, count, seed=0, labels=("down", "up")):
    rng = np.random.default_rng(seed)
    for rising, label in enumerate(labels):
        (folder / label).mkdir(parents=True)
        for index in range(count):
            soundfile.write(folder / label / f"{index}.wav", sweep(rising, rng), 8000)
    return folder


def ramps(count=60, frames=8, seed=0):
    """Noisy sequences of two channels, labelled by whether they rise."""
    rng = np.random.default_rng(seed)
    rising = np.arange(count) % 2
    lines = (2 * rising - 1)[:, None, None] * np.linspace(-1, 1, frames)[:, None]
    return 5 + lines + rng.normal(0, 0.2, (count, frames, 2)), rising
