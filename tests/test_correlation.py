import numpy as np
import pytest

from gammahw.correlation import convolved, lagged_products


@pytest.mark.parametrize("seed", range(8))
def test_sums_by_fft_equal_direct_ones(seed):
    random = np.random.default_rng(seed)
    samples, lags = (1, 7, 500, 70_000)[seed % 4], int(random.integers(0, 40))
    u, d = random.normal(size=(2, samples))
    active = np.r_[random.random(samples - 1) < 0.6, True] if seed >= 4 else None
    now = np.array([u, d]) * (1 if active is None else active)
    pasts = [np.pad(u, (lag, 0))[:samples] for lag in range(lags + 1)]
    assert lagged_products(u, d, lags, active) == pytest.approx(now @ np.array(pasts).T, abs=1e-8)
    assert convolved(u, d[: lags + 1]) == pytest.approx(np.convolve(u, d[: lags + 1]), abs=1e-10)
