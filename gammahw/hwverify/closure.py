"""Coverage closure: the vectors for a user's module, and what they leave untested in it."""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

from gammahw.errors import InputError, unknown
from gammahw.graph.graph import Graph
from gammahw.hwverify.changes import Change, clamp_changes
from gammahw.hwverify.directed import DirectedSearch
from gammahw.hwverify.golden import Coverage, Search, unreached
from gammahw.hwverify.target import Target
from gammahw.hwverify.vectors import Vectors
from gammahw.hwverify.wiring import HANDSHAKE, Wiring
from gammahw.results import Check

_MOST_NAMED = 12


@dataclass(frozen=True, eq=False)
class Closure:
    """Vectors with their coverage.

    Attributes:
        golden: The golden vectors, as far as the module has ports for them.
        vectors: The same, followed by the directed sequences.
        untested: The cover points that are not reached, and the limits whose lack would not show.
        waived: Those that the user accepts.
        masked: Mutants of a rounding that only the outputs which the module lacks would show.
        directed: The cover points that only the directed sequences test.
        remedy: What may get the untested ones tested.
    """

    golden: Vectors
    vectors: Vectors
    coverage: Sequence[Coverage]
    untested: Sequence[str]
    waived: Sequence[str]
    masked: Sequence[str]
    directed: Sequence[str]
    remedy: str

    def cut_short(self, reason: str) -> "Closure":
        """What is left if the directed sequences cannot be simulated."""
        missed = [
            replace(row, status="not reached", hits=0) if row.label in self.directed else row
            for row in self.coverage
        ]
        untested = [*self.untested, *self.directed]
        remedy = f"The {len(self.vectors):,} samples that reach them were not run: {reason}."
        return replace(self, vectors=self.golden, coverage=missed, untested=untested, remedy=remedy)

    @property
    def check(self) -> Check:
        if not self.untested:
            hit = sum(row.status == "hit" for row in self.coverage)
            detail = f"{hit} cover points are hit, and a proof excludes each of the others"
            if self.waived:
                detail += f" apart from {len(self.waived)} waived"
            return Check.at_most("coverage", 0, 0, detail=detail)
        named = "; ".join(self.untested[:_MOST_NAMED])
        if len(self.untested) > _MOST_NAMED:
            named += f"; and {len(self.untested) - _MOST_NAMED} more"
        first = self.untested[0].partition(" (")[0]
        advice = f'{self.remedy} To accept a cover point untested, give --waive "{first}".'
        return Check("coverage", "not-run", len(self.untested), 0, "", f"untested: {named}", advice)


def close_coverage(
    target: Target, wiring: Wiring, *, samples: int | None, waive: Sequence[str]
) -> Closure:
    """Extend the golden vectors to each cover point that matters at the module's own outputs.

    `waive` has cover points as "SIGNAL: NAME", or signals for all of theirs.
    """
    hardware, resets = target.hardware, "rst" in wiring.ports
    absent = [port.key for port in hardware.outputs if port.name not in wiring.ports]
    search = target.search
    if absent:
        search = Search(replace(hardware, hidden=(*hardware.hidden, *absent)))
    golden = vectors = wiring.fitted(target.golden(samples))
    lacking = {*HANDSHAKE, *hardware.ports} - wiring.ports.keys()

    def covered(tried: Vectors) -> list[Coverage]:
        return [row for row in search.coverage(tried) if row.signal not in lacking]

    def directed(tried: Vectors, labels: set[str]) -> Vectors:
        points = [at for at, point in enumerate(search.probe.points) if point.label in labels]
        if not points:
            return tried
        more = DirectedSearch(search.probe, points, wiring.ports).find(
            None if resets else tried.inputs
        )
        return wiring.fitted(tried.followed_by(more))

    coverage = covered(vectors)
    waived = _waived(waive, coverage)
    aims = set(unreached(coverage)) - waived
    vectors = directed(vectors, aims)
    masked: dict[Change, set[str]] = {}
    if absent:
        mutants = _mutants(target)
        if resets:
            more = search.kill([*_masked(target, search, mutants, vectors).values()]).sequences
            vectors = wiring.fitted(vectors.followed_by(more))
        left = _masked(target, search, mutants, vectors)
        unseen = set[str]().union(*(_limits(search, change) for change in left)) - waived
        vectors, aims = directed(vectors, unseen), aims | unseen
        masked = {c: _limits(search, c) for c in _masked(target, search, left, vectors)}
    if len(vectors) > len(golden):
        coverage = covered(vectors)
    untested = [label for label in unreached(coverage) if label not in waived]
    untested += [
        f"{label} (the outputs would not show that {change.text})"
        for change, labels in masked.items()
        for label in sorted(labels - waived)
    ]
    accepted = waived & set(unreached(coverage)).union(*masked.values())
    roundings = [change.text for change, labels in masked.items() if not labels]
    reached = sorted(aims.difference(untested, *masked.values()))
    limits = search.probe.limits
    slow = {search.probe.points[at].label for at in limits if limits[at].slow}
    if any(labels - waived for labels in masked.values()):
        remedy = "Bring out the outputs that the module lacks."
    elif slow.intersection(untested) and not target.design.rtl.load:
        remedy = "A weight or mu that moves too slowly can be set through the ports of rtl.load."
    else:
        remedy = (
            "These may never occur, as in a format wider than its signal, but no proof says so."
        )
    return Closure(
        golden, vectors, coverage, untested, sorted(accepted), roundings, reached, remedy
    )


def _waived(waive: Sequence[str], coverage: Sequence[Coverage]) -> set[str]:
    found: set[str] = set()
    for given in waive:
        name = ": ".join(part.strip() for part in given.split(":"))
        matching = {row.label for row in coverage if name in (row.label, row.signal)}
        if not matching:
            raise InputError(
                f"--waive: {unknown('cover point', given, [r.label for r in coverage])}"
            )
        found |= matching
    return found


def _mutants(target: Target) -> dict[Change, Graph]:
    mutants = dict(target.mutants)
    for change in clamp_changes(target.design, target.hardware):
        with suppress(InputError):
            mutants[change] = target.mutant(change)
    return mutants


def _masked(
    target: Target, visible: Search, mutants: Mapping[Change, Graph], vectors: Vectors
) -> dict[Change, Graph]:
    """The mutants that the vectors kill on all of the design's outputs, but not on the module's."""
    sequences = vectors.sequences()
    unseen = visible.survivors(list(mutants.values()), sequences)
    equal = target.search.survivors(unseen, sequences)
    return {c: graph for c, graph in mutants.items() if graph in unseen and graph not in equal}


def _limits(search: Search, change: Change) -> set[str]:
    """The cover points of the limit that a mutant lacks. A mutant of a rounding has none."""
    return {
        search.probe.points[at].label
        for at, limit in search.probe.limits.items()
        if change.limit in ((limit.signal, 0), (limit.signal, limit.sign))
    }
