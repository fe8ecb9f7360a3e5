"""A grid as tasks. The cut depends on the grid alone, so any number of workers gives one result."""

import hashlib
import json
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from gammahw import progress
from gammahw.datapaths.data import Completion
from gammahw.datapaths.protocol import SweepData
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.graph.graph import Graph
from gammahw.studies.derive import datapath_type
from gammahw.studies.sweep.grid import Changes
from gammahw.studies.sweep.task import COLUMNS, Task

_SIGNALS = 8
_TASK_SAMPLES = 600_000_000
"""Samples in all the runs of a task: a few seconds, which is the most that a kill can lose."""
_DESIGNS = (4, 256)
_OFFSETS = ("signal.offset", "signal.desired_offset")
_DEFAULTS_LEFT_OUT: dict[str, dict[str, Any]] = {
    "adapt": {"leakage": 0.0},
    "filter": {"memory": "gamma", "bulk_delay": 0},
}
"""Keys that version 1 of the store did not know. At these values they leave its digests alone."""


@dataclass(frozen=True)
class Part:
    """A task by the numbers of its designs and signals."""

    designs: Sequence[int]
    signals: Sequence[int]
    samples: int

    @property
    def shape(self) -> tuple[int, int, int]:
        """That of its results."""
        return len(self.designs), len(self.signals), len(COLUMNS)

    @property
    def work(self) -> int:
        return len(self.designs) * len(self.signals) * self.samples


