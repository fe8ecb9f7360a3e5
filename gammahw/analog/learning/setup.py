"""From an adaptive design to its learning circuit, with what the design leaves out derived."""

import math
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from gammahw.analog.learning.deck import learning_deck
from gammahw.analog.learning.equations import Integrators, Learner
from gammahw.analog.learning.rates import choose_rates
from gammahw.analog.spice.ngspice import Deck
from gammahw.analog.topologies.registry import topology_of
from gammahw.design import Design, adapts
from gammahw.design.learning import AnalogLearning
from gammahw.design.values import show_si
from gammahw.errors import InputError
from gammahw.signals.activity import most_active
from gammahw.signals.rate import rate_notes
from gammahw.signals.stimulus import Stimulus

MAX_ORDER = 16
TIME_CONSTANTS = 2500
"""The shortest run that is derived. It is doubled until the circuit settles."""
MOST_SAMPLES = 70_000

_NO_BETTER_DB = 0.25


@dataclass(frozen=True, eq=False)
class Setup:
    """`spec` is `[analog.learning]` filled in. `fastest_mu` is about the most that μ reaches.

    `excess_db` is how far from its minimum the circuit would end without offsets and leaks, and
    `settles` whether that is well within the limits.
    """

    spec: AnalogLearning
    learner: Learner
    fastest_mu: float
    excess_db: float
    settles: bool
    notes: tuple[str, ...]

    def deck(self) -> Deck:
        return learning_deck(self.learner, self.fastest_mu, notes=self.notes)

    def filled(self, design: Design) -> Design:
        """`design` with `spec` as its `[analog.learning]`."""
        return design.updated({"analog.learning": self.spec.model_dump(exclude_none=True)})


def require_learning(design: Design) -> None:
    """Refuse a design that cannot have a learning circuit.

    Args:
        design: Any design.

    Raises:
        InputError: Unless it is an adaptive gamma filter, of an order that is not too high.
    """
    order, plant = design.require_filter("a learning circuit").order, design.signal.plant
    if (memory := topology_of(design).memory) != "gamma":
        raise InputError(f'a learning circuit needs a gamma memory, not "{memory}"')
    if not adapts(design):
        raise InputError("a learning circuit needs something to learn: add an [adapt] table")
    if (most := max(order, len((plant and plant.weights) or ()) - 1)) > MAX_ORDER:
        raise InputError(f"a learning circuit takes orders up to {MAX_ORDER}, not {most}")


def set_up(design: Design, stimulus: Stimulus) -> Setup:
    """The learning circuit of a design, with its length, scale and rates chosen.

    Args:
        design: A derived one, so it has its starting μ, the limits of μ and its offsets.
        stimulus: Its input and desired signal.

    Raises:
        InputError: If the design cannot have such a circuit, or the signals give nothing to learn.
    """
    require_learning(design)
    spec, tried = design.analog.learning or AnalogLearning(), []
    for samples in [spec.samples] if spec.samples else _lengths(design):
        tried.append(_set_up(design, stimulus, spec.model_copy(update={"samples": samples})))
        if tried[-1].settles:
            return tried[-1]
    least = min(setup.excess_db for setup in tried)
    return next(setup for setup in tried if setup.excess_db <= least + _NO_BETTER_DB)


def _lengths(design: Design) -> Iterator[int]:
    mu, plant = design.require_filter("a circuit").mu or 1.0, design.signal.plant
    samples = math.ceil(TIME_CONSTANTS / min(mu, (plant and plant.mu) or mu))
    while samples < MOST_SAMPLES * 0.75:
        yield samples
        samples *= 2
    yield MOST_SAMPLES


def _set_up(design: Design, stimulus: Stimulus, spec: AnalogLearning) -> Setup:
    unrated, scale, said = _unrated(design, stimulus, spec)
    rated, limits = choose_rates(unrated, spec), design.limits
    learner = rated.learner
    rates = {
        key: float(f"{getattr(learner.integrators, key) * learner.sample_rate:.12g}") or None
        for key in ("weight_rate", "mu_rate")
    }
    notes = (
        "Multipliers and integrators learn the weights and mu by LMS; all parts are behavioural.",
        f"v(mu) = 1 V is a rate of {learner.sample_rate:g} per second. It starts at "
        f"{learner.mu:.6g}, within {learner.mu_limits[0]:.6g} to {learner.mu_limits[1]:.6g}.",
        f"Input: {said}, at {show_si(scale, 'V')} a unit.",
        *rate_notes(design),
    )
    near = not learner.identifies or rated.mu_miss <= limits.learning_mu / 2
    settles = near and rated.excess_db <= limits.convergence / 2
    filled = spec.model_copy(update={"scale": scale, **rates})
    return Setup(filled, learner, rated.fastest_mu, rated.excess_db, settles, notes)


def _unrated(
    design: Design, stimulus: Stimulus, spec: AnalogLearning
) -> tuple[Learner, float, str]:
    """The circuit with a rate of 1 for whatever adapts, its scale, and its input in words."""
    memory, adapt, signal = design.require_filter("a learning circuit"), design.adapt, design.signal
    if adapt is None or memory.mu is None or stimulus.d is None or spec.samples is None:
        raise InputError("a learning circuit needs a derived design and a desired signal")
    plant, mu, samples = signal.plant, memory.mu, spec.samples
    plant_weights = (plant and plant.weights) or ()
    segment = most_active(stimulus.u, samples)
    u = np.resize(stimulus.u[segment] - (signal.offset or 0.0), samples)
    d = np.resize(stimulus.d[segment] - (signal.desired_offset or 0.0), samples)
    if not np.ptp(u):
        raise InputError("the input is constant, so a learning circuit has nothing to learn from")
    if plant_weights:
        # The design's plant is a discrete filter, which no circuit matches. Its analog twin takes
        # its place, and only the noise is left to add.
        snr = math.inf if signal.snr_db is None else 10 ** (signal.snr_db / 20)
        noise = np.random.default_rng([signal.seed or 0, 1]).normal(size=samples)
        d = noise * d.std() / math.hypot(1, snr)
    scale = spec.scale or float(f"{np.mean(u**2) ** -0.5:.2g}")
    faults = (spec.weight_offset, spec.mu_offset, spec.weight_leak, spec.mu_leak)
    learner = Learner(
        sample_rate=stimulus.sample_rate,
        weights=memory.weights or (0.0,) * (memory.order + 1),
        mu=mu,
        mu_limits=(adapt.mu_min or mu, adapt.mu_max or mu),
        integrators=Integrators(float(adapt.weights != "off"), float(adapt.mu != "off"), *faults),
        plant_mu=(plant and plant.mu) or mu,
        plant_weights=plant_weights,
        u=u * scale,
        d=d * scale,
    )
    said = f"{stimulus.label}, samples {segment.start:,} to {segment.stop - 1:,}"
    if samples > len(stimulus.u):
        said += f", repeated to {samples:,}"
    return learner, scale, said
