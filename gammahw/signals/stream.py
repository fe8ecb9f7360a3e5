"""A design's input and desired signal as a stream of chunks, of any length."""

import math
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from dataclasses import dataclass
from functools import cached_property
from itertools import islice
from pathlib import Path
from typing import Any

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.design.signal import Attached
from gammahw.errors import InputError
from gammahw.signals import built_in
from gammahw.signals.plants import plant_filter
from gammahw.signals.rate import ASSUMED_RATE
from gammahw.signals.read import read_table
from gammahw.signals.selection import SignalLike, replaced_keys
from gammahw.signals.signal import CHUNK, Column, Recording, Signal
from gammahw.signals.table import SignalTable
from gammahw.signals.target import TargetResponse, target_response

DEFAULT_RMS = 0.2
DEFAULT_SAMPLES = 300_000

Pair = tuple[Floats, Floats | None]
"""A segment of the input, and the same segment of the desired signal if there is one."""


@dataclass(frozen=True)
class Stream:
    """A run's signals, a chunk at a time. Every pass gives the same samples.

    `design` has its `[signal]` table filled in, but for a sample rate that nothing states.
    """

    design: Design
    samples: int
    input: Recording | None
    desired: Recording | None
    target: TargetResponse | None = None

    @property
    def has_desired(self) -> bool:
        """Whether the chunks carry a desired signal."""
        spec = self.design.signal
        return (spec.desired, spec.plant, spec.horizon, self.target) != (None, None, None, None)

    @property
    def label(self) -> str:
        """The signals in a few words."""
        spec = self.design.signal
        words = self.input.name if self.input else f"built-in {spec.built_in}"
        if self.desired:
            return f"{words}, with {self.desired.name} as the desired signal"
        if self.target:
            return f"{words}, through {self.target.label}"
        if spec.plant:
            return f"{words}, through the design's plant"
        if spec.horizon is not None:
            unit = "sample" if spec.horizon == 1 else "samples"
            return f"{words}, predicted {spec.horizon} {unit} ahead"
        return words

    def arrays(self) -> tuple[tuple[str, Floats], ...]:
        """The signals that were given as arrays, each with the file name that `design` has."""
        spec = self.design.signal
        found: list[tuple[str, Floats]] = []
        for name, recording in ((spec.source, self.input), (spec.desired, self.desired)):
            if recording is not None and isinstance(name, Attached):
                found.append((str(name), recording.fetch(0, recording.samples)))
        return tuple(found)

    def chunks(self) -> Iterator[Pair]:
        """The signals, `CHUNK` samples at a time."""
        noisy = self.design.signal.snr_db is not None
        return self._with_noise(self._clean(), self._noise if noisy else 0.0)

    def whole(self) -> Pair:
        """The same samples as `chunks` gives, in one piece."""
        u = np.empty(self.samples)
        d = np.empty(self.samples) if self.has_desired else None
        pieces: list[Pair] = []
        task = progress.task("Loading the signal", self.samples)
        with task if self.samples > 16 * CHUNK else nullcontext() as advance:
            for index, (u_chunk, d_chunk) in enumerate(self._clean()):
                place = slice(index * CHUNK, (index + 1) * CHUNK)
                u[place] = u_chunk
                if d is not None:
                    d[place] = d_chunk
                    pieces.append((u[place], d[place]))
                if advance:
                    advance(len(u_chunk))
        if d is not None and self.design.signal.snr_db is not None:
            for index, (_, noisy) in enumerate(self._with_noise(pieces, self._noise_for(pieces))):
                d[index * CHUNK : (index + 1) * CHUNK] = noisy
        return u, d

    @cached_property
    def _noise(self) -> float:
        return self._noise_for(self._clean())

    def _noise_for(self, clean: Iterable[Pair]) -> float:
        """The rms of the noise that lies `snr_db` below the desired signal's variance."""
        spec = self.design.signal
        measured = islice(clean, 64) if spec.built_in in built_in.STATIONARY else clean
        moments = [(len(d), d.mean(), d.var()) for _, d in measured if d is not None]
        sizes, means, variances = np.array(moments).T
        spread = variances + (means - np.average(means, weights=sizes)) ** 2
        return math.sqrt(np.average(spread, weights=sizes)) * 10 ** (-(spec.snr_db or 0) / 20)

    def _with_noise(self, clean: Iterable[Pair], rms: float) -> Iterator[Pair]:
        random = built_in.generator(self.design.signal.seed or 0, built_in.DESIRED_NOISE)
        for u, d in clean:
            yield u, d + rms * random.standard_normal(len(d)) if rms and d is not None else d

    def _clean(self) -> Iterator[Pair]:
        """The chunks before the desired signal's noise."""
        spec = self.design.signal
        plant = plant_filter(spec.plant) if spec.plant else None
        desired = self.desired.chunks() if self.desired else None
        level, noise = self._levels()
        random = built_in.generator(spec.seed or 0, built_in.INPUT_NOISE)
        if self.input:
            source = self.input.chunks()
        else:
            made = built_in.chunks(spec.built_in or "", samples=self.samples, seed=spec.seed or 0)
            if self.target and spec.built_in == "white":
                made = self.target.band_limited(made)
            source = (level * chunk for chunk in made)
        if self.target:
            windows = self.target.pairs(_windows(source, self.samples, self.target.kernel[1]))
        else:
            windows = _windows(source, self.samples, spec.horizon or 0)
        for u, aim in windows:
            if noise:
                u = u + noise * random.standard_normal(len(u))
            if plant:
                yield u, plant(u)
            elif desired:
                yield u, next(desired)[: len(u)]
            else:
                yield u, aim if self.has_desired else None

    def _levels(self) -> tuple[float, float]:
        """The rms of a built-in stimulus and of its noise, which together make `signal.rms`."""
        spec = self.design.signal
        ratio = 0.0 if spec.input_snr_db is None else 10 ** (-spec.input_snr_db / 20)
        level = (spec.rms or 1.0) / math.hypot(1, ratio)
        return level, level * ratio


