"""Which columns a trace has: the engine's, and the signals around them in real units."""

from collections.abc import Iterable, Mapping
from dataclasses import dataclass, replace
from functools import lru_cache

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.core import Core
from gammahw.design import Design
from gammahw.errors import InputError, unknown
from gammahw.signals.rate import ASSUMED_RATE
from gammahw.signals.stream import Pair
from gammahw.traces import Trace

Groups = Mapping[str, list[str]]
"""The columns of each signal."""


@dataclass(frozen=True, eq=False)
class Columns:
    """The columns to record, in order.

    Attributes:
        outputs: What to ask of the engine.
        outside: The signals that do not come from the engine.
        probes: Some of the outputs are inner stages of the datapath.
    """

    names: tuple[str, ...]
    outputs: tuple[str, ...]
    outside: Groups
    probes: bool = False

    @classmethod
    def of(cls, record: Iterable[str], engine: Groups, outside: Groups) -> "Columns":
        """`record` names signals or single columns of either kind."""
        groups, names = {**outside, **engine}, list[str]()
        known = dict.fromkeys([*groups, *(column for group in groups.values() for column in group)])
        for name in record:
            if name == "d" and "d" not in outside:
                raise InputError("cannot record d: this run has no desired signal")
            if name not in known:
                raise unknown("signal to record", name, known)
            names += groups.get(name, [name])
        chosen = dict.fromkeys(names)
        own = {column for group in engine.values() for column in group}
        outputs = [name for name in chosen if name in own]
        used = {name: group for name, group in outside.items() if chosen.keys() & group}
        return cls(
            tuple(chosen), (*outputs, "output") if "estimate" in used else tuple(outputs), used
        )

    @property
    def scaled(self) -> bool:
        """Whether a column is a word times a scale, which takes all of a double."""
        return "estimate" in self.outside

    def gathered(self, trace: Trace, core: Core, signals: Pair, first: int = 0) -> Trace:
        """The trace with these columns, whose first row is number `first`. Nothing is copied."""
        if not self.outside and tuple(trace.columns) == self.names:
            return trace
        (u, d), found, arrays = signals, dict(trace.columns), dict(trace.arrays)
        shape = next(
            (column.shape for column in found.values()), u.shape[: u.ndim - core.channel_axes]
        )
        for name, group in self.outside.items():
            values: Floats | None
            if name == "sequence":
                values = np.arange(first, first + len(u), dtype=np.float64)[:, None]
            elif name == "time":
                start = first if len(shape) == 1 else 0
                values = (start + np.arange(shape[-1])) / (trace.sample_rate or ASSUMED_RATE)
            else:
                values = (
                    core.estimate(trace["output"]) if name == "estimate" else {"u": u, "d": d}[name]
                )
            assert values is not None
            if len(group) > 1:
                arrays[name] = values
                found |= dict(zip(group, np.moveaxis(values, -1, 0), strict=True))
            else:
                found[name] = np.broadcast_to(values, shape)
        if self.scaled and "output0" not in self.names:
            arrays.pop("output", None)
        return replace(trace, columns={name: found[name] for name in self.names}, arrays=arrays)


def stimulus_groups(has_desired: bool, inputs: int = 1, outputs: int = 1) -> dict[str, list[str]]:
    """`time`, `u` and, if there is one, `d`."""
    groups = {"time": ["time"], "u": _numbered("u", inputs)}
    return groups | {"d": _numbered("d", outputs)} if has_desired else groups


@lru_cache(maxsize=64)
def columns_of(
    core: Core, design: Design, record: tuple[str, ...] | None, has_desired: bool, sequences: bool
) -> Columns:
    """The columns of a datapath that `record` names; for None, all but `time` and inner stages."""
    plain, probed = (core.graph(design, probes=on) for on in (False, True))
    size, engine = plain.outputs["output"].size, dict[str, list[str]]()
    for column, (name, _) in probed.columns.items():
        engine.setdefault(name, []).append(column)
    before = {"sequence": ["sequence"]} if sequences else {}
    before |= stimulus_groups(has_desired, plain.inputs["u"].size, size)
    after = (
        {} if core.estimate(np.zeros(size)) is None else {"estimate": _numbered("estimate", size)}
    )
    usual = [*(name for name in before if name != "time"), *plain.outputs, *after]
    columns = Columns.of(usual if record is None else record, engine, before | after)
    return replace(
        columns,
        probes=any(name not in {*plain.columns, *plain.outputs} for name in columns.outputs),
    )


def _numbered(name: str, size: int) -> list[str]:
    return [f"{name}{k}" for k in range(size)] if size > 1 else [name]
