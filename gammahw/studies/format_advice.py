"""Advice for a failed fixed-point check: which formats to widen and how far, found by trial."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from gammahw import progress
from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.graph.formats import MAX_BITS, MAX_POINT, Format
from gammahw.studies.digital_checks import SignalUse, format_settings

Measure = Callable[[Sequence[Design]], Floats]
"""For each design, a figure in dB that is better when lower."""

_EXTRA_BITS = (0, 1, 2, 3, 4, 5, 6, 7, 8, 10, 12, 14, 16, 20, 24, MAX_BITS)


def widening_advice(
    design: Design, uses: Sequence[SignalUse], measure: Measure, limit: float, *, margin: float
) -> str | None:
    """Formats that bring `measure` under `limit`, by `margin` if they can; None if none do.

    A signal is to blame if its format does harm while all the others are as wide as can be.
    """

    def formats(chosen: Iterable[SignalUse], extra: int) -> dict[str, Format]:
        return {use.name: _wider(use, extra) for use in chosen}

    def tried(options: Sequence[dict[str, Format]]) -> Floats:
        changes = [{f"formats.{name}": str(f) for name, f in option.items()} for option in options]
        return measure([design.updated(change) for change in changes])

    with progress.task("Looking for formats that would do"):
        all_but_one = [formats((o for o in uses if o is not use), MAX_BITS) for use in uses]
        widest, *alone = tried([formats(uses, MAX_BITS), *all_but_one])
        if not widest <= limit:
            return None
        aim = max(limit - margin, (widest + limit) / 2)
        ranked = [uses[index] for index in np.argsort(np.negative(alone), kind="stable")]
        blamed = max(sum(not figure <= aim for figure in alone), 1)
        for count in sorted({blamed, min(blamed + 2, len(uses)), len(uses)}):
            options = [formats(ranked[:count], extra) for extra in _EXTRA_BITS]
            # The figure is not monotone in the bits, so every wider word must be good too.
            worst = np.maximum.accumulate(tried(options)[::-1])[::-1]
            if worst[-1] <= aim:
                break
    chosen = options[int(np.argmax(worst <= aim))]
    old = {use.name: use.quantizer.format for use in uses}
    changed = {name: form for name, form in chosen.items() if form != old[name]}
    if not changed:
        return None
    was = ", ".join(str(old[name]) for name in changed)
    return f"Set {format_settings(changed)} (now {was}): a trial run then passes this check."


def _wider(use: SignalUse, extra: int) -> Format:
    form = use.roomy_format or use.quantizer.format
    fraction = min(form.fraction + extra, MAX_BITS - form.integer, MAX_POINT)
    return Format(form.integer, fraction, form.signed)
