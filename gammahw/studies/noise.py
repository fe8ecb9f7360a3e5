"""The one definition of SQNR: quantization noise, stage by stage, while nothing learns.

A datapath that learns is frozen first. Otherwise it would take one path in float and another in
fixed point, and their distance would be counted as noise.
"""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from gammahw import progress
from gammahw.arrays import Bools, Floats
from gammahw.datapaths.cases import Arithmetic
from gammahw.datapaths.core import Core
from gammahw.design import Design
from gammahw.graph.graph import Graph
from gammahw.studies.evaluate import largest_peaks
from gammahw.studies.scoring import Moments
from gammahw.traces import Trace

EXACT_DB = 300.0
"""The ratio that stands for no noise at all."""
_HELD_VALUES = 1 << 20


class Probe(NamedTuple):
    """An output of the graph, which is new on every `every`-th sample.

    With `apart`, each of its elements is a stage of its own. Otherwise they are taken together.
    """

    output: str
    every: int = 1
    apart: bool = False


@dataclass(frozen=True, eq=False)
class Noise:
    """By stage, in the graph's units: the signal's variance, and the power of its error."""

    signal: Mapping[str, float]
    noise: Mapping[str, float]

    @cached_property
    def sqnr_db(self) -> dict[str, float]:
        """By stage."""
        signal, noise = np.array([*self.signal.values()]), np.array([*self.noise.values()])
        with np.errstate(all="ignore"):
            ratios = np.clip(
                np.nan_to_num(10 * np.log10(signal / noise), nan=-np.inf), -EXACT_DB, EXACT_DB
            )
        return dict(zip(self.signal, np.where(noise == 0, EXACT_DB, ratios).tolist(), strict=True))

    def least_db(self, stages: Sequence[str]) -> float:
        return min(self.sqnr_db[stage] for stage in stages)

    def used(self, stages: Sequence[str], least_db: float) -> float:
        """The worst of these stages' noise, as a fraction of what an SQNR of `least_db` allows."""
        return 10 ** ((least_db - self.least_db(stages)) / 10)


