"""One circuit and one segment of its signal, ready to run any number of trials."""

from collections.abc import Callable, Iterator, Sequence
from typing import TypeVar

import numpy as np

from gammahw.analog.analysis.compare import swings
from gammahw.analog.analysis.segments import Segment
from gammahw.analog.montecarlo.figures import FIGURES
from gammahw.analog.montecarlo.transient import Responses, solve_trials, trial_deviations
from gammahw.analog.solver.transient import solve, stays_linear, substeps
from gammahw.analog.topologies.assembly import circuit_model, ideal_model
from gammahw.analog.topologies.circuit import Circuit
from gammahw.analog.topologies.draws import (
    BLOCK,
    complete_tolerance,
    draw,
    random_variables,
    varied,
)
from gammahw.arrays import Floats
from gammahw.design.tolerance import SOLVER_TRIALS
from gammahw.engines.native.vectors import LANES
from gammahw.engines.parallel import in_parallel

T = TypeVar("T")

_BATCH_ENTRIES = 1 << 19
_BATCH_WORK = 1 << 29


class TrialRunner:
    """A circuit under one segment of its signal, on which any of its trials can be run.

    `ideal` has the ideal memory's signals in volts. Errors are fractions of `swings`.
    """

    def __init__(self, circuit: Circuit, segment: Segment) -> None:
        self.circuit, self.segment = circuit, segment
        self.spec = complete_tolerance(circuit)
        self.trials = self.spec.trials or SOLVER_TRIALS
        self.variables = random_variables(circuit, self.spec)
        self.wave = segment.waveform(circuit.sample_rate, circuit.scale)
        self.ideal = solve(ideal_model(circuit), self.wave)
        self.swings = swings(self.ideal, circuit.weights)
        model = circuit_model(circuit)
        self._substeps = 1 if model.linear else substeps(model, self.wave)
        size, samples = len(model.a), len(self.wave.samples)
        each = 20 if stays_linear(model, self.wave) else 8 * self._substeps
        self._work = size * (samples * each + 10 * size**2)
        # A batch short of a whole vector wastes lanes, which is worth some memory to avoid.
        roomy = max(_BATCH_ENTRIES // size**2, min(4 * _BATCH_ENTRIES // size**2, LANES))
        most = min(roomy, max(_BATCH_WORK // self._work, LANES), BLOCK)
        self._batch = 1 << max(most.bit_length() - 1, 2)

    def affordable(self, most: int) -> int:
        """How many of the first trials a side study takes: `most`, unless they are costly."""
        return min(self.trials, max(min(most, most * 500_000 // self._work), most // 16))

    def deviates(self, start: int, stop: int) -> Floats:
        """What those trials drew, as fractions of each variable's limit."""
        return draw(self.spec, self.variables, start, stop)

    def built(self, deviates: Floats) -> Circuit:
        return varied(self.circuit, self.variables, deviates)

    def solve(self, batch: Circuit, *, keep: Sequence[int] = ()) -> Responses:
        """The signals of a batch against the ideal memory's."""
        model, count = circuit_model(batch), self._substeps
        return solve_trials(model, self.wave, self.ideal, keep=keep, substeps=count)

    def figures(self, batch: Circuit, *, reference: Floats | None = None) -> Floats:
        """Those of a batch against `reference`, shaped (trials, `FIGURES`, signals)."""
        against = self.ideal if reference is None else reference
        volts = trial_deviations(circuit_model(batch), self.wave, against, self._substeps)
        return volts / self.swings

    def worst(self, deviates: Floats, label: str, *, reference: Floats | None = None) -> Floats:
        """Each figure of its worst signal, for each row of `deviates`."""

        def job(start: int, stop: int) -> Floats:
            figures = self.figures(self.built(deviates[start:stop]), reference=reference)
            return np.asarray(figures.max(axis=-1))

        none = np.empty((0, len(FIGURES)))
        return np.concatenate([none, *self.batches(label, len(deviates), job)])

    def batches(
        self, label: str, count: int, job: Callable[[int, int], T], *, most: int = BLOCK
    ) -> Iterator[T]:
        """`job(start, stop)` over `count` trials, in batches that suit the circuit."""
        return in_parallel(label, count, job, min(self._batch, most))