class Plan:
    """Every point is checked before anything runs.

    Attributes:
        derived: For each choice of the `structure` keys, as JSON, the values that were derived.
            A sweep that is resumed starts from those of its store.
    """

    def __init__(
        self, data: SweepData, rows: Sequence[Changes], derived: Mapping[str, Changes]
    ) -> None:
        self._data, self.derived, self._designs = data, dict(derived), dict[str, Design]()
        self.original = self._completed({})

        numbers: tuple[dict[str, int], dict[str, int]] = {}, {}
        self.places = [
            (_number(numbers[0], hardware), _number(numbers[1], signal))
            for hardware, signal in map(_halves, rows)
        ]
        """For each row, the numbers of its design and of its signal."""
        self._hardware, self._signals = ([json.loads(text) for text in known] for known in numbers)
        self.files: set[Path] = set()
        digest, lengths = hashlib.sha256(), []
        with progress.task(
            "Checking the grid", len(self._hardware) + len(self._signals)
        ) as advance:
            digest.update(repr(self._checked({})).encode())
            for changes in self._hardware:
                digest.update(repr(_at(changes, self._checked)).encode())
                advance(1)
            self.design_digest, digest = digest.hexdigest(), hashlib.sha256()
            for changes in self._signals:
                samples, kind, files = _at(changes, data.describe)
                self.files.update(files)
                lengths.append((samples, kind))
                for piece in data.identity(changes):
                    digest.update(piece)
                advance(1)
        self.signal_digest = digest.hexdigest()
        self.parts = list(self._cut(lengths))

    def task(self, part: Part) -> Task:
        designs = [self._design(self._hardware[number]) for number in part.designs]
        original = Completion(self._data.datapath.core, _bare(self.original), {})
        batch = self._data.batch([self._signals[number] for number in part.signals], original)
        return Task(original.design, designs, batch)

    def graphs(self, part: Part) -> list[Graph]:
        """The hardware of each of a part's designs."""
        core = self._data.datapath.core
        return [core.graph(self._design(self._hardware[number])) for number in part.designs]

    def _completed(self, structure: Changes) -> Design:
        if (key := json.dumps(structure)) not in self._designs:
            design = self._data.restructured(structure)
            if key not in self.derived:
                datapath_type(design)
                complete = self._data.datapath.with_design(design).completed().design
                self.derived[key] = differences(design, complete)
            self._designs[key] = design.updated(self.derived[key])
        return self._designs[key]

    def _design(self, changes: Changes) -> Design:
        structure = {key: value for key, value in changes.items() if key in self._data.structure}
        if "filter.order" in changes and "filter.weights" in changes:
            structure["filter.weights"] = changes["filter.weights"]
        rest = {key: value for key, value in changes.items() if key not in structure}
        if any(key.startswith("network") for key in rest):
            raise InputError("a sweep cannot train: of [network], it can change only network.bits")
        return _bare(self._completed(structure)).updated(rest)

    def _checked(self, changes: Changes) -> dict[str, Any]:
        design = self._design(changes)
        datapath_type(design)
        graph = self._data.datapath.core.graph(design)
        for node in graph.nodes:
            if node.signal:
                graph.code_bounds(node)
        return hardware_keys(design)

    def _cut(self, kinds: Sequence[tuple[int, Any]]) -> Iterator[Part]:
        """Signals of one length that meet the same designs run side by side."""
        met: dict[int, set[int]] = {}
        for design, signal in self.places:
            met.setdefault(signal, set()).add(design)
        groups: dict[tuple[tuple[int, Any], frozenset[int]], list[int]] = {}
        for signal, designs in met.items():
            groups.setdefault((kinds[signal], frozenset(designs)), []).append(signal)
        for ((samples, _), shared), members in groups.items():
            for signals in _slices(members, _SIGNALS):
                size = int(np.clip(_TASK_SAMPLES // (samples * len(signals)), *_DESIGNS))
                yield from (Part(some, signals, samples) for some in _slices(sorted(shared), size))


def hardware_keys(design: Design) -> dict[str, Any]:
    """The tables of a design on which a sweep's results depend, as its digests have them."""
    keys = {"datapath", "filter", "adapt", "formats", "signal"}
    design = _bare(design)
    unlocked = design.formats.with_keys({n: {"locked": None} for n, _ in design.formats.signals})
    tables = design.model_copy(update={"formats": unlocked}).model_dump(
        include=keys, exclude_none=True
    )
    if bits := design.value("network.bits"):  # The model itself is digested with the signals.
        tables["network"] = {"bits": bits}
    if "adapt" in tables:
        tables["adapt"].setdefault("normalize", False)
    for name, defaults in _DEFAULTS_LEFT_OUT.items():
        if name in tables:
            tables[name] = {k: v for k, v in tables[name].items() if defaults.get(k) != v}
    return tables


def differences(before: Design, after: Design) -> Changes:
    """The dotted keys that turn one design into the other."""
    old, new = (
        {
            f"{name}.{k}": v
            for name, table in each.to_dict().items()
            if isinstance(table, dict)
            for k, v in table.items()
        }
        for each in (before, after)
    )
    return {key: new.get(key) for key in {**old, **new} if old.get(key) != new.get(key)}


def _halves(row: Changes) -> tuple[Changes, Changes]:
    """The keys of the hardware, and those of the signals."""
    tables = ("signal", "target")
    signal = {k: v for k, v in row.items() if k.split(".")[0] in tables and k not in _OFFSETS}
    return {key: value for key, value in row.items() if key not in signal}, signal


def _number(known: dict[str, int], changes: Changes) -> int:
    return known.setdefault(json.dumps(changes), len(known))


def _bare(design: Design) -> Design:
    """The design with only the offsets of its `[signal]`, so that it names no file."""
    offsets = design.signal.model_dump(include={"offset", "desired_offset"}, exclude_none=True)
    return design.updated({"signal": offsets, "target": None})


def _at(changes: Changes, job: Callable[[Changes], Any]) -> Any:
    try:
        return job(changes)
    except InputError as error:
        point = ", ".join(f"{key} = {value!r:.60}" for key, value in changes.items())
        raise InputError(f"at {point}: {error}") from None


def _slices(items: Sequence[int], size: int) -> Iterator[Sequence[int]]:
    return (items[start : start + size] for start in range(0, len(items), size))
