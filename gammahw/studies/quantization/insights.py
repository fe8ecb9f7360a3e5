"""The parts of a study that only the filter has: theory, μ's paths, limit cycles and options."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.studies.quantization.bench import Bench
from gammahw.studies.quantization.curves import Curve
from gammahw.studies.quantization.filter_subject import FilterSubject
from gammahw.studies.quantization.limit_cycles import LimitCycle, limit_cycles
from gammahw.studies.quantization.theory import FloorBias, Range, StepMargin, TapEffects, Theory
from gammahw.studies.subject import Trial
from gammahw.traces import Trace

_PATH_POINTS = 160


@dataclass(frozen=True, eq=False)
class Path:
    """μ and the error in dB along one run."""

    label: str
    samples: Floats
    mus: Floats
    errors_db: Floats


@dataclass(frozen=True, eq=False)
class Insights:
    """`profile` is the Wiener error in dB at each μ, and `mu` where float settles."""

    mu: float
    profile: tuple[Floats, Floats]
    paths: Sequence[Path]
    floor_biases: Sequence[FloorBias]
    taps: Sequence[TapEffects]
    ranges: Sequence[Range]
    steps: Sequence[StepMargin]
    limit_cycles: Sequence[LimitCycle]


def insights(subject: FilterSubject, wide: Design, curves: Sequence[Curve]) -> Insights | None:
    """None if the trials on the unmoved plant are void."""
    bench = Bench(subject, [Trial(index) for index in range(4)], watch=True)
    if not bench.valid.any():
        return None
    of_mu = {curve.roundings[0]: curve for curve in curves if curve.signal == "mu"}
    moves, theory = subject.adapt.mu != "off", Theory(subject, bench, wide)
    with progress.task("Setting theory beside measurement"):
        paths = _paths(subject, bench, wide, list(of_mu.values())) if moves else []
        return Insights(
            subject.mu,
            _profile(subject, paths),
            paths,
            theory.floor_biases(of_mu["floor"]) if moves and "floor" in of_mu else [],
            theory.tap_effects(),
            theory.ranges(),
            theory.step_margins(),
            limit_cycles(subject.design, subject.mu, subject.weights),
        )


def _profile(subject: FilterSubject, paths: Sequence[Path]) -> tuple[Floats, Floats]:
    """A little past where the paths go, and finely enough to show a narrow valley."""
    profile = subject.derivation.profile
    seen = np.concatenate([[subject.mu], *(path.mus for path in paths)])
    low, high = np.nanmin(seen), np.nanmax(seen)
    room = 0.2 * max(high - low, 0.2 * subject.mu)
    ends = np.clip([low - room, high + room], profile.mus[0], profile.mus[-1])
    near = subject.mu * (1 + np.linspace(-0.03, 0.03, 21))
    mus = np.unique(np.clip(np.r_[np.linspace(ends[0], ends[1], 80), near], *ends))
    return mus, subject.derivation.scoring.relative_db(
        [profile.problem.solve(mu).mse for mu in mus]
    )


def _paths(
    subject: FilterSubject, bench: Bench, wide: Design, curves: Sequence[Curve]
) -> list[Path]:
    """Float, the design, and μ a few bits too short with a floor and with its own rounding."""
    own = subject.graph(subject.design).quantizers["mu"].rounding
    designs = {"the design": subject.design}
    for curve in curves:
        if curve.roundings[0] in ("floor", own) and curve.fewest is not None:
            for bits in (curve.fewest - 2, curve.fewest - 4):
                if bits in curve.points or bits > min(curve.points):
                    designs[f"{bits} bits, {curve.roundings[0]}"] = curve.design(wide, bits)
    trial = int(bench.valid.argmax())
    blocks = bench.floating["mu"].shape[1]
    end = np.flatnonzero(bench.batch.settled(trial, blocks)).max(initial=0) + 1
    # Groups grow with time, since most of the path is travelled early.
    edges = np.unique(np.geomspace(1, end + 1, _PATH_POINTS).astype(int)) - 1

    def path(label: str, trace: Trace) -> Path:
        score = np.add.reduceat(np.asarray(trace.score)[trial, : edges[-1]], edges[:-1])
        errors = subject.derivation.scoring.relative_db(score / np.diff(edges))
        return Path(
            label, edges[1:] * float(bench.batch.every), trace["mu"][trial, edges[1:] - 1], errors
        )

    fixed = zip(designs, bench.paired(list(designs.values())), strict=True)
    return [path("float", bench.floating), *(path(label, runs.trace) for label, runs in fixed)]
