"""The native time loops for a pack of trials. Tables give the circuit, so each compiles once.

A sparse matrix is three arrays: `starts[row]` is its row's first entry, and each entry has a
column in `columns` and a vector in `entries`. Its first rows give the states, and the rest the
signals. Its columns are the `slots`: each state, the input, the constant 1 and the next input.

`extremes` follows the least and the most of each signal less its `reference`. `record` receives
the `kept` signals, of which there are `keeps`, at every sample.
"""

from collections.abc import Callable
from functools import cache

from gammahw.analog.solver.limited import Relaxation
from gammahw.engines.native.vectors import Array, Code, Index, Vector, compile_kernel

Product = Callable[[Index], Vector]


@cache
def time_loop(*, limited: bool) -> Callable[..., None]:
    """The loop for a linear circuit, which takes one exact step a sample, or a `limited` one."""

    def body(
        code: Code,
        starts: Array,
        columns: Array,
        entries: Array,
        slots: Array,
        work: Array,
        limits: Array,
        u: Array,
        reference: Array,
        extremes: Array,
        kept: Array,
        record: Array,
        samples: Index,
        states: Index,
        signals: Index,
        keeps: Index,
        substeps: Index,
    ) -> None:
        def product(row: Index) -> Vector:
            total = code.variable()
            total[0] = code.constant(0.0)
            with code.loop(starts.integer(row + 1), starts.integer(row)) as entry:
                total[0] = total[0] + entries[entry] * slots[columns.integer(entry)]
            return total[0]

        with code.loop(samples) as sample:
            with code.loop(signals) as row:
                error = product(states + row) - reference.shared(sample * signals + row)
                extremes[row * 2] = error.at_most(extremes[row * 2])
                extremes[row * 2 + 1] = error.at_least(extremes[row * 2 + 1])
            with code.loop(keeps) as place:
                record[sample * keeps + place] = product(states + kept.integer(place))
            with code.loop(substeps) as step:
                coming = u.shared(sample * substeps + step + 1)
                if limited:
                    slots[states] = coming
                    with code.loop(states) as state:
                        _relax(state, product(state), slots, work, limits)
                else:
                    slots[states + 2] = coming
                    with code.loop(states) as state:
                        work[state] = product(state)
                    with code.loop(states) as state:
                        slots[state] = work[state]
                    slots[states] = coming

    return compile_kernel(body)


def _relax(state: Index, coming: Vector, slots: Array, work: Array, limits: Array) -> None:
    """One step of a state's `Relaxation`, towards the target `coming`.

    A state's `work` is its last target, pull, lead, largest move, the inverse of that, and
    softness. Its `limits` are whether it is soft, as an integer, and its two rails.
    """
    target, pull, lead, most, inverse, softness = (work[state * 6 + n] for n in range(6))
    soft, low, high = limits.integer(state * 3), *(limits.shared(state * 3 + n) for n in (1, 2))
    relaxation = Relaxation(pull, lead, most, inverse, softness, low, high, soft)
    slots[state] = relaxation.step(slots[state], target, coming, Vector.tanh)
    work[state * 6] = coming
