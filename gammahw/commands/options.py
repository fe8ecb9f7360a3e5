"""The arguments that several commands share."""

import math
from collections.abc import Mapping, Sequence

from gammahw.design import Design
from gammahw.design.values import parse_si
from gammahw.errors import InputError

MAX_LOSS_DB = 60.0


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
    """Names as they are typed: each item with commas or without."""
    return [part.strip() for part in ",".join(names).split(",") if part.strip()]


def levels_and_currents(
    ties: Mapping[str, float | str],
) -> tuple[dict[str, float], dict[str, float]]:
    """The ties of `--tie` by name: codes or volts, and those that are given in amperes."""
    levels, currents = dict[str, float](), dict[str, float]()
    for name, value in ties.items():
        if isinstance(value, str):
            try:
                (currents if value.strip().endswith("A") else levels)[name] = parse_si(value)
            except InputError as error:
                raise InputError(f"--tie {name}: {error}") from None
        else:
            levels[name] = value
    if not all(map(math.isfinite, (*levels.values(), *currents.values()))):
        raise InputError("--tie takes finite numbers")
    return levels, currents