def joined(chunks: Iterable[Pair]) -> Pair:
    """Some of a stream's chunks in one piece."""
    us, ds = zip(*chunks, strict=True)
    return np.concatenate(us), None if ds[0] is None else np.concatenate(ds)


def _windows(source: Iterator[Floats], samples: int, lead: int) -> Iterator[tuple[Floats, Floats]]:
    """Each chunk, with the one `lead` samples later. Past its end the source holds its value."""
    held = np.empty(0)
    for start in range(0, samples, CHUNK):
        size = min(CHUNK, samples - start)
        while len(held) < size + lead:
            more = next(source, None)
            more = np.full(lead, held[-1]) if more is None else more
            held = np.concatenate([held, more]) if len(held) else more
        yield held[:size], held[lead : lead + size]
        held = held[size:]


def open_stream(
    design: Design,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    samples: int | None = None,
    keep_length: bool = False,
) -> Stream:
    """The stream of a design's signals, or of those given instead.

    Args:
        design: Whose `[signal]` table is used.
        input: A path, `Signal` or 1-D array to use in place of the design's input.
        desired: The same for its desired signal.
        input_column: The header or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        samples: Replaces `signal.samples`.
        keep_length: Keep the last samples of a recording, which have no future to predict.

    Raises:
        InputError: If a signal cannot be read, or the two differ in length or in rate.
    """
    keys = replaced_keys(design, input, desired, input_column, desired_column)
    if samples is not None:
        keys["samples"] = samples
    files = {place for place in (keys["source"], keys["desired"]) if isinstance(place, Path)}
    tables = {file: read_table(file, resample=keys["resample"] or False) for file in sorted(files)}
    if len(files) == 1 and keys["source"] == keys["desired"]:
        _refuse_one_column_twice(tables[keys["source"]], keys)
    for file, column, asked in (
        ("source", "column", input_column),
        ("desired", "desired_column", desired_column),
    ):
        # A header meant for the design's own file says nothing about a lone channel given instead.
        table, inherited = tables.get(keys[file]), keys[file] != getattr(design.signal, file)
        if table and table.names == ("1",) and inherited and asked is None:
            keys[column] = None
    u = _opened(keys["source"], keys["column"], input, "the input", tables)
    d = _opened(keys["desired"], keys["desired_column"], desired, "the desired signal", tables)
    target = None
    if d is None and design.target:
        target = target_response(design, u.sample_rate if u else None)
        keys["sample_rate"] = target.stated_rate
    elif d is None and keys["plant"] is None and keys["horizon"] is None:
        if design.adapt is not None:
            keys["horizon"] = 1
        else:
            keys["snr_db"] = None
    keys["sample_rate"] = _common_rate(u, d) or keys["sample_rate"]
    if u is None:
        keys |= _built_in_defaults(design, keys, d)
    elif keys["snr_db"] is not None and keys["seed"] is None:
        keys["seed"] = 1
    if u and d and u.samples != d.samples:
        raise InputError(
            f"{u.name} has {u.samples:,} samples but {d.name} has {d.samples:,}: "
            "they must be of one length"
        )
    samples = keys["samples"] or (u.samples if u else 0)
    for recording in filter(None, (u, d)):
        if recording.samples < samples:
            raise InputError(
                f"{samples:,} samples are asked for, but {recording.name} has only "
                f"{recording.samples:,}: leave out `samples` to use them all"
            )
    if u and keys["horizon"] and not keep_length:
        samples = min(samples, u.samples - keys["horizon"])
        if samples < 1:
            raise InputError(
                f"{u.name} has {u.samples:,} samples: too few to predict {keys['horizon']} ahead"
            )
    signal = {key: value for key, value in keys.items() if value is not None}
    filled = design.updated({"signal": signal, "target": design.target if target else None})
    return Stream(filled, samples, u, d, target)


