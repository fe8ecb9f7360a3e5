"""From an adaptive design to its learning circuit, with what the design leaves out derived."""

import math
from dataclasses import dataclass, replace
from itertools import pairwise, product

import numpy as np

from gammahw.analog.learning.averages import Averages
from gammahw.analog.learning.deck import learning_deck
from gammahw.analog.learning.equations import Integrators, Learner
from gammahw.analog.learning.paths import Ensemble
from gammahw.analog.ngspice import Deck
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.learning import AnalogLearning
from gammahw.design.values import show_si
from gammahw.errors import InputError
from gammahw.signals.activity import most_active
from gammahw.signals.stimulus import Stimulus
from gammahw.studies.derive.record import adapts

MAX_ORDER = 16
TIME_CONSTANTS = 5000
MOST_SAMPLES = 40_000
"""The longest run that is derived. ngspice takes some seconds over it."""
MOST_PACE = 20.0
FLOOR = 1e-6
"""Added to each MSE, as a share of the desired signal's power: −60 dB."""

_TIE = 0.1


@dataclass(frozen=True, eq=False)
class Setup:
    """`spec` is `[analog.learning]` filled in. `fastest_mu` is about the most that μ reaches."""

    spec: AnalogLearning
    learner: Learner
    averages: Averages
    fastest_mu: float
    notes: tuple[str, ...]

    def deck(self) -> Deck:
        return learning_deck(self.learner, self.fastest_mu, notes=self.notes)

    def filled(self, design: Design) -> Design:
        """`design` with `spec` as its `[analog.learning]`."""
        return design.updated({"analog.learning": self.spec.model_dump(exclude_none=True)})


def require_learning(design: Design) -> None:
    """Raise unless the design can have a learning circuit."""
    order, plant = design.require_filter("a learning circuit").order, design.signal.plant
    if not adapts(design):
        raise InputError("a learning circuit needs something to learn: add an [adapt] table")
    if (most := max(order, len((plant and plant.weights) or ()) - 1)) > MAX_ORDER:
        raise InputError(f"a learning circuit takes orders up to {MAX_ORDER}, not {most}")


def set_up(design: Design, stimulus: Stimulus) -> Setup:
    """`design` is derived, so it has its starting μ, the limits of μ and its offsets."""
    require_learning(design)
    spec = design.analog.learning or AnalogLearning()
    learner, scale, said = _unrated(design, stimulus, spec)
    averages = Averages(learner)
    if not averages.desired_power > 0:
        raise InputError("the desired signal is 0, so a learning circuit has nothing to learn")
    candidates = _candidates(learner, averages, spec)
    learner, fastest_mu = _best_rates(learner, averages, candidates)
    rates = {
        key: float(f"{getattr(learner.integrators, key) * learner.sample_rate:.12g}") or None
        for key in ("weight_rate", "mu_rate")
    }
    spec = spec.model_copy(update={"samples": len(learner.u), "scale": scale, **rates})
    notes = (
        "Multipliers and integrators learn the weights and mu by LMS; all parts are behavioural.",
        f"v(mu) = 1 V is a rate of {learner.sample_rate:g} per second. It starts at "
        f"{learner.mu:.6g}, within {learner.mu_limits[0]:.6g} to {learner.mu_limits[1]:.6g}.",
        f"Input: {said}, at {show_si(scale, 'V')} a unit.",
    )
    return Setup(spec, learner, averages, fastest_mu, notes)


