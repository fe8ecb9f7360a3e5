"""How often each operation is needed, from the enables that the graph states.

A layer after a decimation is idle on most samples. Hardware that shares its multipliers can spend
those samples on other work, and a processor can skip it.
"""

from dataclasses import dataclass
from fractions import Fraction

from gammahw.graph import ops
from gammahw.graph.graph import VALID
from gammahw.graph.ops import Op
from gammahw.graph.program import Program


@dataclass(frozen=True)
class Rate:
    """The samples on which `enable` is 1, which are at most `fraction` of them."""

    enable: Op
    fraction: Fraction


def rates(program: Program, *, simulated: bool) -> dict[Op, Rate]:
    """The rate of each operation whose result is not needed on every sample.

    Args:
        program: Its `Enabled` operations state the rates.
        simulated: An engine records outputs and counts peaks on every sample. Hardware counts
            nothing, and its outputs are needed only while they are valid.
    """
    if not any(isinstance(op, ops.Enabled) for op in program.ops):
        return {}
    needs: dict[Op, Rate | None] = {}

    def need(op: Op, rate: Rate | None) -> None:
        needs[op] = _covering(program, needs[op], rate) if op in needs else rate

    valid = None
    if not simulated and VALID in program.outputs:
        valid = Rate(program.outputs[VALID].op, program.output_rate)
    for name, value in program.outputs.items():
        need(value.op, None if name == VALID else valid)
    for register in program.registers.values():
        need(register.following, None)
    if program.score:
        need(program.score[1].op, valid)
    for op in reversed(program.ops):
        # A lookup's address must be a real one on every sample that an engine runs.
        if isinstance(op, ops.DelayLine) or (
            simulated and isinstance(op, ops.Fit | ops.Peak | ops.Lookup)
        ):
            need(op, None)
        elif isinstance(op, ops.Peak):
            continue
        elif isinstance(op, ops.Scan):  # every row of its body needs the result of the row before
            for member in program.scans[op]:
                if member in needs or (simulated and isinstance(member, ops.Fit | ops.Lookup)):
                    need(op, None if simulated else needs[member])
        for place, arg in enumerate(op.args):
            if isinstance(op, ops.Enabled) and place == 1:
                need(arg, Rate(op.args[0], op.rate))
            else:
                need(arg, needs.get(op))
    return {op: rate for op, rate in needs.items() if rate}


def _covering(program: Program, first: Rate | None, second: Rate | None) -> Rate | None:
    """The slowest rate that includes both. None is every sample."""
    including = _including(program, second)
    return next((rate for rate in _including(program, first) if rate in including), None)


def _including(program: Program, rate: Rate | None) -> list[Rate]:
    """A rate, the one from which it was decimated, and so on."""
    if rate is None:
        return []
    enable = rate.enable
    if isinstance(enable, ops.Enabled) and program.fixed and ops.is_number(enable.args[2], 0):
        return [rate, *_including(program, Rate(enable.args[0], enable.rate))]
    return [rate]
