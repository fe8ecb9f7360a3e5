"""The likely cause of a mismatch: a simple relation to the model, or a single change to it."""

from collections.abc import Callable, Iterator, Mapping
from contextlib import suppress
from dataclasses import replace

import numpy as np

from gammahw import progress
from gammahw.arrays import Ints
from gammahw.errors import InputError
from gammahw.graph.graph import Graph
from gammahw.graph.lower_fixed import lower_fixed
from gammahw.hwverify.changes import Change, further_changes
from gammahw.hwverify.comparison import Comparison, Mismatch
from gammahw.hwverify.mistakes import mistaken_graphs
from gammahw.hwverify.target import Target
from gammahw.hwverify.vectors import Vectors, by_sample, first_differences

_MOST_SHIFT = 16
_LEAST_ROWS = 8
"""A relation must hold on this many rows to count."""
_BEYOND = 20_000
"""Samples past the first mismatch on which a change is tried."""
_MOST_NAMED = 4
_UNRESET = "a register keeps its value through a reset"
_UNGATED = "the state advances while in_valid is low"
_REGISTERS = {"out_mu": "mu", "out_nu": "nu", "out_w": "the weights"}

_RELATIONS: dict[str, Callable[[Ints, Ints], object]] = {
    "has the wrong sign": lambda got, wanted: np.abs(got + wanted).max() <= 1,
    "has its elements in reverse order": lambda got, wanted: (got[:, ::-1] == wanted).all(),
    "has its binary point a bit off": lambda got, wanted: (
        np.abs(2 * got - wanted).max() <= 1 or np.abs(got - 2 * wanted).max() <= 1
    ),
}


def likely_causes(
    target: Target, comparison: Comparison, passes: Callable[[Vectors], bool] | None = None
) -> tuple[str, ...]:
    """Explanations that fit equally well; none if nothing simple does.

    `passes` runs the design on other vectors, where that can be done.
    """
    first = comparison.first
    if first is None:
        return ()
    with progress.task("Looking for the cause"):
        if shift := _shift(comparison):
            return (shift,)
        if first.got is None:
            return ("a register is not reset, or an output is not driven",)
        whole, partial = _fitting(_candidates(target), comparison, first)
        found = (
            whole
            or [*_relations(comparison)]
            or [*(_replayed(comparison, first, passes) if passes else ())]
            or [*_first_row(comparison, first)]
        )
        for family in () if found else mistaken_graphs(target.hardware.graph):
            graphs = {Change(text): graph for text, graph in family.items()}
            found, beginning = _fitting(graphs, comparison, first)
            partial += beginning
            if found:
                break
        found = found or [*(() if passes else _handshake(comparison, first))] or partial
    return tuple(found[:_MOST_NAMED])


def _segment(comparison: Comparison) -> slice:
    """The rows around the first mismatch with no reset, and if enough are left, with no gap."""
    vectors, samples = comparison.vectors, comparison.samples[: comparison.rows]
    sample = samples[(comparison.place or (0,))[0]]
    for breaks in (vectors.restarts | (vectors.gaps > 0), vectors.restarts):
        pieces = np.cumsum(breaks)
        rows = np.flatnonzero(pieces[samples] == pieces[sample])
        if len(rows) >= 4 * _LEAST_ROWS:
            break
    return slice(int(rows[0]), min(int(rows[-1]) + 1, (comparison.place or (0,))[0] + _BEYOND))


def _pairs(comparison: Comparison) -> Iterator[tuple[str, Ints, Ints]]:
    """What was captured and what was expected on the segment, for each port that is wrong there."""
    rows = _segment(comparison)
    for name, wrong in comparison.wrong.items():
        if wrong[rows].any():
            got, present = comparison.capture.outputs[name][rows], comparison.present(name)
            got = np.where(comparison.capture.unknown[name][rows], 1 << 60, got)
            yield name, got[:, present], comparison.response.outputs[name][rows][:, present]


def _shift(comparison: Comparison) -> str:
    """Whether every wrong port has the right values in the wrong rows."""
    pairs = list(_pairs(comparison))
    for size in range(1, _MOST_SHIFT + 1):
        for word, ours, theirs in (
            ("late", np.s_[:-size], np.s_[size:]),
            ("early", np.s_[size:], np.s_[:-size]),
        ):
            if all(
                len(got) - size >= _LEAST_ROWS
                and np.ptp(wanted[ours], axis=0).any()
                and (got[theirs] == wanted[ours]).all()
                for _, got, wanted in pairs
            ):
                names = [name for name, _, _ in pairs]
                if comparison.hardware.outputs[0].name in names:
                    return f"the latency is off by {size}: the right values come {size} {word}"
                after = ", as if taken after the update" if (word, size) == ("early", 1) else ""
                return (
                    f"the latency of {' and '.join(names)} is off by {size}: {size} {word}{after}"
                )
    return ""


