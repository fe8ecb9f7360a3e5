"""The parts of a study that only the filter has: theory, μ's paths and limit cycles."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.datapaths.cases import Case, TestCases
from gammahw.design import Design
from gammahw.memories import Parameter
from gammahw.studies.evaluate import CaseEvaluation
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.filters.limit_cycles import LimitCycle, limit_cycles
from gammahw.studies.filters.theory import (
    FloorBias,
    ParameterBits,
    Range,
    StepMargin,
    TapEffects,
    Theory,
)
from gammahw.studies.wordlength.curves import Curve
from gammahw.traces import Trace

_PATH_POINTS = 160


@dataclass(frozen=True, eq=False)
class Path:
    """A parameter's values and the error in dB along one run."""

    label: str
    samples: Floats
    values: Floats
    errors_db: Floats


@dataclass(frozen=True, eq=False)
class Paths:
    """The runs of one parameter. `profile` has its values, and the Wiener error in dB at each."""

    parameter: Parameter
    profile: tuple[Floats, Floats]
    runs: Sequence[Path]


@dataclass(frozen=True, eq=False)
class Insights:
    """`paths` has each parameter that learns."""

    paths: Sequence[Paths]
    parameter_bits: Sequence[ParameterBits]
    floor_biases: Sequence[FloorBias]
    taps: Sequence[TapEffects]
    ranges: Sequence[Range]
    steps: Sequence[StepMargin]
    limit_cycles: Sequence[LimitCycle]


def insights(
    datapath: FilterDatapath,
    source: TestCases,
    wide: Design,
    curves: Sequence[Curve],
    limit_db: float,
) -> Insights | None:
    """None if float learns nothing on the unmoved plant."""
    evaluation = CaseEvaluation(datapath, source, [Case(index) for index in range(4)], watch=True)
    if not evaluation.valid.any():
        return None
    theory, paths, biases = Theory(datapath, evaluation, wide), [], []
    with progress.task("Setting theory beside measurement"):
        for parameter in datapath.learned_parameters:
            own = {curve.roundings[0]: curve for curve in curves if curve.signal == parameter.name}
            runs = _runs(datapath, parameter.name, evaluation, wide, list(own.values()))
            paths.append(Paths(parameter, _profile(datapath, parameter, runs), runs))
            biases += theory.floor_biases(own["floor"]) if "floor" in own else []
        learning = datapath.learned_parameters
        bits = [theory.parameter_bits(p.name, curves, limit_db) for p in learning]
        settled = datapath.fit_of(datapath.settled_values)
        cycles = limit_cycles(datapath.design, settled)
        return Insights(
            paths,
            [each for each in bits if each],
            biases,
            theory.tap_effects(),
            theory.ranges(),
            theory.step_margins(),
            cycles,
        )


def _profile(
    datapath: FilterDatapath, parameter: Parameter, runs: Sequence[Path]
) -> tuple[Floats, Floats]:
    """A little past where the runs go, and finely enough to show a narrow valley."""
    memory, values = datapath.memory, datapath.fit_of(datapath.settled_values).values
    name, settled = parameter.name, values[parameter.name]
    seen = np.concatenate([[settled], *(run.values for run in runs)])
    low, high = np.nanmin(seen), np.nanmax(seen)
    room = 0.2 * max(high - low, 0.2 * settled)
    ends = np.clip([low - room, high + room], parameter.bounded(-9.0), parameter.bounded(5.0))
    near = settled * (1 + np.linspace(-0.03, 0.03, 21))
    places = np.unique(np.clip(np.r_[np.linspace(ends[0], ends[1], 80), near], *ends))
    places = places[[memory.decay({**values, name: at}) > 0 for at in places]]
    errors = [datapath.least_squares.solve({**values, name: at}).mse for at in places]
    return places, datapath.record.scoring.relative_db(errors)


def _runs(
    datapath: FilterDatapath,
    name: str,
    evaluation: CaseEvaluation,
    wide: Design,
    curves: Sequence[Curve],
) -> list[Path]:
    """Float, the design, and the parameter a few bits too short, floored and as it rounds."""
    own, designs = datapath.graph.quantizers[name].rounding, {"the design": datapath.design}
    for curve in curves:
        if curve.roundings[0] in ("floor", own) and curve.fewest is not None:
            for bits in (curve.fewest - 2, curve.fewest - 4):
                if bits in curve.points or bits > min(curve.points):
                    designs[f"{bits} bits, {curve.roundings[0]}"] = curve.design(wide, bits)
    case, batch = int(evaluation.valid.argmax()), evaluation.batch
    end = np.flatnonzero(batch.settled(case)).max(initial=0) + 1
    # Groups grow with time, since most of the path is travelled early.
    edges = np.unique(np.geomspace(1, end + 1, _PATH_POINTS).astype(int)) - 1

    def path(label: str, trace: Trace) -> Path:
        score = np.add.reduceat(np.asarray(trace.score)[case, : edges[-1]], edges[:-1])
        errors = datapath.record.scoring.relative_db(score / np.diff(edges))
        return Path(label, edges[1:] * float(batch.every), trace[name][case, edges[1:] - 1], errors)

    fixed = zip(designs, evaluation.outcomes(list(designs.values())), strict=True)
    return [path("float", evaluation.floating), *(path(label, each.trace) for label, each in fixed)]
