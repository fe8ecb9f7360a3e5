"""A record for `simulate`, and one complete design for it: at any length, or as a batch."""

import math
from collections.abc import Callable, Iterable, Iterator
from dataclasses import replace
from functools import lru_cache
from itertools import islice
from typing import Any

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.datapaths.choices import Choice, Choices, with_choices
from gammahw.datapaths.core import Core
from gammahw.datapaths.data import Completion, Data, Feed, Playing
from gammahw.design import Design, adapts
from gammahw.errors import InputError
from gammahw.graph.formats import MAX_BITS, Format
from gammahw.signals.activity import BLOCK
from gammahw.signals.selection import is_path
from gammahw.signals.signal import CHUNK, Signal, as_samples, refuse_too_long, require_finite
from gammahw.signals.stimulus import Stimulus
from gammahw.signals.stream import Pair, Stream, joined, open_stream
from gammahw.studies.adaptation.steps import steadied
from gammahw.studies.batches import Segment, StreamBatch
from gammahw.studies.evaluate import largest_peaks
from gammahw.studies.ranges import widened_to
from gammahw.studies.records.datapath import RecordDatapath

DERIVED_CHUNKS = 24
"""A longer record is derived from this many chunks, and then confirmed on the whole."""
_COLUMN = 64
"""More rows than this of one sample each are a column vector, not a batch."""
_ROUNDING_ROOM = 1.2
"""How far a fixed-point run's peaks may pass those of the float run on the same samples."""

Kind = type[RecordDatapath]


def feed_of(kind: Kind, design: Design, data: Data, playing: Playing) -> Feed:
    """The design's signals or those of `data`. Arrays for a complete design are not copied."""
    u, d = _loose(data.input, "u"), _loose(data.desired, "d")
    if (
        isinstance(u, np.ndarray)
        and u.shape[1:] == (1,)
        and len(u) > _COLUMN
        and not playing.continues
    ):
        raise InputError(
            f"u has the shape {u.shape}, which is {len(u):,} runs of one sample each: "
            "for one run, give u.ravel()"
        )
    plain = (data.input_column, data.desired_column, playing.samples) == (None, None, None)
    if (
        plain
        and not playing.to_file
        and (pair := _as_they_are(design, u, d, playing.needs_desired))
    ):
        rate = u.sample_rate if isinstance(u, Signal) else None
        at_rate = _with_rate(design, rate) if rate and rate != design.signal.sample_rate else design
        if ready := _settled(kind, at_rate, playing.formats, d is not None):
            *runs, samples = pair[0].shape or (0,)
            given = runs[0] if runs else None
            return Feed(samples, given, d is not None, lambda: pair, lambda: ready, ready, True)

    def stream_of(u: Any, d: Any) -> Stream:
        return open_stream(design, u, d, samples=playing.samples, keep_length=True, **data.columns)

    if any(isinstance(given, np.ndarray) and given.ndim > 1 for given in (u, d)):
        if playing.to_file:
            raise InputError("a trace file holds one run: give u as one row, or leave out output")
        return _of_batch(kind, stream_of, u, d, playing)
    return _of_stream(kind, stream_of(u, d), playing)


def _loose(given: Any, name: str) -> Any:
    """Lists and the like as arrays; files and `Signal`s as they are."""
    if given is None or isinstance(given, Signal) or is_path(given):
        return given
    return as_samples(given, name)


def _as_they_are(design: Design, u: Any, d: Any, needs_desired: bool) -> Pair | None:
    """The arrays, if they are all that the run needs."""
    if isinstance(u, Signal):
        u = as_samples(u.samples, "u")
    if not isinstance(u, np.ndarray):
        return None
    if d is not None:
        return (u, d) if isinstance(d, np.ndarray) else None
    spec = design.signal
    targets = (design.adapt, spec.plant, spec.horizon, spec.desired, spec.desired_column)
    has_own = design.target is not None or any(each is not None for each in targets)
    return None if needs_desired and has_own else (u, None)


@lru_cache(maxsize=64)
def _with_rate(design: Design, rate: float) -> Design:
    return design.updated({"signal.sample_rate": rate})


@lru_cache(maxsize=64)
def _settled(kind: Kind, design: Design, formats: bool, has_desired: bool) -> Completion | None:
    found = kind.settled(design, has_desired)
    if found and formats and not all(design.formats[name].format for name in found.graph.signals):
        return None
    return found


def _of_stream(kind: Kind, stream: Stream, playing: Playing) -> Feed:
    design, made = stream.design, stream.input and not stream.desired and stream.has_desired
    if made and playing.continues and playing.needs_desired:
        restarts = design.signal.plant or design.target
        cause = "the plant would start again" if restarts else "a block has no future"
        raise InputError(f"give d to continue from a state: {cause}")

    if not playing.to_file:
        refuse_too_long(stream.samples, stream.label)
    ready = _settled(kind, design, playing.formats, stream.has_desired)
    return Feed(
        stream.samples,
        None,
        stream.has_desired,
        stream.whole,
        lambda: _for_stream(kind, stream, playing.formats),
        outline=ready or Completion(Core(kind.build), kind.outline(design), {}),
        settled=ready is not None,
        chunks=stream.chunks,
        files=design.input_files(),
    )