def _unrated(
    design: Design, stimulus: Stimulus, spec: AnalogLearning
) -> tuple[Learner, float, str]:
    """The circuit with a rate of 1 for whatever adapts, its scale, and its input in words."""
    memory, adapt, signal = design.require_filter("a learning circuit"), design.adapt, design.signal
    if adapt is None or memory.mu is None or stimulus.d is None:
        raise InputError("a learning circuit needs a derived design and a desired signal")
    plant, mu = signal.plant, memory.mu
    plant_mu, plant_weights = (plant and plant.mu) or mu, (plant and plant.weights) or ()
    samples = spec.samples or min(math.ceil(TIME_CONSTANTS / min(mu, plant_mu)), MOST_SAMPLES)
    stretch = most_active(stimulus.u, samples)
    u = np.resize(stimulus.u[stretch] - (signal.offset or 0.0), samples)
    d = np.resize(stimulus.d[stretch] - (signal.desired_offset or 0.0), samples)
    if not np.ptp(u):
        raise InputError("the input is constant, so a learning circuit has nothing to learn from")
    if plant_weights:
        # The design's plant is a discrete filter, which no circuit matches. Its analog twin takes
        # its place, and only the noise is left to add.
        level = (
            0.0 if signal.snr_db is None else d.std() / math.hypot(1, 10 ** (signal.snr_db / 20))
        )
        d = level * np.random.default_rng([signal.seed or 0, 1]).normal(size=samples)
    scale = spec.scale or float(f"{np.mean(u**2) ** -0.5:.2g}")
    faults = (spec.weight_offset, spec.mu_offset, spec.weight_leak, spec.mu_leak)
    learner = Learner(
        sample_rate=stimulus.sample_rate,
        weights=memory.weights or (0.0,) * (memory.order + 1),
        mu=mu,
        mu_limits=(adapt.mu_min or mu, adapt.mu_max or mu),
        integrators=Integrators(float(adapt.weights != "off"), float(adapt.mu != "off"), *faults),
        plant_mu=plant_mu,
        plant_weights=plant_weights,
        u=u * scale,
        d=d * scale,
    )
    said = f"{stimulus.label}, samples {stretch.start:,} to {stretch.stop - 1:,}"
    return learner, scale, said + f", repeated to {samples:,}" * (samples > len(stimulus.u))


def _candidates(learner: Learner, averages: Averages, spec: AnalogLearning) -> list[Integrators]:
    """Eight values of each rate that the design leaves out, slowest first."""
    taps_power = np.trace(averages.moments(learner.mu)[0][:-1, :-1])
    tried = {
        "weight_rate": 1 / taps_power / 2.0 ** np.arange(8)[::-1],
        "mu_rate": 4 * learner.mu**2 / averages.desired_power / 3.0 ** np.arange(8)[::-1],
    }
    choices = []
    for key, values in tried.items():
        given, hertz = getattr(spec, key), learner.sample_rate
        rates = [given] if given else [float(f"{value * hertz:.2g}") for value in values]
        if given and given / hertz > MOST_PACE * values[-1]:
            raise InputError(
                f"analog.learning.{key} = {given:g} would learn within a fraction of a sample: "
                f"keep it below {MOST_PACE * values[-1] * hertz:.2g} for this signal"
            )
        choices.append([r / hertz for r in rates] if getattr(learner.integrators, key) else [0.0])
    return [Integrators(*rates) for rates in product(*choices)]


def _best_rates(
    learner: Learner, averages: Averages, candidates: list[Integrators]
) -> tuple[Learner, float]:
    """The rates whose filter is best when frozen at times in the run's second half.

    They are chosen on ideal integrators, so that an offset or a leak does not change them.
    """
    ensemble, paths = Ensemble(learner, candidates), []
    for start, stop in pairwise(np.linspace(0, len(learner.u), 33).astype(int).tolist()):
        ensemble.advance(start, stop)
        paths.append(ensemble.values)

    def error(values: Floats) -> float:
        if not np.abs(values).max() < 1e100:
            return math.inf
        return math.log(averages.mse(values[-1], values[:-1]) / averages.desired_power + FLOOR)

    errors = [sum(error(values[row]) for values in paths[19::4]) for row in range(len(candidates))]
    # Of those that tie, the first has the slowest weights, and so the least jitter.
    best = int(np.argmax(np.array(errors) <= min(errors) + _TIE))
    fastest = np.nanmax([learner.mu, *(values[best, -1] for values in paths)])
    chosen = Integrators(*candidates[best][:2], *learner.integrators[2:])
    return replace(learner, integrators=chosen), min(float(f"{fastest:.2g}"), learner.mu_limits[1])
