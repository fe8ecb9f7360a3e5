"""Section 5.3.1: predicting four sinusoids in noise with adaline(μ)."""

import numpy as np

from gammahw.arrays import Floats
from gammahw.experiments.adaline import adapt
from gammahw.experiments.findings import Claim, Finding, Panel, by_majority, judged, tally
from gammahw.networks.fit import has_risen
from gammahw.networks.memory import taps
from gammahw.reference.wiener import DataProblem
from gammahw.signals.stimulus import load_stimulus

_MUS = np.arange(1, 11) / 10
_ORDERS = (1, 2, 3, 4, 5)
_SAMPLES, _EPOCHS = 300, 30
_RMS = np.sqrt((1 + 3**2 + 1.5**2 + 1) / 2)
"""That of the printed amplitudes, on which the effect of a step depends."""


def run(seeds: int) -> Finding:
    u, d = _signal(1, 200_000)
    problems = [DataProblem(order, u, d) for order in _ORDERS]
    wiener = np.array([[problem.solve(mu).mse for mu in _MUS] for problem in problems]) / d.var()
    u, d = np.stack([_signal(seed, 2 * _SAMPLES) for seed in range(seeds)], axis=1)
    mus = np.repeat(_MUS, seeds)
    grid = [np.tile(signal, (len(_MUS), 1)) for signal in (u, d)]
    lms = np.array([_trained(order, mus, grid[0], grid[1], 0.01)[0] for order in _ORDERS])
    lms = lms.reshape(len(_ORDERS), len(_MUS), seeds)
    slow = [_trained(k, np.full(seeds, mu), u, d, 0.001)[0] for k, mu in ((1, 0.1), (5, 1.0))]
    learned = _trained(1, np.ones(seeds), u, d, 0.01, mu_step=0.01)

    source, claim = "Thesis, 5.3.1", "Order 1 at μ = 0.1 beats the adaline of order 5"
    varied = f"{source}, with other training"
    claims = [
        Claim(
            source if step == 0.01 else varied,
            f"{claim}, by LMS at step {step}",
            f"In {tally(first < fifth)} seeds; median errors {np.median(first):.3f} and "
            f"{np.median(fifth):.3f}",
            by_majority(first < fifth),
        )
        for step, (first, fifth) in ((0.01, (lms[0, 0], lms[-1, -1])), (0.001, slow))
    ]
    arrived = learned[0] < 1.05 * lms[0].min(axis=0)
    claims += [
        Claim(
            varied,
            f"{claim}, at the best weights",
            f"Errors {wiener[0, 0]:.3f} and {wiener[-1, -1]:.3f}",
            judged(wiener[0, 0] < wiener[-1, -1]),
        ),
        Claim(
            source,
            "From μ = 1, gradient descent should in principle find the best μ (order 1, step 0.01)",
            f"Within 5% of the best fixed μ's error in {tally(arrived)} seeds; median μ "
            f"{np.median(learned[1]):.2f}",
            by_majority(arrived),
        ),
    ]
    panels = [
        Panel(title, "μ", "Normalised error", {f"K = {k}": (_MUS, rows[k - 1]) for k in _ORDERS})
        for title, rows in (("LMS at step 0.01", np.median(lms, axis=2)), ("Wiener", wiener))
    ]
    return Finding(
        "Sinusoids in noise",
        f"The next clean sample is predicted at 10 dB SNR. LMS runs on {_SAMPLES} samples for up "
        f"to {_EPOCHS} epochs, until the error on {_SAMPLES} more has risen four times in a row; "
        f"as in the thesis, that error is the result. {seeds} seeds; curves are medians.",
        claims,
        panels,
    )


def _signal(seed: int, samples: int) -> tuple[Floats, Floats]:
    signal = {"source": "sinusoids", "rms": _RMS, "input_snr_db": 10, "horizon": 1}
    made = load_stimulus(
        {"filter": {"order": 1}, "signal": signal | {"seed": seed, "samples": samples}}
    )
    assert made.d is not None
    return made.u, made.d


def _trained(
    order: int, mu: Floats, u: Floats, d: Floats, step: float, *, mu_step: float = 0.0
) -> tuple[Floats, Floats]:
    """Each filter's normalised validation error when it stopped, and its μ then."""
    weights, errors, mus = None, [], []
    seen, unseen = np.s_[:, :_SAMPLES], np.s_[:, _SAMPLES:]
    for _ in range(_EPOCHS):
        weights, mu, _ = adapt(
            order, mu, u[seen], d[seen], step=step, mu_step=mu_step, weights=weights
        )
        outputs = np.einsum("tkf,fk->ft", taps(u.T[None], mu, order)[0], weights)
        errors.append(np.mean((d - outputs)[unseen] ** 2, axis=1) / d.var())
        mus.append(mu)
    stops = [
        next((n for n in range(1, _EPOCHS) if has_risen(curve[:n], 4)), _EPOCHS) - 1
        for curve in np.transpose(errors).tolist()
    ]
    each = np.arange(len(u))
    return np.array(errors)[stops, each], np.array(mus)[stops, each]