@dataclass(frozen=True, eq=False)
class NoiseTest:
    """A design in which nothing learns, with its input.

    Attributes:
        u: The graph's input, shaped (runs, samples, ...).
        counted: (runs, samples): the samples that count.
        probes: Those that `limits.sqnr` is for.
        output: The one that has a limit of its own, if any.
        held: Signals that keep the formats of `design` in every variant.
    """

    core: Core
    design: Design
    u: Floats
    counted: Bools
    probes: Sequence[Probe]
    output: Probe | None = None
    held: Sequence[str] = ()

    @cached_property
    def graph(self) -> Graph:
        return self.core.graph(self.design, probes=True)

    @cached_property
    def stages(self) -> list[str]:
        """The names of the stages of `probes`."""
        return [name for probe in self.probes for name in self._names(probe)]

    @cached_property
    def signals(self) -> list[str]:
        """Those whose formats a variant can change."""
        forward = (name for name, each in self.graph.signals.items() if not each.learning_only)
        return [name for name in forward if name not in self.held]

    def excerpt(self, samples: int, parts: int = 8) -> "NoiseTest":
        """The same test on about this many of the counted samples, from all over the data."""
        runs, length = self.counted.shape
        if runs * length <= samples:
            return self
        if runs > 1:
            kept = slice(None, None, -(-runs * length // samples))
            return replace(self, u=self.u[kept], counted=self.counted[kept])
        places = np.array_split(np.flatnonzero(self.counted[0]), parts)
        chosen = np.concatenate([part[: samples // parts] for part in places])
        return replace(self, u=self.u[:, chosen], counted=self.counted[:, chosen])

    def measure(self, designs: Sequence[Design] | None = None) -> list[Noise]:
        """The noise with the formats of each design, or else of its own, in bounded memory."""
        keys = [
            tuple(map(each.formats.__getitem__, self.signals)) for each in designs or [self.design]
        ]
        new = {
            k: d
            for k, d in zip(keys, designs or [self.design], strict=True)
            if k not in self._known
        }
        width = self.counted.size * sum(self.graph.outputs[p.output].size for p in self._probes)
        size, waiting = max(4 * _HELD_VALUES // width, 1), list(new)
        for start in range(0, len(new), size):
            chosen = waiting[start : start + size]
            found = self._measured([self._variant(new[key]) for key in chosen])
            self._known.update(zip(chosen, found, strict=True))
        return [self._known[key] for key in keys]

    def float_peaks(self) -> dict[str, float]:
        """The largest magnitude in float of each signal that reaches the output."""
        from gammahw.engines.run import run_variants

        (trace,) = run_variants([self.graph], {"u": self.u}, engine="float", record=[])
        return {name: peak for name, peak in largest_peaks(trace).items() if name in self.signals}

    @cached_property
    def _known(self) -> dict[object, Noise]:
        return {}

    @property
    def _probes(self) -> list[Probe]:
        return [*self.probes, *filter(None, [self.output])]

    def _names(self, probe: Probe) -> list[str]:
        size = self.graph.outputs[probe.output].size
        return [f"{probe.output}{k}" for k in range(size)] if probe.apart else [probe.output]

    def _variant(self, design: Design) -> Graph:
        theirs = design.formats.quantizers()
        changed = {name: theirs[name] for name in self.signals}
        return self.graph.with_quantizers({**self.graph.quantizers, **changed})

    def _measured(self, graphs: Sequence[Graph]) -> list[Noise]:
        from gammahw.engines.run import run_variants

        (runs, length), probes, stride = self.counted.shape, self._probes, self.core.stride
        width = runs * sum(self.graph.outputs[probe.output].size for probe in probes)
        step, record = max(_HELD_VALUES // width // stride, 1) * stride, [p.output for p in probes]

        def advanced(
            these: Sequence[Graph], engine: Arithmetic, part: slice, last: list[Trace]
        ) -> list[Trace]:
            states, inputs = [trace.state for trace in last] or None, {"u": self.u[:, part]}
            return run_variants(these, inputs, engine=engine, record=record, state=states)

        moments = {probe: Moments() for probe in probes}
        squares = [dict.fromkeys(probes, np.zeros(())) for _ in graphs]
        ideal, fixed = list[Trace](), list[Trace]()
        with progress.task("Quantization noise", length) as advance, np.errstate(all="ignore"):
            for start in range(0, length, step):
                part = slice(start, start + step)
                ideal = advanced([self.graph], "float", part, ideal)
                fixed = advanced(graphs, "fixed", part, fixed)
                for probe in probes:
                    clean = _rows(ideal[0], probe, self.counted[:, part])
                    moments[probe].add(clean)
                    for sums, trace in zip(squares, fixed, strict=True):
                        errors = _rows(trace, probe, self.counted[:, part]) - clean
                        sums[probe] = sums[probe] + np.einsum("nk,nk->k", errors, errors)
                advance(min(step, length - start))
            # A DC level is no signal, and would flatter a coarse format: unless it is all there is.
            constant = not np.ptp(self.u[self.counted])
            powers = {probe: m.variance + constant * m.mean**2 for probe, m in moments.items()}
            noises = [{p: sums[p] / moments[p].count for p in probes} for sums in squares]
        return [Noise(self._by_stage(powers), self._by_stage(noise)) for noise in noises]

    def _by_stage(self, powers: Mapping[Probe, Floats]) -> dict[str, float]:
        stages: dict[str, float] = {}
        for probe, values in powers.items():
            each = values.tolist() if probe.apart else [float(values.mean())]
            stages.update(zip(self._names(probe), each, strict=True))
        return stages


def _rows(trace: Trace, probe: Probe, counted: Bools) -> Floats:
    """A probe's values, with a row for each new one that counts."""
    new = np.s_[:, probe.every - 1 :: probe.every]
    values, chosen = trace[probe.output][new], counted[new]
    values = values.reshape(chosen.size, -1)
    return values if chosen.all() else values[chosen.ravel()]
