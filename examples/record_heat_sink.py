"""Simulate a logger's recording of a heater and the temperature of its heat sink.

    python examples/record_heat_sink.py FILE.csv [--hours 4] [--seed 1]

The defaults give circuits/heat-sink.csv. Other seeds give fresh recordings of the same heat sink.
"""

import argparse

import numpy as np
from scipy.signal import lfilter

AMBIENT = 23.0
"""In °C."""
LAGS = ((0.5, 3.0), (0.9, 25.0), (1.1, 140.0))
"""A Foster network: each thermal resistance in K/W, with its time constant in seconds."""
DEAD_TIME = 12
"""Seconds that the heat takes to reach the sensor."""
POWER, SENSOR_NOISE, SENSOR_STEP = 20, 0.03, 0.0625


def recording(seconds: int, seed: int) -> np.ndarray:
    """Rows of time, power and temperature, one a second. The heater is switched at random."""
    random, warming = np.random.default_rng(seed), 2000
    power = POWER * np.repeat(random.integers(2, size=(seconds + warming) // 2), 2)
    arriving = np.r_[np.zeros(DEAD_TIME), power[:-DEAD_TIME]]
    temperature = AMBIENT + random.normal(0, SENSOR_NOISE, len(power))
    for resistance, time_constant in LAGS:
        pole = np.exp(-1 / time_constant)
        temperature += lfilter([0, resistance * (1 - pole)], [1, -pole], arriving)
    read = SENSOR_STEP * np.round(temperature / SENSOR_STEP)
    return np.column_stack([np.arange(seconds), power[warming:], read[warming:]])


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("file")
    parser.add_argument("--hours", type=int, default=4)
    parser.add_argument("--seed", type=int, default=1)
    arguments = parser.parse_args()
    rows = recording(3600 * arguments.hours, arguments.seed)
    header = "Time (s),Heater (W),Temperature (C)"
    np.savetxt(arguments.file, rows, fmt="%g", delimiter=",", header=header, comments="")


if __name__ == "__main__":
    main()
