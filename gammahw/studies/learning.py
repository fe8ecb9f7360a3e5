"""An adaptive filter's float and fixed-point runs, beside the best that it could have done."""

from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design
from gammahw.design.filter import Adapt
from gammahw.engines.run import run_variants
from gammahw.reference.profile import Profile
from gammahw.reference.wiener import Solution
from gammahw.results import Check
from gammahw.studies.digital_checks import Inputs, SignalUse
from gammahw.studies.format_advice import widening_advice
from gammahw.studies.scoring import LEARNING_DB, Scoring
from gammahw.traces import Trace


@dataclass(frozen=True, eq=False)
class Learning:
    """`floating` and `fixed` hold the last sample and the score of each block of `scoring`."""

    design: Design
    adapt: Adapt
    inputs: Inputs
    scoring: Scoring
    profile: Profile
    floating: Trace
    fixed: Trace

    @cached_property
    def wiener(self) -> Solution:
        """The best filter that does not change, over all that the design lets adapt.

        The limits on μ are no excuse: they are among the things that may be wrong.
        """
        memory, problem = self.design.require_filter("learning"), self.profile.problem
        if self.adapt.mu == "off":
            return problem.solve(memory.mu or 1.0)
        if self.adapt.weights != "off":
            return self.profile.best
        mus, weights = self.profile.mus, np.array(memory.weights)
        for _ in range(5):
            errors = [problem.mse(mu, weights) for mu in mus]
            at = int(np.argmin(errors))
            best, mus = (
                mus[at],
                np.linspace(mus[max(at - 1, 0)], mus[min(at + 1, len(mus) - 1)], 11),
            )
        return replace(problem.solve(best), mse=errors[at])

    @property
    def wiener_db(self) -> float:
        return float(self.scoring.relative_db(self.wiener.mse))

    @property
    def float_db(self) -> float:
        return float(self.scoring.mse_db(self.floating.score))

    @property
    def fixed_db(self) -> float:
        return float(self.scoring.mse_db(self.fixed.score))

    def settled(self, trace: Trace, name: str) -> Floats:
        """A signal of `floating` or `fixed` on the scored blocks."""
        return trace[name][self.scoring.scored]

    def trial_db(self, designs: Sequence[Design], engine: Literal["fixed", "float"]) -> Floats:
        """The error of other designs on the same signals."""
        graphs = [gamma_filter(design) for design in designs]
        traces = run_variants(
            graphs, self.inputs, engine=engine, record=[], every=self.scoring.block, score=True
        )
        return np.array([self.scoring.mse_db(trace.score) for trace in traces])

    def widening(self, uses: Sequence[SignalUse], limit: float) -> str:
        """Advice that brings the fixed-point error within `limit` of the float one."""

        def loss(designs: Sequence[Design]) -> Floats:
            return self.trial_db(designs, "fixed") - self.float_db

        return widening_advice(self.design, uses, loss, limit, margin=limit / 2) or (
            "No words of up to 32 bits close the gap, so the run hangs on tiny differences: "
            "lower adapt.mu_step and adapt.weight_step."
        )


def check_adaptation(learning: Learning, uses: Sequence[SignalUse]) -> Check:
    """The fixed-point error over the float error."""
    scoring, limit = learning.scoring, learning.design.limits.adaptation
    if not np.isfinite(learning.float_db):
        detail, advice = "the float run is not finite", "Mend convergence first."
        return Check("adaptation", "fail", np.inf, limit, "dB", detail, advice)
    if not scoring.learns(learning.floating.score):
        gain = float(scoring.gain_db(learning.floating.score))
        detail = (
            f"nothing to learn: float is {abs(gain):.2f} dB {'better' if gain > 0 else 'worse'} "
            f"than the best constant, and unless it is {LEARNING_DB:g} dB better any format passes"
        )
        return Check("adaptation", "not-run", None, limit, "dB", detail)
    fixed, floating = learning.fixed_db, learning.float_db
    detail = f"MSE {fixed:.2f} dB in fixed point, {floating:.2f} dB in float"
    check = Check.at_most("adaptation", fixed - floating, limit, unit="dB", detail=detail)
    if check.status == "pass":
        return check
    return replace(check, advice=_symptom(learning) + learning.widening(uses, limit))


def _symptom(learning: Learning) -> str:
    fixed, floating = (learning.settled(run, "mu") for run in (learning.fixed, learning.floating))
    if learning.adapt.mu == "off" or abs(fixed.mean() - floating.mean()) <= 2 * floating.std():
        return ""
    verb = "settles" if np.ptp(fixed) else "stalls"
    return f"μ {verb} at {fixed.mean():.4g}, where float reaches {floating.mean():.4g}. "
