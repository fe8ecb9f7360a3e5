"""The test for oscillation, where ngspice takes too many time points to finish it."""

import pytest

from gammahw.analog.spice import stability
from gammahw.analog.spice.text import Subcircuit
from tests.analog.helpers import use_ngspice


def resonator(ohms):
    """It rings at 160 kHz, unless the resistor damps it."""
    text = f".subckt tank x0 x1\nR1 x0 a {ohms}\nL1 a x1 1m\nC1 x1 0 1n\n.ends\n"
    return Subcircuit(name="tank", text=text, ports=("x0", "x1"), rate=1e3)


@pytest.mark.parametrize("version", ["system", pytest.param("41", marks=pytest.mark.long)])
def test_a_run_that_is_cut_short_is_judged_on_what_it_reached(version, monkeypatch):
    use_ngspice(version, monkeypatch)
    monkeypatch.setattr(stability, "_MOST_POINTS", 200)
    assert not stability.runaway(resonator(1e4), 1e6).excursions.any()
    monkeypatch.delattr(stability, "_judged")  # which only a whole run reaches
    assert stability.runaway(resonator(1e-3), 1e6).oscillates