def _refuse_one_column_twice(table: SignalTable, keys: dict[str, Any]) -> None:
    if len(table) == 1 and keys["desired_column"] not in (None, keys["column"]):
        raise InputError(
            f"{table.file} holds one signal, so it has no desired column "
            f"{keys['desired_column']!r}: give the desired signal's file (--desired)"
        )


def _opened(
    place: Path | str | None, column: Column, given: Any, role: str, tables: dict[Path, SignalTable]
) -> Recording | None:
    if isinstance(place, Path):
        return tables[place].recording(column)
    if not isinstance(place, Attached):
        return None
    if given is None:
        raise InputError(f"{role} of this design was an array: give that array again")
    if isinstance(given, Signal):
        return Recording.of(given.samples, given.name or role, given.sample_rate)
    return Recording.of(given, role)


def _common_rate(u: Recording | None, d: Recording | None) -> float | None:
    if u and d and u.sample_rate and d.sample_rate:
        if not math.isclose(u.sample_rate, d.sample_rate, rel_tol=max(1e-6, 0.5 / u.samples)):
            raise InputError(
                f"{u.name} is sampled at {u.sample_rate:.9g} Hz but {d.name} at "
                f"{d.sample_rate:.9g} Hz: resample one of them"
            )
        return u.sample_rate
    return (u.sample_rate if u else None) or (d.sample_rate if d else None)


def _built_in_defaults(
    design: Design, keys: dict[str, Any], desired: Recording | None
) -> dict[str, Any]:
    name = keys["source"] or "white"
    defaults = {"source": name, "rms": DEFAULT_RMS, "samples": DEFAULT_SAMPLES, "seed": 1}
    if name == "sinusoids":
        defaults["input_snr_db"] = 10.0
    elif name == "mackey-glass":
        defaults["samples"] = 100_000
    elif name in built_in.TRANSIENTS:
        # The level of a step is the signal itself, so it must not become a derived offset.
        depth = _depth(design, keys["sample_rate"] or ASSUMED_RATE)
        defaults |= {"samples": max(200, round(10 * depth)), "offset": 0.0, "desired_offset": 0.0}
    if desired:
        defaults["samples"] = desired.samples
    return {key: value for key, value in defaults.items() if keys[key] is None}


def _depth(design: Design, sample_rate: float) -> float:
    """The memory's mean delay in samples, as far as the design tells it."""
    memory = design.filter
    if memory and memory.depth:
        return min(memory.depth * sample_rate, 1e7) + memory.bulk_delay
    return min(memory.order / (memory.mu or 0.1), 1e7) + memory.bulk_delay if memory else 0.0
