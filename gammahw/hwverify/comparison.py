"""Captured rows against the model's."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from gammahw.arrays import Bools, Ints
from gammahw.codegen.ports import Hardware
from gammahw.hwverify.testbench import Capture
from gammahw.hwverify.vectors import Response, Vectors


@dataclass(frozen=True)
class Mismatch:
    """`sample` counts from 0 through all of the vectors. `got` is None for an X or Z.

    `yours` is the user's port or column for `signal`.
    """

    sample: int
    since_reset: int
    signal: str
    got: int | None
    expected: int
    got_value: float | None
    expected_value: float
    yours: str

    def __str__(self) -> str:
        got = "X or Z" if self.got is None else f"{self.got} ({self.got_value:.9g})"
        reset = "" if self.since_reset == self.sample else f" ({self.since_reset:,} after a reset)"
        yours = "" if self.yours == self.signal else f" (your {self.yours:.60})"
        return (
            f"at sample {self.sample:,}{reset}, {self.signal}{yours} is {got}, "
            f"but the model has {self.expected} ({self.expected_value:.9g})"
        )


@dataclass(frozen=True, eq=False)
class Comparison:
    hardware: Hardware
    vectors: Vectors
    response: Response
    capture: Capture

    @cached_property
    def rows(self) -> int:
        """How many rows both sides have, on every port."""
        return min(self.response.rows, *map(len, self.capture.outputs.values()))

    @cached_property
    def samples(self) -> Ints:
        """The sample that each row belongs to."""
        return np.flatnonzero(self.response.valid)

    def present(self, name: str) -> Bools:
        """Which elements of a port were captured."""
        return self.capture.present.get(name, np.ones(self.hardware.ports[name].count, dtype=bool))

    @cached_property
    def signals(self) -> list[str]:
        """What is compared."""
        ports = [self.hardware.ports[name] for name in self.capture.outputs]
        return [
            label
            for port in ports
            for label in (
                [port.name]
                if self.present(port.name).all()
                else map(port.label, np.flatnonzero(self.present(port.name)).tolist())
            )
        ]

    @cached_property
    def wrong(self) -> dict[str, Bools]:
        """Which codes differ or are unknown, by port."""
        rows, expected, unknown = slice(self.rows), self.response.outputs, self.capture.unknown
        return {
            name: ((codes[rows] != expected[name][rows]) | unknown[name][rows]) & self.present(name)
            for name, codes in self.capture.outputs.items()
        }

    @cached_property
    def wrong_rows(self) -> Bools:
        return np.logical_or.reduce([wrong.any(axis=1) for wrong in self.wrong.values()])

    @cached_property
    def differing(self) -> int:
        """Rows that are wrong, missing or extra."""
        most = max(self.response.rows, *map(len, self.capture.outputs.values()))
        return int(self.wrong_rows.sum()) + most - self.rows

    @cached_property
    def place(self) -> tuple[int, str, int] | None:
        """The row, port and element of the first mismatch."""
        firsts = [
            (divmod(int(wrong.argmax()), int(wrong.shape[1])), name)
            for name, wrong in self.wrong.items()
            if wrong.any()
        ]
        if not firsts:
            return None
        (row, element), name = min(firsts, key=lambda first: first[0][0])
        return row, name, element

    @cached_property
    def first(self) -> Mismatch | None:
        if self.place is None:
            return None
        row, name, element = self.place
        port, sample = self.hardware.ports[name], int(self.samples[row])
        expected = int(self.response.outputs[name][row, element])
        got = int(self.capture.outputs[name][row, element])
        known = not self.capture.unknown[name][row, element]
        label, names = port.label(element), self.capture.names
        whole = names.get(name, name) + label.removeprefix(name)
        return Mismatch(
            sample,
            sample - self.vectors.start_of(sample),
            label,
            got if known else None,
            expected,
            float(port.values(got)) if known else None,
            float(port.values(expected)),
            names.get(label, whole),
        )

    @property
    def fault(self) -> str:
        """What is wrong apart from the values, if anything."""
        most, wanted = max(map(len, self.capture.outputs.values())), self.response.rows
        if self.capture.fault:
            return self.capture.fault
        if not self.rows:
            return f"it is silent: there is no row to compare, of {wanted:,}"
        if self.rows < wanted:
            return f"it is short: {self.rows:,} rows of {wanted:,}"
        if most > wanted:
            return f"it has {most:,} rows, but the input gives {wanted:,}"
        return ""
