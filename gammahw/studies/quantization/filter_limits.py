"""How far a filter's formats are from the limits of `verify`, on the design's own record."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design, adapts
from gammahw.design.limits import Limits
from gammahw.engines.run import Engine, run, run_variants
from gammahw.signals import activity
from gammahw.signals.stimulus import Stimulus
from gammahw.studies.derive import Derivation
from gammahw.studies.frozen import freeze, score_frozen
from gammahw.studies.learning import Learning
from gammahw.studies.noise_checks import NoiseTest, as_multiplied, check_output
from gammahw.traces import Trace

_EXCERPT, _STRETCHES = 1 << 14, 8
_MARGIN_DB = 0.5
_TAP_SIGNALS = ("input", "tap", "mu_operand")


class FilterLimits:
    """Strains by the name of their check; 0 or less passes.

    `mu` is where float settles, and the first `seen` samples are open to a search.
    """

    def __init__(self, stimulus: Stimulus, derivation: Derivation, mu: float, seen: int) -> None:
        self._stimulus, self._derivation, self._mu, self._seen = stimulus, derivation, mu, seen
        self._design = design = stimulus.design
        self._adapts = adapts(design)
        self._moves = design.adapt is not None and design.adapt.mu != "off"
        self._inputs = {"u": stimulus.u}
        if self._adapts and stimulus.d is not None:
            self._inputs["d"] = stimulus.d
        self._estimates: dict[Design, float] = {}

    def estimated(self, designs: Sequence[Design]) -> dict[str, Floats]:
        """`sqnr` on an excerpt and with a margin: quick enough for every candidate."""
        stills = [self._taps_alone(design) for design in designs]
        if new := [still for still in dict.fromkeys(stills) if still not in self._estimates]:
            graphs, inputs = [gamma_filter(still) for still in new], {"u": self._excerpt}
            for at in range(0, len(new), 16):
                ideal, fixed = (
                    run_variants(graphs[at : at + 16], inputs, engine=engine, record=["x"])
                    for engine in ("float", "fixed")
                )
                for still, clean, noisy in zip(new[at:], ideal, fixed, strict=False):
                    noise = np.square(noisy["x"] - clean["x"]).mean(axis=0)
                    with np.errstate(all="ignore"):
                        ratios = np.where(noise > 0, clean["x"].var(axis=0) / noise, np.inf)
                        self._estimates[still] = float(10 * np.log10(ratios.min()))
        sqnr = np.array([self._estimates[still] for still in stills])
        return {"sqnr": self._design.limits.sqnr + _MARGIN_DB - sqnr}

    def exact(self, designs: Sequence[Design]) -> dict[str, Floats]:
        """What `verify` will measure, for those checks that formats can fail."""
        rows = [self._strains(design) for design in designs]
        return {name: np.array([row[name] for row in rows]) for name in rows[0]}

    @cached_property
    def float_excess_db(self) -> float:
        """By how much the subject's own design misses the Wiener minimum in float."""
        if not self._adapts or (adapt := self._design.adapt) is None:
            return 0.0
        scoring, floating = self._derivation.scoring, self._run(self._design, "float")
        profile = self._derivation.profile
        runs = Learning(self._design, adapt, self._inputs, scoring, profile, floating, floating)
        return runs.float_db - runs.wiener_db

    def _strains(self, design: Design) -> dict[str, float]:
        limits, stimulus, fixed = design.limits, self._stimulus, self._run(design, "fixed")
        counts = [
            n for name, n in fixed.overflows.items() if not design.formats[name].allow_overflow
        ]
        if not self._adapts or design.adapt is None:
            test = NoiseTest(design, stimulus.u)
            noise = test.measure()
            score = None if stimulus.d is None else score_frozen(design, stimulus.u, stimulus.d, "")
            output = check_output(
                test, noise, (), score.float_mse if score and score.useful else None
            )
            strains = {"output": (output.limit or 0.0) - noise.sqnr_db[-1]}
        else:
            scoring, profile = self._derivation.scoring, self._derivation.profile
            floating = self._run(design, "float")
            runs = Learning(design, design.adapt, self._inputs, scoring, profile, floating, fixed)
            still, _ = freeze(runs, stimulus)
            noise = NoiseTest(self._tested(still), stimulus.u).measure()
            # Where float learns nothing or misses the minimum, no format is to blame.
            loss = runs.fixed_db - runs.float_db if scoring.learns(floating.score) else 0.0
            held = self.float_excess_db <= limits.convergence
            held &= limits.adaptation <= Limits().adaptation
            strains = {"adaptation": loss - limits.adaptation}
            if held:
                strains["convergence"] = runs.fixed_db - runs.wiener_db - limits.convergence
        sqnr = limits.sqnr - noise.sqnr_db[:-1].min()
        return strains | {"sqnr": sqnr, "overflow": sum(counts) - limits.overflow}

    def _run(self, design: Design, engine: Engine) -> Trace:
        every = self._derivation.scoring.block
        return run(gamma_filter(design), self._inputs, engine=engine, every=every, score=True)

    def _tested(self, still: Design) -> Design:
        return as_multiplied(still) if self._moves else still

    def _taps_alone(self, design: Design) -> Design:
        """The frozen filter with only those formats of `design` that touch its taps."""
        names = (*_TAP_SIGNALS, *([] if self._moves else ["mu"]))
        changes: dict[str, object] = {"adapt": None, "filter.mu": self._mu, "formats.mu": "UQ1.31"}
        changes |= {f"formats.{name}": design.formats[name] for name in names}
        return self._tested(self._design.updated(changes))

    @cached_property
    def _excerpt(self) -> Floats:
        """Stretches from all over the active part of the record."""
        seen = self._stimulus.u[: self._seen]
        if len(seen) <= _EXCERPT:
            return seen
        parts = np.array_split(seen[activity.active_samples(seen)], _STRETCHES)
        return np.concatenate([part[: _EXCERPT // _STRETCHES] for part in parts])
