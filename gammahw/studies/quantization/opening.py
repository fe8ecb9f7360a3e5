"""The subject of a design and its data, and the arguments that `study` and `optimize` share."""

import math
from collections.abc import Sequence
from pathlib import Path

from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.signals.stimulus import load_stimulus
from gammahw.studies.frozen import unseen_stimulus
from gammahw.studies.quantization.filter_subject import FilterSubject
from gammahw.studies.subject import Subject

MAX_LOSS_DB = 60.0


def open_subject(
    design: Design,
    input: SignalLike | None,
    desired: SignalLike | None,
    *,
    input_column: Column,
    desired_column: Column,
    samples: int | None,
    hold: bool = False,
    loudest: float = 1.0,
    validate: SignalLike | None = None,
    validate_desired: SignalLike | None = None,
) -> Subject:
    """`hold` keeps part of a recording unseen, unless there is another to `validate` on."""
    if validate is None and validate_desired is not None:
        raise InputError("--validate-desired needs the input that caused it: give --validate too")
    columns = {"input_column": input_column, "desired_column": desired_column}
    if design.network is not None:
        from gammahw.studies.network_subject import network_subject

        return network_subject(
            design, input, desired, validate=validate, samples=samples, **columns
        )
    stimulus = load_stimulus(design, input, desired, keep_length=False, **columns)
    other = None if validate is None else unseen_stimulus(stimulus, validate, validate_desired)
    return FilterSubject(stimulus, other=other, hold=hold, samples=samples, loudest=loudest)


def loss_limit(design: Design, max_loss_db: float | None) -> float:
    """The limit that is asked for, or else the design's own."""
    limit = design.limits.adaptation if max_loss_db is None else max_loss_db
    if not (math.isfinite(limit) and 0 < limit <= MAX_LOSS_DB):
        raise InputError(
            f"the limit on loss must be above 0 and at most {MAX_LOSS_DB:g} dB, not {limit:g}: "
            "set --max-loss-db"
        )
    return float(limit)


def listed(names: Sequence[str]) -> list[str]:
    """Names as they are typed: one string or several, each with commas or without."""
    parts = ",".join([names] if isinstance(names, str) else names).split(",")
    return [part.strip() for part in parts if part.strip()]


def files_read(design: Design, *signals: SignalLike | None) -> tuple[Path, ...]:
    """The design's files, and those of `signals` that are paths."""
    return (*design.input_files(), *(Path(s) for s in signals if isinstance(s, str | Path)))