def _relations(comparison: Comparison) -> Iterator[str]:
    for name, got, wanted in _pairs(comparison):
        if len(got) >= _LEAST_ROWS and np.abs(wanted).max() > 4:
            yield from (
                f"{name} {text}" for text, applies in _RELATIONS.items() if applies(got, wanted)
            )
            stuck = np.ptp(wanted, axis=0).any() and not np.ptp(got, axis=0).any()
            if stuck and name == (comparison.place or (0, ""))[1]:
                yield f"{name} never changes"


def _replayed(
    comparison: Comparison, first: Mismatch, passes: Callable[[Vectors], bool]
) -> Iterator[str]:
    """If the failing sequence passes by itself, the reset before it or its gaps are to blame."""
    span, vectors = slice(first.sample - first.since_reset, first.sample + 1), comparison.vectors
    gaps = vectors.gaps[span]
    alone = Vectors.joined([vectors.during(span)])
    if (span.start or gaps.any()) and passes(alone):
        gapless = not gaps.any()
        yield (
            _UNRESET if gapless or (span.start and passes(replace(alone, gaps=gaps))) else _UNGATED
        )


def _first_row(comparison: Comparison, first: Mismatch) -> Iterator[str]:
    """Faults that the first wrong row shows by itself."""
    row = (comparison.place or (0,))[0]
    for name, wrong in comparison.wrong.items():
        if not wrong[row].any() or comparison.capture.unknown[name][row].any():
            continue
        port, rows = comparison.hardware.ports[name], comparison.response.outputs[name]
        got, wanted = comparison.capture.outputs[name][row, wrong[row]], rows[row, wrong[row]]
        if port.signed and (wanted == port.low).all() and (got == port.low + 1).all():
            yield f"{name} saturates symmetrically, where the design reaches its most negative code"
        elif name in _REGISTERS and first.sample == 0:
            yield f"the reset gives {_REGISTERS[name]} another starting value"
        elif name in _REGISTERS and first.since_reset:
            before = rows[row - 1, wrong[row]]
            if (got - before == before - wanted).all() and np.abs(wanted - before).max() > 1:
                yield f"the update of {_REGISTERS[name]} has the wrong sign"


def _handshake(comparison: Comparison, first: Mismatch) -> Iterator[str]:
    """A guess from where the first mismatch lies."""
    gaps = np.flatnonzero(comparison.vectors.gaps)
    if first.since_reset < min(first.sample, 3):
        yield _UNRESET
    elif len(gaps) and 0 <= first.sample - gaps[0] <= 2:
        yield _UNGATED


def _candidates(target: Target) -> dict[Change, Graph]:
    graphs = dict(target.mutants)
    for change in further_changes(target.design, target.hardware):
        # A change may need a format or a step that this design has no use for.
        with suppress(InputError):
            graph = target.mutant(change)
            if graph.inputs.keys() == target.hardware.graph.inputs.keys():
                lower_fixed(graph)
                graphs[change] = graph
    return graphs


def _fitting(
    graphs: Mapping[Change, Graph], comparison: Comparison, first: Mismatch
) -> tuple[list[str], list[str]]:
    """The changes with which the model gives all of the rows, and those that go furthest."""
    hardware, vectors = comparison.hardware, comparison.vectors
    given = by_sample(hardware, comparison.capture.outputs, comparison.response.valid)
    for name in comparison.capture.outputs:
        given[hardware.ports[name].key][:, ~comparison.present(name)] = np.nan

    def departures(changes: list[Change], spans: list[slice]) -> Ints:
        sequences = [vectors.during(span) for span in spans]
        wanted = [{key: values[span] for key, values in given.items()} for span in spans]
        return first_differences(hardware, [graphs[c] for c in changes], sequences, wanted)

    start, changes = first.sample - first.since_reset, list(graphs)
    at_first = departures(changes, [slice(start, first.sample + 1)])[:, 0]
    changes = [change for change, at in zip(changes, at_first, strict=True) if at < 0]
    if not changes:
        return [], []
    spans = [
        slice(s.start, min(s.stop, max(s.start, first.sample) + _BEYOND)) for s in vectors.spans
    ]
    found = departures(changes, spans)
    reach = np.where(found < 0, len(vectors), found + vectors.starts).min(axis=1)
    best = [change for change, at in zip(changes, reach, strict=True) if at == reach.max()]
    best = [change for change in best if len(change.keys) == 1] or best
    if reach.max() == len(vectors):
        return [change.text for change in best], []
    explained = comparison.wrong_rows[comparison.samples[: comparison.rows] < reach.max()].sum()
    further = f" (this explains the rows before sample {reach.max():,}, but not all)"
    return [], [change.text + further for change in best if explained >= _LEAST_ROWS]
