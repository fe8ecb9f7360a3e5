"""The checks of the learning circuit: ngspice against SciPy, and whether it learns."""

import math
from dataclasses import dataclass
from typing import Any

import numpy as np

from gammahw.analog.learning.averages import Averages
from gammahw.analog.learning.deck import ngspice_path
from gammahw.analog.learning.faults import Fault, sweep_faults
from gammahw.analog.learning.paths import scipy_path
from gammahw.analog.learning.setup import Setup, set_up
from gammahw.analog.spice.ngspice import missing_ngspice
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.files import Content
from gammahw.results import Check
from gammahw.signals.stimulus import Stimulus

DECK_FILE = "learning.cir"


@dataclass(frozen=True, eq=False, kw_only=True)
class LearningCircuit:
    """Paths have the rows w0 to wK and then μ, at every sample.

    `learned` holds their means over the last eighth of the run, from ngspice if it ran. By the
    theory of slow integrators, μ would rest at `resting_mu`, and at `faultless_mu` if there were
    no offset or leak. `best_mu` has the least error within the limits of μ.
    """

    setup: Setup
    checks: tuple[Check, ...]
    scipy: Floats
    ngspice: Floats | None
    learned: Floats
    resting_mu: float
    faultless_mu: float
    best_mu: float
    faults: tuple[Fault, ...]

    def attachments(self) -> dict[str, Content]:
        deck = self.setup.deck()
        return {DECK_FILE: deck.text, **deck.files}

    def data(self) -> dict[str, Any]:
        return {
            "mu": self.learned[-1],
            "weights": self.learned[:-1],
            "resting_mu": self.resting_mu,
            "faultless_mu": self.faultless_mu,
            "best_mu": self.best_mu,
            "faults": self.faults,
        }


def check_learning_circuit(design: Design, stimulus: Stimulus) -> LearningCircuit:
    """Build the learning circuit of a derived adaptive design, run it and judge it.

    Args:
        design: An adaptive gamma filter, with its starting μ and the limits of μ.
        stimulus: Its input and desired signal.

    Raises:
        InputError: If the design cannot have such a circuit, or it blows up.
        ToolError: If a run of ngspice fails.
    """
    setup, limits = set_up(design, stimulus), design.limits
    learner, averages = setup.learner, Averages(setup.learner)
    reference = scipy_path(learner)
    simulated, agreement = _against_ngspice(setup, reference, limits.ngspice)
    learned = (reference if simulated is None else simulated)[:, -len(learner.u) // 8 :].mean(1)
    mu = float(np.clip(learned[-1], *learner.mu_limits))
    resting, best = averages.resting_mu(mu, learner.integrators), averages.best_mu()
    faultless = averages.resting_mu(resting, averages.ideal)
    error, basin, least = (
        averages.decibels(averages.mse(*filter_))
        for filter_ in ((mu, learned[:-1]), (faultless, None), (best, None))
    )
    advice = _unsettled(setup)
    if learner.identifies and not learner.mu_limits[0] < learner.plant_mu <= learner.mu_limits[1]:
        advice = "The plant's μ lies outside adapt.mu_min and mu_max: widen them."
    elif setup.settles and any(learner.integrators[2:]) and basin <= least + limits.convergence:
        advice = (
            f"It would settle but for its offsets and leaks, which in theory move μ from "
            f"{faultless:.4g} to {resting:.4g}: the report shows how much of each is allowed."
        )
    elif abs(faultless / best - 1) > limits.learning_mu and (
        setup.settles or basin > least + limits.convergence
    ):
        advice = (
            f"μ is caught at a local minimum, {faultless:.3g}: start filter.mu near {best:.3g}."
        )
    detail = f"frozen, its MSE is {error:.1f} dB; the best analog filter's is {least:.1f} dB"
    words = {"unit": "dB", "detail": detail, "advice": advice}
    checks = [agreement, Check.at_most("learning_mse", error - least, limits.convergence, **words)]
    if learner.identifies:
        detail = f"μ ends at {mu:.5g}, and the plant's is {learner.plant_mu:.5g}"
        missed = abs(mu / learner.plant_mu - 1)
        checks.append(
            Check.at_most("learning_mu", missed, limits.learning_mu, detail=detail, advice=advice)
        )
    return LearningCircuit(
        setup=setup,
        checks=tuple(checks),
        scipy=reference,
        ngspice=simulated,
        learned=learned,
        resting_mu=resting,
        faultless_mu=faultless,
        best_mu=best,
        faults=sweep_faults(averages, faultless),
    )


def _unsettled(setup: Setup) -> str:
    faults = " Its offsets and leaks add to that." if any(setup.learner.integrators[2:]) else ""
    return (
        f"It has not settled in {len(setup.learner.u):,} samples: raise analog.learning.samples, "
        f"and leave the rates to be derived.{faults}"
    )


def departures(path: Floats, reference: Floats) -> Floats:
    """How far two paths differ: in the weights, over the largest, and in μ, over itself."""
    apart = np.abs(path - reference)
    largest = max(float(np.abs(reference[:-1]).max()), 1e-30)
    return np.array([apart[:-1].max(axis=0) / largest, apart[-1] / reference[-1]])


def _against_ngspice(setup: Setup, reference: Floats, limit: float) -> tuple[Floats | None, Check]:
    if missing := missing_ngspice():
        return None, Check("learning_deck", "not-run", None, limit, detail=missing)
    finer, simulated = 1, ngspice_path(setup.learner, setup.fastest_mu)
    apart = float(departures(simulated, reference).max())
    if limit < apart <= 16 * limit:
        # The error of its time steps goes with their square. That of a wrong deck would remain.
        finer = math.ceil(math.sqrt(1.5 * apart / limit))
        simulated = ngspice_path(setup.learner, setup.fastest_mu, finer=finer)
        apart = float(departures(simulated, reference).max())
    steps = f", in steps {finer} times shorter than the deck's" if finer > 1 else ""
    return simulated, Check.at_most(
        "learning_deck",
        apart,
        limit,
        detail=f"ngspice against SciPy, on the weights and μ over {reference.shape[1]:,} samples"
        + steps,
        advice="The two solvers part ways, as they do if fast integrators make the path "
        "sensitive to every rounding: lower analog.learning.mu_rate and weight_rate.",
    )
