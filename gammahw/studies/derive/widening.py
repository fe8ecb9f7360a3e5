"""Add the fewest fraction bits that make a design pass, in a few batches of runs."""

from collections.abc import Callable, Sequence

import numpy as np

from gammahw.arrays import Floats

Fractions = dict[str, int]
Strain = Callable[[Sequence[Fractions]], Floats]
"""For each set of fraction bits, its noise as a share of what is allowed."""

_LADDERS = ((0, 1, 2, 3), (4, 6, 8, 12), (16, 24))


def widened(least: Fractions, names: Sequence[str], strain: Strain) -> Fractions:
    """`least`, with more bits for those of `names` that need them.

    If no width passes, something else is at fault, such as a format that the design gives. The
    words are then made only as wide as still helps.
    """
    if not names:
        return least

    def plus(extra: Fractions) -> Fractions:
        return least | {name: least[name] + bits for name, bits in extra.items()}

    strains: dict[int, float] = {}
    for ladder in _LADDERS:
        tried = strain([plus(dict.fromkeys(names, bits)) for bits in ladder])
        strains.update(zip(ladder, tried, strict=True))
        # Loss is not monotone in the bits: a pass counts only if the next width passes too.
        if max(tried[-2:]) <= 1:
            break
    widths, values = list(strains), np.array(list(strains.values()))
    bar = 1.0 if max(values[-2:]) <= 1 else 1.05 * max(values[-2:]) + 0.25
    passing = np.maximum(values, np.append(values[1:], 0)) <= bar
    first = int(np.argmax(passing))
    if first == 0:
        return least

    # Bisect each signal alone, the others wide, then check what comes of taking all the savings.
    wide = dict.fromkeys(names, widths[min(first + 1, len(widths) - 1)])
    alone = min(bar, float(values[min(first + 1, len(widths) - 1)]) + 0.4)
    low, high = dict.fromkeys(names, 0), dict(wide)
    while unsettled := [name for name in names if low[name] < high[name]]:
        middle = {name: (low[name] + high[name]) // 2 for name in unsettled}
        tried = strain([plus(wide | {name: middle[name]}) for name in unsettled])
        for name, value in zip(unsettled, tried, strict=True):
            if value <= alone:
                high[name] = middle[name]
            else:
                low[name] = middle[name] + 1
    options = [{name: min(high[name] + more, wide[name]) for name in names} for more in range(3)]
    tried = strain([plus(option) for option in options])
    good = [option for option, value in zip(options, tried, strict=True) if value <= bar]
    uniform = dict.fromkeys(names, widths[first])
    return plus(min([*good, uniform], key=lambda option: sum(option.values())))
