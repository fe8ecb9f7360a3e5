"""Loss over a register's fraction bits and its step, against the design's own float run."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.studies.evaluate import CaseEvaluation, worst
from gammahw.studies.wordlength.curves import Curve

_OCTAVES = range(-4, 5)


@dataclass(frozen=True, eq=False)
class StepMap:
    """Worst losses in dB, with a row for each step. `float_db` is what the step alone costs."""

    signal: str
    key: str
    step: float
    """The design's own."""
    steps: Sequence[float]
    fraction_bits: Sequence[int]
    loss_db: Floats
    float_db: Floats


def step_map(evaluation: CaseEvaluation, wide: Design, curve: Curve, key: str) -> StepMap:
    """Around the design's step and the fewest bits of `curve`."""
    own: float = wide.value(key)
    designs = {}
    for step in (own * 2.0**octave for octave in _OCTAVES):
        try:
            designs[step] = wide.updated({key: step})
        except InputError:
            continue
    middle = curve.span[-1] if curve.fewest is None else curve.fewest
    graph = evaluation.datapath.core.graph(wide)
    widths = [bits for bits in range(middle - 4, middle + 5) if curve.exists(graph, bits)]
    grid = [curve.design(design, bits) for design in designs.values() for bits in widths]
    losses = np.reshape(worst(evaluation.losses(grid)), (len(designs), len(widths)))
    floats = worst(evaluation.losses(list(designs.values()), "float"))
    return StepMap(curve.signal, key, own, list(designs), widths, losses, floats)
