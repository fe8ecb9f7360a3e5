"""Derive a design, then measure it as a user would, apart from what deriving measured."""

from types import SimpleNamespace

import numpy as np

from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.engines.run import run
from gammahw.reference import discrete
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.derive import derive
from gammahw.studies.scoring import Scoring

WEIGHTS = [0.1, 0.5, -0.6, 0.4, 0.7]


def identify(*, order=4, mu=0.3, weights=WEIGHTS, adapt=None, formats=None, **signal):
    """A design that gives only its order and `[adapt]`, with a gamma plant to identify."""
    plant = {"mu": mu, "weights": list(weights)}
    return {
        "filter": {"order": order},
        "adapt": adapt or {},
        "formats": formats or {},
        "signal": {"plant": plant, "samples": 60_000, "snr_db": 40, "rms": 0.2} | signal,
    }


def random_plant(seed, order=4, samples=1_200_000):
    rng = np.random.default_rng(seed)
    mu, rms = np.exp(rng.uniform(np.log([0.02, 0.002]), np.log([0.6, 200]))).tolist()
    weights = rng.uniform(-1, 1, order + 1).tolist()
    return identify(order=order, mu=mu, weights=weights, rms=rms, samples=samples, seed=seed)


def plant_output(u, mu=0.3, snr_db=40):
    clean = WEIGHTS @ discrete.taps(u, 4, mu)
    noise = np.random.default_rng(99).normal(size=len(u))
    return clean + noise * clean[len(u) // 3 :].std() * 10 ** (-snr_db / 20)


def both_runs(design, u, d, **options):
    inputs = {"u": u} if d is None else {"u": u, "d": d}
    graph = gamma_filter(design)
    return [run(graph, inputs, engine=engine, **options) for engine in ("float", "fixed")]


def measure(design, u, d):
    """Errors in decibels, overflows, and the worst tap's SQNR with the learned values frozen."""
    scoring = Scoring.of(u, d)
    ideal, fixed = both_runs(design, u, d, record=["mu", "w"], every=scoring.block, score=True)
    learned = {"filter.mu": fixed["mu"][-1], "filter.weights": fixed["w"][-1].tolist()}
    frozen = both_runs(
        design.updated({"adapt": None} | learned), u[:200_000], d if d is None else d[:200_000],
        record=["x"],
    )  # fmt: skip
    power = np.sum(frozen[0]["x"] ** 2, axis=0)
    noise = np.sum((frozen[0]["x"] - frozen[1]["x"]) ** 2, axis=0)
    return SimpleNamespace(
        float_db=scoring.mse_db(ideal.score),
        fixed_db=scoring.mse_db(fixed.score),
        loss=scoring.loss_db(fixed.score, ideal.score),
        learns=scoring.learns(ideal.score),
        overflows=sum(fixed.overflows.values()) + sum(frozen[1].overflows.values()),
        sqnr=np.min(10 * np.log10(power[noise > 0] / noise[noise > 0]), initial=np.inf),
        mu=learned["filter.mu"],
        weights=learned["filter.weights"],
    )


def derived(design, *signals, **columns):
    stimulus = load_stimulus(design, *signals, **columns)
    derivation = derive(stimulus)
    outcome = measure(derivation.design, stimulus.u, stimulus.d)
    outcome.design, outcome.derivation, outcome.stimulus = derivation.design, derivation, stimulus
    outcome.wiener_db = derivation.wiener_db
    outcome.bits = {
        name: held.format.bits for name, held in derivation.design.formats.quantizers().items()
    }
    return outcome


def assert_sound(outcome):
    """The fixed-point checks of `verify`, at their default limits."""
    assert outcome.overflows == 0
    assert outcome.sqnr >= 40
    assert outcome.loss <= 0.5 or not outcome.learns
