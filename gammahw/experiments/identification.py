"""System identification of a third-order elliptic filter, and the adaptation time of Figure 5.3."""

import numpy as np

from gammahw.arrays import Floats
from gammahw.experiments.adaline import adapt
from gammahw.experiments.findings import Claim, Finding, Panel, by_majority, judged, tally
from gammahw.reference.profile import wiener_profile
from gammahw.reference.wiener import PlantProblem

_B, _A = (0.0563, -0.0009, -0.0009, 0.0563), (1, -2.1291, 1.7834, -0.5435)
_ORDERS = range(1, 7)
_SAMPLES, _STEP = 20_000, 0.02


def run(seeds: int) -> Finding:
    u, d = _signals(seeds, _SAMPLES)
    rows, curves, gains, found = [], {}, [], []
    for order in _ORDERS:
        problem = PlantProblem(order, _B, _A)
        profile = wiener_profile(problem, low=0.02, high=1.0)
        best, line = profile.best, problem.solve(1.0)
        mus = adapt(order, 1.0, u, d, step=_STEP, mu_step=_STEP / 4).mu
        low, high = profile.basin(best.mu)
        found.append((low <= mus) & (mus <= high))
        gains.append(10 * np.log10(line.mse / best.mse))
        errors = (best.mse / problem.power, line.mse / problem.power)
        rows.append((order, best.mu, *errors, float(np.median(mus)), tally(found[-1])))
        curves[f"K = {order}"] = (profile.mus, 10 * np.log10(profile.mses / problem.power))

    mus = np.arange(1, 11) / 10
    times = _adaptation_times(mus, 10 * seeds)
    spread = times[mus > 0.2]
    claims = [
        Claim(
            "Thesis, abstract",
            "In system identification the gamma filter beats the delay line of the same order",
            f"By {min(gains):.1f} to {max(gains):.1f} dB at orders 1 to {_ORDERS[-1]}",
            judged(min(gains) > 0),
        ),
        *(
            Claim(
                "Thesis, asked in 5.1",
                f"The best μ can be learned from μ = 1, at orders {orders}",
                f"It ends in the best minimum's basin in {tally(part)} runs",
                by_majority(part),
            )
            for orders, part in (("1 to 3", found[:3]), ("4 to 6", found[3:]))
        ),
        Claim(
            "Thesis, Figure 5.3",
            "Above μ = 0.2, the adaptation time hardly depends on μ (say, within a factor of 2)",
            f"{spread.min():.0f} to {spread.max():.0f} samples",
            judged(spread.max() < 2 * spread.min()),
        ),
    ]
    return Finding(
        "System identification",
        f"The plant is b = {list(_B)}, a = {list(_A)}, with white input. The thesis also models a "
        "third-order elliptic filter, but these coefficients are not taken from it. On-line runs "
        f"take {_SAMPLES:,} samples at steps of {_STEP} for the weights and {_STEP / 4} for μ, "
        f"with {seeds} seeds. The adaptation time, at order 3 and a fixed μ, is when the mean "
        "error has made 90% of its fall to the Wiener minimum.",
        claims,
        [
            Panel("Wiener error", "μ", "dB", curves),
            Panel("Adaptation time", "μ", "Samples", {"K = 3": (mus, times)}),
        ],
        ("Order", "Best μ", "Error there", "Error at μ = 1", "Learned μ", "Runs that found it"),
        rows,
    )


def _signals(runs: int, samples: int) -> tuple[Floats, Floats]:
    from scipy.signal import lfilter

    u = np.random.default_rng(1).standard_normal((runs, samples))
    return u, lfilter(_B, _A, u)


def _adaptation_times(mus: Floats, runs: int) -> Floats:
    """The taps and the plant settle first, with no target. The longest time shown is 3,000."""
    lead, block, problem = 200, 10, PlantProblem(3, _B, _A)
    u, d = _signals(runs, lead + 3000)
    d[:, :lead] = np.nan
    times = []
    for mu in mus:
        errors = adapt(3, mu, u, d, step=_STEP).errors[:, lead:]
        curve = (errors**2).mean(axis=0).reshape(-1, block).mean(axis=1)
        floor = problem.solve(mu).mse
        reached = np.append(curve[:-1] < floor + 0.1 * (problem.power - floor), True)
        times.append(block * (reached.argmax() + 1.0))
    return np.array(times)
