"""For users' own test suites: assertions for the three checks, and a scoreboard."""

from collections import deque
from collections.abc import Sequence
from typing import Any, SupportsInt

import numpy as np

from gammahw.arrays import Ints
from gammahw.codegen.ports import Port
from gammahw.commands.check import CheckResult, Paths, check
from gammahw.design import DesignLike
from gammahw.errors import InputError, unknown
from gammahw.files import PathLike
from gammahw.hwverify.target import load_target
from gammahw.hwverify.vectors import advance
from gammahw.traces import State

__all__ = ["Scoreboard", "assert_netlist_matches", "assert_rtl_matches", "assert_trace_matches"]

Word = SupportsInt | Sequence[int]
"""A code, or its bits as an unsigned number. An array is packed into one, or is a list."""
Row = dict[str, int | list[int]]


def assert_rtl_matches(design: DesignLike, rtl: Paths, **options: Any) -> CheckResult:
    """Assert that a module equals the model on the golden vectors.

    Args:
        design: A design file, a dictionary or a `Design`.
        rtl: Verilog or SystemVerilog files.
        **options: Those of `gammahw.check`.

    Raises:
        AssertionError: The verdict is not PASSED. The message says why.
        InputError: A file or an option cannot be used.
        ToolError: The simulator is missing, or ran out of time.
    """
    __tracebackhide__ = True
    return _passed(check(design, rtl=rtl, **options))


def assert_trace_matches(design: DesignLike, trace: Paths, **options: Any) -> CheckResult:
    """Assert that a captured trace equals the model's.

    Args:
        design: A design file, a dictionary or a `Design`.
        trace: Captured files, or a folder of hex files.
        **options: Those of `gammahw.check`.

    Raises:
        AssertionError: The verdict is not PASSED. The message says why.
        InputError: A file or an option cannot be used.
    """
    __tracebackhide__ = True
    return _passed(check(design, trace=trace, **options))


def assert_netlist_matches(design: DesignLike, netlist: PathLike, **options: Any) -> CheckResult:
    """Assert that a subcircuit stays within `limits.circuit` of the ideal memory.

    Args:
        design: A design file, a dictionary or a `Design`.
        netlist: A SPICE file with the subcircuit.
        **options: Those of `gammahw.check`.

    Raises:
        AssertionError: The verdict is not PASSED. The message says why.
        InputError: A file or an option cannot be used.
        ToolError: ngspice is missing, or failed.
    """
    __tracebackhide__ = True
    return _passed(check(design, netlist=netlist, **options))


def _passed(result: CheckResult) -> CheckResult:
    __tracebackhide__ = True
    if not result.passed:
        unpassed = [each for each in result.checks if each.status != "pass"]
        lines = (f"{each.name}: {each.detail}\n{each.advice}".strip() for each in unpassed)
        values = result.digital.model_values if result.digital else ()
        inner = (f"model: {value.name} = {value.listed(value.codes)}" for value in values)
        raise AssertionError("\n".join([result.verdict, *lines, *inner]))
    return result


class Scoreboard:
    """The bit-true model one sample at a time, in the codes and names of the RTL's ports.

    Call `step` for each sample that the design takes, `check` for each row that it gives, and
    `finish` at the end.

    Args:
        design: A design file, a dictionary or a `Design`.
        memory: Model the filter's memory alone.

    Raises:
        InputError: The design cannot be used.
    """

    def __init__(self, design: DesignLike, *, memory: bool = False) -> None:
        self._target = load_target(design, memory=memory)
        self._hardware = self._target.hardware
        self._state: State | None = None
        self._due: deque[tuple[int, Row]] = deque()
        self.design = self._target.design
        self.samples = 0
        """How many have been taken."""
        self.checked = 0
        """How many rows have been compared."""

    @property
    def pending(self) -> int:
        """Rows that the design still owes."""
        return len(self._due)

    def episodes(self) -> list[list[Row]]:
        """The golden test sequences, as the arguments of `step`. A reset goes before each."""
        ports = self._hardware.inputs
        return [
            [
                {port.name: _plain(port, codes) for port, codes in zip(ports, row, strict=True)}
                for row in zip(*(sequence[port.name] for port in ports), strict=True)
            ]
            for sequence in self._target.golden().sequences()
        ]

    def reset(self) -> None:
        """Start again from the design's starting values, and drop the rows that are owed."""
        self._state = None
        self._due.clear()

    def step(self, **inputs: Word) -> Row | None:
        """Take one sample, and give its row if it has one.

        Args:
            **inputs: A code for each input port. Those that are left out are 0.

        Raises:
            InputError: A name is no input, or a code does not fit its port.
        """
        ports = {port.name: port for port in self._hardware.inputs}
        for name in inputs.keys() - ports.keys():
            raise unknown("input", name, ports)
        codes = {name: _codes(port, inputs.get(name, 0))[None] for name, port in ports.items()}
        response, self._state = advance(self._hardware, codes, self._state)
        self.samples += 1
        if not response.rows:
            return None
        row = {p.name: _plain(p, response.outputs[p.name][0]) for p in self._hardware.outputs}
        self._due.append((self.samples - 1, row))
        return dict(row)

    def check(self, **outputs: Word) -> None:
        """Assert that these ports carry the oldest row that is owed.

        Args:
            **outputs: The design's code on each output port to compare.

        Raises:
            AssertionError: A code differs from the model's, or no row is owed.
            InputError: No port is given, or a name is no output.
        """
        __tracebackhide__ = True
        ports = {port.name: port for port in self._hardware.outputs}
        if not outputs:
            raise InputError(f"check needs some of {', '.join(ports)}")
        for name in outputs.keys() - ports.keys():
            raise unknown("output", name, ports)
        if not self._due:
            raise AssertionError(f"a row came with none due, after {self.samples} samples")
        sample, row = self._due.popleft()
        for name, word in outputs.items():
            try:
                got: object = _plain(ports[name], _codes(ports[name], word))
            except ValueError:
                got = str(word)
            if got != row[name]:
                raise AssertionError(
                    f"at sample {sample}, {name} is {got}, but the model has {row[name]}"
                )
        self.checked += 1

    def finish(self) -> None:
        """Assert that some rows were compared, and that none is owed.

        Raises:
            AssertionError: Either is not so.
        """
        __tracebackhide__ = True
        if self._due or not self.checked:
            raise AssertionError(f"the design gave {self.checked} rows, and owes {self.pending}")


def _plain(port: Port, codes: Ints) -> int | list[int]:
    return codes.tolist() if port.shape else int(codes[0])


def _codes(port: Port, word: Word) -> Ints:
    if isinstance(word, float) and not word.is_integer():
        raise InputError(f"{port.name} takes raw codes, not the value {word}")
    if isinstance(word, list | tuple | np.ndarray):
        codes = [int(code) for code in np.ravel(word)]
    else:
        codes = port.unpacked(int(word))  # type: ignore[arg-type]
    if len(codes) != port.count or not all(port.low <= code < 1 << port.bits for code in codes):
        raise InputError(f"{word} does not fit {port.name}, which is {port.format}")
    return port.wrapped(np.array(codes, dtype=np.int64))
