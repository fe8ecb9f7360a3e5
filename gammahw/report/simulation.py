"""What `gammahw simulate` prints."""

import math
from collections.abc import Iterator
from pathlib import Path

from gammahw.design import Design
from gammahw.signals.rate import rate_text
from gammahw.simulation.result import Simulation


def describe(run: Simulation, engine: str, path: Path) -> Iterator[str]:
    """Lines that say what was derived, what overflowed and what was written."""
    if run.derived:
        yield "Derived:"
        for key, why in run.derived.items():
            yield f"  {key.removesuffix('.format')} = {_value(run.design, key)}  ({why})"
    spec = run.design.signal
    if spec.offset or spec.desired_offset:
        yield (
            f"The run is of the input less {spec.offset or 0:g}; "
            f"add {spec.desired_offset or 0:g} to the output to compare it with a desired signal."
        )
    if engine in ("fixed", "fxpmath"):
        yield from _overflows(run)
    elif not all(map(math.isfinite, run.peaks.values())):
        yield "The run diverged, and the trace has values that are not finite: lower the steps."
    if path.suffix.lower() == ".wav" and (peak := run.peaks.get("output", 0.0)) > 1:
        yield f"The output peaks at {peak:.3g}. The file keeps that, but a player clips at 1."
    rate = rate_text(run.sample_rate)
    yield f"Wrote {path}: {run.samples:,} samples at {rate}, engine {engine}."


def _overflows(run: Simulation) -> Iterator[str]:
    counts = {name: count for name, count in run.overflows.items() if count}
    yield "Overflows:" if counts else "No overflows."
    for name, count in counts.items():
        held = run.design.formats[name].format
        allowed = ", which is allowed" if run.design.formats[name].allow_overflow else ""
        yield f"  {name}: {count:,} (it peaks at {run.peaks[name]:.4g} in {held}{allowed})"


def _value(design: Design, key: str) -> str:
    value = design.value(key)
    if isinstance(value, bool):
        return str(value).lower()
    if isinstance(value, tuple):
        shown = [f"{item:.4g}" for item in value]
        return f"[{', '.join(shown if len(shown) < 10 else [*shown[:3], '...', shown[-1]])}]"
    return f"{value:.6g}" if isinstance(value, float) else str(value)
