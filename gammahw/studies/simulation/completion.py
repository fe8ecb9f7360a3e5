"""One complete design for a run: from nothing, from a stream of any length, or from a batch."""

import math
from collections.abc import Callable, Iterable, Mapping
from dataclasses import dataclass, replace
from functools import cached_property, lru_cache
from itertools import islice

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.design import Design, adapts
from gammahw.errors import InputError
from gammahw.graph.formats import MAX_BITS, Format
from gammahw.graph.graph import Graph
from gammahw.signals.rate import ASSUMED_RATE
from gammahw.signals.signal import CHUNK
from gammahw.signals.stimulus import Stimulus
from gammahw.signals.stream import Pair, Stream
from gammahw.studies.derive import derive
from gammahw.studies.derive.choice import completed
from gammahw.studies.derive.memory import choose_memory
from gammahw.studies.derive.record import Record
from gammahw.studies.simulation.blocks import BlockRun

DERIVED_CHUNKS = 24
"""A longer record is derived from this many chunks, and then confirmed on the whole."""

_HEADROOM = 1.2
_RUNAWAY = 30.0
"""An error this many times the desired signal's peak means that learning ran away."""
_STEPS = ("adapt.weight_step", "adapt.mu_step")
_LEVEL_POWERS = {"weight": 2, "mu": 2, "level": 2, "weight_operand": 0, "mu_operand": 0}
"""The power of the signal's level that a format's finest needed step goes with, where not 1."""


@dataclass(frozen=True, eq=False)
class Completion:
    """A design that can be run, and why each value that was left out was chosen."""

    design: Design
    notes: Mapping[str, str]

    @cached_property
    def graph(self) -> Graph:
        """Runs that differ only in their stimulus share it, and so its compiled code."""
        spec = self.design.signal
        offsets = {"offset": spec.offset or 0.0, "desired_offset": spec.desired_offset or 0.0}
        return gamma_filter(self.design.updated({"signal": offsets}))


@lru_cache(maxsize=64)
def settled(design: Design, formats: bool, has_desired: bool) -> Completion | None:
    """The completed design, if nothing that it leaves out depends on the samples."""
    memory, spec = design.require_filter("simulate"), design.signal
    offsets = {"input": spec.offset} | ({"desired": spec.desired_offset} if has_desired else {})
    if any(offset is None and not design.formats[name].format for name, offset in offsets.items()):
        return None
    if memory.mu is None and memory.depth is None:
        return None
    choices = choose_memory(
        design, Record.of(design, np.empty(0), None), spec.sample_rate or ASSUMED_RATE
    )
    notes = {key: choice.why for key, choice in choices.items() if choice.why}
    completion = Completion(completed(design, choices), notes)
    try:
        signals = completion.graph.signals
    except InputError:  # it names a step or a limit that is still to be derived
        return None
    return None if formats and not all(design.formats[n].format for n in signals) else completion


def for_stream(stream: Stream, *, formats: bool) -> Completion:
    """Derive from the whole of a short stream, or from the loudest part of a long one."""
    if ready := settled(stream.design, formats, stream.has_desired):
        return ready
    if stream.samples <= DERIVED_CHUNKS * CHUNK:
        return _derived(stream.design, stream.whole(), formats)
    completion = _derived(stream.design, _loudest_part(stream), formats)
    return _confirmed(completion, stream.chunks, stream.samples)


def for_batch(
    open_row: Callable[[int], Stream], u: Floats, d: Floats | None, *, formats: bool
) -> Completion:
    """Derive from the loudest row, with the precision of the quietest and the peaks of all."""
    levels, means = u.std(axis=1), u.mean(axis=1)
    stream = open_row(int(np.argmax(levels)))
    if ready := settled(stream.design, formats, d is not None):
        return ready
    if np.ptp(means) > levels.max() / 2 and stream.design.signal.offset is None:
        # The rows rest on different levels, so no one offset is right for them.
        stream = replace(stream, design=stream.design.updated({"signal.offset": 0.0}))
    completion = for_stream(stream, formats=formats)
    heard = levels[levels > 1e-9 * levels.max()]
    octaves = round(math.log2(heard.max() / heard.min())) if len(heard) else 0
    finer = {
        name: _resized(held, held.integer, held.fraction + octaves * _LEVEL_POWERS.get(name, 1))
        for name, held in _derived_formats(completion).items()
        if octaves and (adapts(completion.design) or name not in ("weight", "mu"))
    }
    completion = _changed(completion, finer, "finer for the quietest run")
    return _confirmed(completion, lambda: [(u, d)], u.shape[1])