def _of_batch(
    kind: Kind, stream_of: Callable[[Any, Any], Stream], u: Any, d: Any, playing: Playing
) -> Feed:
    """Every row gets the desired signal that it would get alone, and all share one design."""
    given = {name: rows for name, rows in (("u", u), ("d", d)) if rows is not None}
    if u is None or not all(isinstance(rows, np.ndarray) for rows in given.values()):
        raise InputError("beside a batch, u and d must both be arrays")
    runs, tail = max(len(rows) for rows in given.values() if rows.ndim > 1), u.shape[-1:]
    if any(not r.size or r.shape not in (tail, (1, *tail), (runs, *tail)) for r in given.values()):
        shapes = " and ".join(f"{name} is {rows.shape}" for name, rows in given.items())
        raise InputError(f"a batch has the shape (runs, samples), but {shapes}")
    given = {name: np.broadcast_to(rows, (runs, *tail)) for name, rows in given.items()}
    for name, rows in given.items():
        require_finite(rows, name)

    def open_row(row: int) -> Stream:
        return stream_of(given["u"][row], None if d is None else given["d"][row])

    first = open_row(0)

    @lru_cache(maxsize=1)
    def whole() -> Pair:
        targets = None if d is None else given["d"][:, : first.samples]
        if targets is None and first.has_desired:
            targets = np.array([open_row(row).whole()[1] for row in range(runs)])
        return given["u"][:, : first.samples], targets

    return replace(
        _of_stream(kind, first, playing),
        runs=runs,
        chunks=None,
        whole=whole,
        complete=lambda: _for_batch(kind, open_row, whole(), playing.formats),
    )


def _for_stream(kind: Kind, stream: Stream, formats: bool) -> Completion:
    """Derive from the whole of a short stream, or from the loudest part of a long one."""
    if ready := _settled(kind, stream.design, formats, stream.has_desired):
        return ready
    short = stream.samples <= DERIVED_CHUNKS * CHUNK
    signals = stream.whole() if short else _loudest_part(stream)
    completion = kind.of(Stimulus(stream.design, *signals)).completed(formats=formats).completion
    return completion if short else _confirmed(completion, stream.chunks, stream.samples)


def _for_batch(
    kind: Kind, open_row: Callable[[int], Stream], signals: Pair, formats: bool
) -> Completion:
    """Derive from the loudest row, with the precision of the quietest and the peaks of all."""
    u, d = signals
    levels, means = u.std(axis=1), u.mean(axis=1)
    stream = open_row(int(np.argmax(levels)))
    if ready := _settled(kind, stream.design, formats, d is not None):
        return ready
    if np.ptp(means) > levels.max() / 2 and stream.design.signal.offset is None:
        # The rows rest on different levels, so no one offset is right for them.
        stream = replace(stream, design=stream.design.updated({"signal.offset": 0.0}))
    completion = _for_stream(kind, stream, formats)
    heard, finer = levels[levels > 1e-9 * levels.max()], {}
    octaves = round(math.log2(heard.max() / heard.min())) if len(heard) else 0
    for name, form in _derived_formats(completion).items():
        if bits := octaves * _level_power(completion, name):
            form = Format(
                form.integer, min(form.fraction + bits, MAX_BITS - form.integer), form.signed
            )
            finer[f"formats.{name}.format"] = Choice(form, "finer for the quietest run")
    return _confirmed(_chosen(completion, finer), lambda: [signals], u.shape[1])


def _level_power(completion: Completion, name: str) -> int:
    """The power of the signals' level with which the finest step that a signal needs goes."""
    signal = completion.graph.signals[name]
    if signal.role == "coefficient":  # Its updates are products of two signals.
        return 2 if signal.variable and adapts(completion.design) else 0
    return (
        0 if signal.source and completion.graph.signals[signal.source].role == "coefficient" else 1
    )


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
    return joined(islice(stream.chunks(), first, first + DERIVED_CHUNKS))


def _confirmed(
    completion: Completion, chunks: Callable[[], Iterable[Pair]], samples: int
) -> Completion:
    """Run everything in float. Lower derived steps that diverge, and widen derived ranges."""
    steps = [key for key in completion.notes if key.endswith("_step")]
    if not steps and not _derived_formats(completion):
        return completion

    def segments() -> Iterator[Segment]:
        with progress.task("Running all the samples", samples) as advance:
            for u, d in chunks():
                rows: tuple[Floats, Floats | None] = (
                    np.atleast_2d(u),
                    None if d is None else np.atleast_2d(d),
                )
                yield Segment(completion.core.ports(*rows), np.ones(rows[0].shape, dtype=bool))
                advance(u.shape[-1])

    batch = StreamBatch(completion.core, segments, BLOCK)
    (trace,) = batch.run([completion.design], "float")
    if steps and batch.diverged(trace).any():
        lower = steadied(completion.design, steps, batch) or {}
        why = "lowered until every sample runs stably"
        completion = _chosen(completion, {key: Choice(step, why) for key, step in lower.items()})
        (trace,) = batch.run([completion.design], "float")
    signals, peaks, wider = completion.graph.signals, largest_peaks(trace), {}
    ran_away = adapts(completion.design) and batch.diverged(trace).any()
    for name, form in _derived_formats(completion).items():
        signal = signals[signals[name].source or name]
        if signal.bounds or (signal.role == "coefficient" and not signal.variable):
            continue  # The samples have no say in its range.
        if ran_away and signal.role not in ("port", "state"):
            continue  # What a run that diverges makes of it needs no room.
        if form.max < (top := peaks[name] * _ROUNDING_ROOM):
            why = "widened for the peak of all the samples"
            wider[f"formats.{name}.format"] = Choice(widened_to(form, top), why)
    return _chosen(completion, wider)


def _derived_formats(completion: Completion) -> dict[str, Format]:
    quantizers = completion.design.formats.quantizers()
    return {n: q.format for n, q in quantizers.items() if f"formats.{n}.format" in completion.notes}


def _chosen(completion: Completion, choices: Choices) -> Completion:
    notes = {**completion.notes, **{key: choice.why for key, choice in choices.items()}}
    return Completion(completion.core, with_choices(completion.design, choices), notes)
