"""A captured trace as the samples that went in and the rows that came out."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass, replace
from pathlib import Path

import numpy as np

from gammahw.arrays import Bools, Ints
from gammahw.codegen.ports import Codes, Hardware, Port
from gammahw.errors import InputError, unknown
from gammahw.hwverify.columns import CONTROL, HUGE, Column, Headers, read_trace
from gammahw.hwverify.exports import RESTART
from gammahw.hwverify.testbench import Capture


@dataclass(frozen=True, eq=False)
class Recording:
    """One reading of a trace. `inputs` may be empty; `starts` is None if it shows no resets."""

    inputs: Codes
    starts: tuple[int, ...] | None
    capture: Capture
    as_codes: bool


class TraceFile:
    """The columns of one or more files, by label. `ignored` are the headers that name no port."""

    def __init__(
        self,
        hardware: Hardware,
        paths: Sequence[Path],
        names: Mapping[str, str],
        *,
        hexadecimal: bool = False,
    ) -> None:
        self.hardware = hardware
        self.name = ", ".join(path.name for path in paths)
        self.columns: dict[str, Column] = {}
        self.headers: dict[str, str] = {}
        self.ignored: list[str] = []
        headers = Headers(hardware, names)
        for path in paths:
            for column in read_trace(path, headers, hexadecimal=hexadecimal):
                header = column.name
                if (label := headers.label(header)) is None:
                    self.ignored.append(header)
                elif label in self.columns:
                    raise InputError(
                        f"{self.name}: two columns stand for {label}; one is {header!r}"
                    )
                else:
                    packed = label in hardware.ports and hardware.ports[label].count > 1
                    self.columns[label] = Column(column, packed=packed)
                    self.headers[label] = header
        for theirs, label in headers.given.items():
            if label not in self.columns:
                raise InputError(
                    f"{self.name}: {unknown('column', theirs, self.ignored or ['none'])}"
                )
        main = hardware.outputs[0]
        others = self._of(hardware.outputs)
        if not self._of([main]) and not (others and main.name in headers.renamed):
            advice = f"give --port {main.name}=COLUMN"
            if self.ignored:
                advice += f", with one of {', '.join(self.ignored):.200}"
            if others:
                advice += f"; or --port {main.name}= to compare only the other columns"
            raise InputError(f"{self.name} has no output to compare: {advice}")

    @property
    def whole(self) -> bool:
        """Whether every output is a whole number, as codes are."""
        return all(column.whole for column in self._of(self.hardware.outputs))

    @property
    def on_grid(self) -> bool:
        """Whether every output, taken as a value, is exactly one of its format's."""
        return all(
            not (np.fmod(column.numbers, 2.0**-port.fraction)).any()
            for port in self.hardware.outputs
            for column in self._of([port])
        )

    def read(self, *, as_codes: bool, latency: int) -> Recording:
        """Without `out_valid`, a sample's row lies `latency` rows below it."""
        fed = self._of(self.hardware.inputs)
        given = self._of(self.hardware.outputs)
        size = max(len(column.numbers) for column in self.columns.values())
        resetting = self._flag("rst", size, False)
        taken = self._flag("in_valid", size, True) & self._flag("in_ready", size, True) & ~resetting
        if "rst" in self.columns:
            taken &= np.cumsum(~_padded(self.columns["rst"].unknown, size)) > 0
        taken[min((len(column.numbers) for column in fed), default=size) :] = False
        samples, fault = np.flatnonzero(taken), ""
        if "out_valid" in self.columns:
            begun = np.cumsum(taken) > 0
            rows = np.flatnonzero(self._flag("out_valid", size, False) & begun)
            if (lost := _padded(self.columns["out_valid"].unknown, size) & begun).any():
                fault = f"out_valid is X or Z in row {lost.argmax() + 1:,}"
        elif fed or "in_valid" in self.columns:
            samples = samples[samples + latency < size]
            rows = samples + latency
            if "in_valid" not in self.columns:
                rows = np.r_[rows, np.arange(np.max(rows, initial=latency - 1) + 1, size)]
                rows = rows[~resetting[rows - latency]]
        else:
            rows = np.flatnonzero(~resetting)[latency:]

        inputs = {}
        input_codes = as_codes and all(column.whole for column in fed)
        for port in self.hardware.inputs:
            if found := self._port(port, samples, input_codes):
                inputs[port.name] = self._input(port, *found)
        ports = {
            p.name: found for p in self.hardware.outputs if (found := self._port(p, rows, as_codes))
        }
        capture = Capture(
            {name: found[0] for name, found in ports.items()},
            {name: found[1] for name, found in ports.items()},
            fault,
            {name: found[2] for name, found in ports.items()},
            self.headers,
        )
        patterns = all(column.is_words for column in given)
        return Recording(inputs, self._starts(samples, resetting), capture, as_codes or patterns)

    def _of(self, ports: Sequence[Port]) -> list[Column]:
        names = {port.name for port in ports}
        return [c for label, c in self.columns.items() if label.partition("[")[0] in names]

    def _flag(self, label: str, size: int, default: bool) -> Bools:
        if label not in self.columns:
            return np.full(size, default)
        return _padded(self.columns[label].numbers % 2 == 1, size)

    def _starts(self, samples: Ints, resetting: Bools) -> tuple[int, ...] | None:
        if not self.columns.keys() & {"rst", RESTART, CONTROL}:
            return None
        size = len(resetting)
        marks = resetting | self._flag(RESTART, size, False) | self._flag(CONTROL, size, False)
        return 0, *(np.flatnonzero(np.diff(np.cumsum(marks)[samples])) + 1).tolist()

    def _port(self, port: Port, rows: Ints, as_codes: bool) -> tuple[Ints, Bools, Bools] | None:
        """A port's codes in these rows, which of them are unknown, and which elements it has."""
        if port.count > 1 and port.name in self.columns:
            column = self.columns[port.name]
            rows = rows[rows < len(column.numbers)]
            lost = np.repeat(column.unknown[rows, None], port.count, axis=1)
            return column.codes(port)[rows], lost, np.ones(port.count, dtype=bool)
        labels = [port.label(at) for at in range(port.count)]
        if port.name in self.columns:
            labels = [port.name]
        columns = {
            at: self.columns[label] for at, label in enumerate(labels) if label in self.columns
        }
        if not columns:
            return None
        rows = rows[rows < min(len(column.numbers) for column in columns.values())]
        codes = np.zeros((len(rows), port.count), dtype=np.int64)
        lost = np.zeros(codes.shape, dtype=bool)
        for at, column in columns.items():
            codes[:, at], lost[:, at] = (
                self._element(port, at, column, as_codes)[rows],
                column.unknown[rows],
            )
        return codes, lost, np.isin(np.arange(port.count), list(columns))

    def _element(self, port: Port, at: int, column: Column, as_codes: bool) -> Ints:
        single = replace(port, shape=())
        if as_codes or column.is_words:
            if port.key in self.hardware.parts:
                form = self.hardware.parts[port.key][at]
                single = replace(single, bits=form.bits, signed=form.signed, fraction=form.fraction)
            return column.codes(single)[:, 0] << port.fraction - single.fraction
        if port in self.hardware.inputs:
            scaled = self.hardware.scalings.get(port.key, lambda values, _: values)
            return single.load(scaled(column.numbers, at))[:, 0]
        with np.errstate(over="ignore"):
            codes = np.ldexp(column.numbers, port.fraction)
        return np.rint(np.clip(codes, -HUGE, HUGE)).astype(np.int64)

    def _input(self, port: Port, codes: Ints, lost: Bools, present: Bools) -> Ints:
        if not present.all():
            raise InputError(f"{self.name} has no column for {port.label(int(present.argmin()))}")
        if lost.any():
            sample = lost.any(axis=1).argmax()
            raise InputError(f"{self.name}: the input {port.name} is X or NaN at sample {sample:,}")
        if (bad := (codes < port.low) | (codes > port.high)).any():
            raise InputError(
                f"{self.name}: {port.name} is no code of {port.format} at sample "
                f"{bad.any(axis=1).argmax():,}; if it holds values, give --numbers values"
            )
        return codes


def _padded(flags: Bools, size: int) -> Bools:
    return np.r_[flags, np.zeros(size - len(flags), dtype=bool)]
