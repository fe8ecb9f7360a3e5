"""Chapter 3: the kernels, the depth and the group delay, measured on the recursion itself."""

import numpy as np

from gammahw.experiments.findings import Claim, Finding, Panel, judged
from gammahw.networks.memory import taps
from gammahw.reference import discrete
from gammahw.results import Check

_ORDER, _SAMPLES = 5, 4096


def run(seeds: int) -> Finding:
    mus, times = np.array([0.1, 0.25, 0.5, 0.7, 1.0, 1.25, 1.75]), np.arange(_SAMPLES)
    impulse = np.zeros((1, _SAMPLES, len(mus)))
    impulse[0, 0] = 1
    kernels = taps(impulse, mus, _ORDER)[0].T  # (μ, tap, time)
    closed = np.array([discrete.kernels(_ORDER, mu, _SAMPLES) for mu in mus])
    mismatch = np.abs(kernels - closed).max() / np.abs(closed).max()
    area = np.abs(kernels.sum(axis=-1) - 1).max()
    depths = kernels @ times
    depth = np.abs(depths[:, 1:] * mus[:, None] / np.arange(1, _ORDER + 1) - 1).max()
    delays = (np.fft.rfft(kernels[:, 2] * times) / np.fft.rfft(kernels[:, 2])).real
    frequencies = np.linspace(0, 1, delays.shape[1])
    low, high = delays[mus == 0.25][0], delays[mus == 1.75][0]
    claims = [
        Claim(
            "Thesis, Eq. 40",
            "Every kernel has unit area",
            f"Within {area:.0e}",
            judged(area < 1e-9),
        ),
        Claim(
            "Thesis, Eq. 59-60",
            "Tap k has a mean depth of k/μ",
            f"Within {depth:.0e} of it",
            judged(depth < 1e-9),
        ),
        Claim(
            "Thesis, 3.3.2",
            "At μ = 0.25, tap 2 delays low frequencies by up to 8 samples, and high by under 2",
            f"{low.max():.2f} at DC, {low[-1]:.2f} at half the sample rate",
            judged(abs(low.max() - 8) < 1e-6 and low[-1] < 2),
        ),
        Claim(
            "Thesis, 3.3.2",
            "Above μ = 1, high frequencies are delayed by more than the tap's index",
            f"{high[-1]:.2f} samples for tap 2 at μ = 1.75",
            judged(high[-1] > 2),
        ),
    ]
    shown = {f"k = {k}": (times[:17], kernels[mus == 0.7][0, k, :17]) for k in range(1, _ORDER + 1)}
    deep = {f"K = {k}": (mus[:5], depths[:5, k]) for k in range(1, _ORDER + 1)}
    late = {f"μ = {mus[i]:g}": (frequencies[::16], delays[i, ::16]) for i in (1, 2, 4, 6)}
    return Finding(
        "The gamma memory",
        f"An impulse is run through the recursion of Eq. 51 for {_SAMPLES} samples, at "
        f"{len(mus)} values of μ from {mus[0]} to {mus[-1]}. Area, depth and group delay are "
        "taken from those responses.",
        claims,
        [
            Panel("Kernels at μ = 0.7", "Sample", "Response", shown),
            Panel("Depth", "μ", "Samples", deep),
            Panel("Group delay of tap 2", "ω/π", "Samples", late),
        ],
        checks=[
            Check.at_most(
                "kernels", mismatch, 1e-10, detail="the recursion against the closed form"
            )
        ],
    )