def _derived(design: Design, signals: Pair, formats: bool) -> Completion:
    derivation = derive(Stimulus(design, *signals), formats=formats)
    return Completion(derivation.design, derivation.notes)


def _loudest_part(stream: Stream) -> Pair:
    """The most powerful run of chunks that holds the loudest one: it sets the stable steps."""
    powers = []
    with progress.task("Surveying the signal", stream.samples) as advance:
        for u, _ in stream.chunks():
            powers.append(float(u.var()) * len(u))
            advance(len(u))
    # Levels within a few per cent tie, so a steady signal is derived from its start.
    steps = np.round(np.array(powers) / (max(powers) or 1.0) * 8)
    sums = np.convolve(steps, np.ones(DERIVED_CHUNKS), "valid")
    earliest = max(int(steps.argmax()) - DERIVED_CHUNKS + 1, 0)
    first = earliest + int(sums[earliest : steps.argmax() + 1].argmax())
    u_parts, d_parts = zip(*islice(stream.chunks(), first, first + DERIVED_CHUNKS), strict=True)
    return np.concatenate(u_parts), np.concatenate(d_parts) if stream.has_desired else None


def _confirmed(
    completion: Completion, chunks: Callable[[], Iterable[Pair]], samples: int
) -> Completion:
    """Run everything in float. Lower derived steps that run away, and widen derived ranges."""
    steps = [key for key in _STEPS if key in completion.notes]
    if not steps and not _derived_formats(completion):
        return completion
    for _ in range(8):
        peaks = _peaks(completion, chunks(), samples)
        ran_away = not peaks["error"] <= _RUNAWAY * peaks["desired"]
        if not (ran_away and steps):
            break
        adapt = completion.design.adapt
        lower = {key: getattr(adapt, key.removeprefix("adapt.")) / 4 for key in steps}
        why = dict.fromkeys(steps, "lowered until every sample runs stably")
        completion = Completion(completion.design.updated(lower), {**completion.notes, **why})
    learns = adapts(completion.design)
    wider = {}
    for name, held in _derived_formats(completion).items():
        if name.startswith("mu") or (name.startswith("weight") and not learns):
            continue
        if learns and ran_away and name not in ("input", "desired", "tap"):
            continue
        if held.max < (top := peaks[name] * _HEADROOM) < math.inf:
            wider[name] = _resized(held, math.frexp(top)[1] + held.signed, held.fraction)
    return _changed(completion, wider, "widened for the peak of all the samples")


def _peaks(completion: Completion, chunks: Iterable[Pair], samples: int) -> dict[str, float]:
    whole = BlockRun(completion.graph, "float", [])
    with progress.task("Finding the peaks", samples) as advance:
        for _, u, _ in whole.traces(chunks):
            advance(u.shape[-1])
    return {name: float(np.max(peak)) for name, peak in whole.peaks.items()}


def _derived_formats(completion: Completion) -> dict[str, Format]:
    return {
        name: quantizer.format
        for name, quantizer in completion.design.formats.quantizers().items()
        if f"formats.{name}.format" in completion.notes
    }


def _resized(held: Format, integer: int, fraction: int) -> Format:
    return Format(integer, min(fraction, MAX_BITS - integer), held.signed)


def _changed(completion: Completion, formats: Mapping[str, Format], why: str) -> Completion:
    changes = {f"formats.{name}.format": held for name, held in formats.items()}
    if not changes:
        return completion
    notes = {**completion.notes, **dict.fromkeys(changes, why)}
    return Completion(completion.design.updated(changes), notes)
