import numpy as np
import pytest
from scipy.signal import chirp

import gammahw
from tests.studies.structure.plants import lag


def sweeps(count, plant):
    """Sweeps of 4,000 samples, from a plant that has already had one."""
    u = 0.5 * chirp(np.arange(4000 * (count + 1)) % 4000, 0.005, 4000, 0.2)
    d = plant(u) + np.random.default_rng(count).normal(0, 3e-4, len(u))
    return u[4000:], d[4000:]


@pytest.mark.parametrize(
    ("plant", "verdict"),
    [(lambda u: lag(5, u) + lag(60, u), "INCOMPLETE"), (lambda u: lag(5, u), "PASSED")],
)
def test_one_sweep_passes_only_if_its_start_is_fitted_too(plant, verdict):
    result = gammahw.fit(None, *sweeps(1, plant), target_db=-25, memories=["gamma"])
    assert result.check("frozen").value < -25 and result.verdict == verdict
    assert ("whole record" in result.check("frozen").detail) == (verdict == "INCOMPLETE")
    u, d = sweeps(20, plant)
    output = gammahw.simulate(result.learned, u, record=["output"])["output"]
    errors = (d - output - result.learned.signal.desired_offset)[4000:]
    assert (10 * np.log10(np.mean(errors**2) / d.var()) < -25) == (verdict == "PASSED")
