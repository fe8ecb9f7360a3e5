"""The search for the cheapest formats that a judge passes.

Each knob, a signal's integer or fraction bits, is first bisected with the others wide. From a
little above those bounds, bits are then taken off where they save most for the loss they add.
Loss is not monotone in the bits, so nothing is accepted that has not itself been run.
"""

from collections.abc import Callable, Iterable, Mapping, Sequence
from itertools import combinations, product
from typing import NamedTuple

from gammahw.graph.formats import MAX_POINT, MIN_BITS, Format
from gammahw.studies.quantization.judge import Candidate, Judge
from gammahw.studies.quantization.words import Words, least_integers, most_bits, word, words_of

_ALONE = 0.1
"""The share of the limit that one knob may use while it is bisected."""
_FREE = 0.02
"""The share that a bit may use if taking it off saves nothing: such words stay off the cliff."""
_EXTRA_BITS = (0, 1, 2, 3, 4, 6, 9)
_NEW_BITS, _ROOM_BITS = 16, 3
_EXCHANGES, _OFFERS = 4, 12


class Knob(NamedTuple):
    signal: str
    integer: bool


Move = tuple[Knob, int]


class Search:
    """`wide` are the formats from which the search comes down."""

    def __init__(self, judge: Judge, wide: Words) -> None:
        self.judge, self.wide = judge, {name: wide[name] for name in judge.integers}
        graph = judge.subject.graph(judge.design)
        self._most, self._least = most_bits(graph), least_integers(judge.subject, graph)
        self._knobs = [Knob(name, integer) for integer in (False, True) for name in self.wide]

    @property
    def roomy(self) -> Words:
        """The wide formats with range to spare, for data that the search has not seen."""
        turns = {knob: _ROOM_BITS for knob in self._knobs if knob.integer}
        return self._turned(self.wide, turns, capped=True) or self.wide

    def cheapest(self, near: Words | None = None) -> Candidate | None:
        """The cheapest formats found, or None if not even the wide ones pass.

        `near` are formats of a similar design. If they nearly pass, the bisection is spared.
        """
        if near and (start := self._best(self.judge(self._around(near)))):
            return self.descended(start)
        (top,) = self.judge([self.wide])
        if top is None or not self.judge.passes(top):
            return None
        bounds = self._bounds(top)
        starts = [{knob: min(extra - n, 0) for knob, n in bounds.items()} for extra in _EXTRA_BITS]
        start = self._best(self.judge([self._turned(self.wide, turns) for turns in starts])) or top
        return self.descended(start)

    def or_given(self, best: Candidate) -> Candidate:
        """`best`, unless the design's own formats pass and lead to something cheaper."""
        judge = self.judge
        words = words_of(judge.subject.graph(judge.design))
        if any(words[name].integer < self._least.get(name, -MAX_POINT) for name in self.wide):
            return best
        (given,) = judge([{name: words[name] for name in self.wide}])
        if given and judge.passes(given) and judge.price(given) < judge.price(best):
            return self.descended(given)
        return best

    def descended(self, best: Candidate) -> Candidate:
        """Take bits off until no single one can go."""
        judge, knobs = self.judge, self._knobs
        while True:
            tried = judge([self._turned(best.words, {knob: -1}) for knob in knobs])
            gains = {k: self._gain(best, c) for k, c in zip(knobs, tried, strict=True) if c}
            knobs = sorted((k for k in gains if gains[k] >= 0), key=lambda k: -gains[k])
            if not knobs:
                return best
            # Several bits go in one round, but not those that are far worse buys than the best.
            good = [k for k in knobs if gains[k] >= gains[knobs[0]] / 6 or not gains[k]]
            counts = dict.fromkeys([1, -(-len(good) // 4), -(-len(good) // 2), len(good)])
            steps = [self._turned(best.words, dict.fromkeys(good[:count], -1)) for count in counts]
            best = self._best(judge(steps)) or best

    def repaired(
        self, words: Words, accept: Callable[[Candidate], bool] = lambda candidate: True
    ) -> Candidate | None:
        """The cheapest widening of `words` that passes and that `accept` takes."""
        fractions = [knob for knob in self._knobs if not knob.integer]
        singles = [{knob: 1} for knob in self._knobs]
        groups = [dict.fromkeys(fractions, 1), dict.fromkeys(self._knobs, 1)]
        rounds: list[Sequence[Mapping[Knob, int]]] = [[{}], singles]
        rounds += [
            [{k: n * extra for k, n in group.items()} for group in groups] for extra in (1, 2, 4, 8)
        ]
        for turns in rounds:
            tried = self.judge([self._turned(words, turn, capped=True) for turn in turns])
            passing = sorted(filter(None, filter(self.judge.passes, tried)), key=self.judge.price)
            if found := next(filter(accept, passing), None):
                lean = self.descended(found) if len(turns[0]) > 1 else found
                return lean if lean is found or accept(lean) else found
        return None

    def uniform(self, like: Words) -> list[Candidate]:
        """Passing designs whose words all have one length, cheapest first.

        Their binary points are those that hold every peak, or those of `like`.
        """
        points = [self.judge.integers, {name: form.integer for name, form in like.items()}]

        def sized(integers: Mapping[str, int], bits: int) -> Words | None:
            widths = {name: min(bits, self._most[name]) for name in like}
            return _whole({n: word(integers[n], widths[n] - integers[n], like[n]) for n in like})

        low, high = MIN_BITS, max(self._most.values()) + 1
        while low < high:
            bits = (low + high) // 2
            good = self._best(self.judge([sized(integers, bits) for integers in points]))
            low, high = (low, bits) if good else (bits + 1, high)
        tried = self.judge(
            [sized(at, bits) for bits in range(low, min(low + 3, 33)) for at in points]
        )
        passing = dict.fromkeys(filter(None, filter(self.judge.passes, tried)))
        return sorted(passing, key=self.judge.price)

    def _around(self, near: Words) -> list[Words | None]:
        """`near` as it is and with a few more bits, its signals' ranges made to fit this design."""
        judge, fitted = self.judge, dict[str, Format | None]()
        for name, wide in self.wide.items():
            like, integer = near.get(name), judge.integers[name]
            if like and (name in judge.clippable or like.integer == integer - 1):
                integer = min(like.integer, integer)
            fraction = like.fraction if like else _NEW_BITS - integer
            fitted[name] = word(integer, max(fraction, MIN_BITS - integer), wide, self._most[name])
        if (words := _whole(fitted)) is None:
            return []
        graph = judge.subject.graph(judge.design)
        held = {node.signal for node in graph.registers.values()}
        fractions = [knob for knob in self._knobs if not knob.integer]
        registers = [knob for knob in fractions if knob.signal in held]
        turns = [dict.fromkeys(knobs, n) for knobs in (registers, fractions) for n in (1, 2)]
        return [words, *(self._turned(words, turn, capped=True) for turn in turns)]

    def _bounds(self, top: Candidate) -> dict[Knob, int]:
        """How many bits each knob can lose while all the others are wide."""
        judge = self.judge
        allowed = max(top.loss, 0.0) / judge.limit * (1 - _ALONE) + _ALONE
        low = dict.fromkeys(self._knobs, 0)
        high = {knob: self.wide[knob.signal].bits - MIN_BITS for knob in self._knobs}
        for knob in self._knobs:
            if knob.integer:
                spare = self.wide[knob.signal].integer - judge.integers[knob.signal]
                low[knob] = spare
                high[knob] = spare + 7 * (knob.signal in judge.clippable)
        while unsettled := [knob for knob in self._knobs if low[knob] < high[knob]]:
            middle = {knob: (low[knob] + high[knob] + 1) // 2 for knob in unsettled}
            tried = judge([self._turned(self.wide, {knob: -middle[knob]}) for knob in unsettled])
            for knob, candidate in zip(unsettled, tried, strict=True):
                if judge.passes(candidate, allowed):
                    low[knob] = middle[knob]
                else:
                    high[knob] = middle[knob] - 1
        return low

    def exchanged(self, best: Candidate) -> Candidate:
        """Give bits to cheap words so as to take them from dear ones, while that saves."""
        judge = self.judge
        for _ in range(_EXCHANGES):
            moves = [(knob, -1) for knob in self._knobs] + [(knob, 1) for knob in self._knobs]
            tried = judge([self._turned(best.words, dict([move])) for move in moves])
            # Losses and costs are taken to add up, which picks the exchanges that are worth a run.
            changes = {
                move: (judge.price(new)[0] - judge.price(best)[0], new.loss - best.loss)
                for move, new in zip(moves, tried, strict=True)
                if new and not new.faults
            }
            downs = [move for move, (cost, _) in changes.items() if cost < 0]
            ups = [move for move, (_, loss) in changes.items() if move[1] > 0 and loss < 0]
            free = [move for move in ups if changes[move][0] <= 0]
            ups = sorted(set(ups) - set(free), key=lambda move: changes[move][::-1])
            downs.sort(key=lambda move: changes[move][1] / -changes[move][0])
            offers = []
            for taken, given in product(_some(downs[:8], (1, 2)), _some(ups[:6], (0, 1, 2, 3))):
                turns = dict([*free, *given, *taken])
                cost, loss = map(sum, zip(*(changes[move] for move in turns.items()), strict=True))
                if cost < 0:
                    offers.append((max(best.loss + loss - judge.limit, 0.0), cost, loss, turns))
            offers.sort(key=lambda offer: offer[:3])
            better = self._best(judge([self._turned(best.words, o[3]) for o in offers[:_OFFERS]]))
            if better is None or judge.price(better)[0] >= judge.price(best)[0]:
                break
            best = better
        return best

    def _gain(self, old: Candidate, new: Candidate) -> float:
        """The saving for each decibel lost; 0 for a bit that is free; negative if it must stay."""
        judge, lost = self.judge, max(new.loss - old.loss, 0.0) / self.judge.limit
        saved = judge.price(old)[0] - judge.price(new)[0]
        if not judge.passes(new) or saved < 0 or (saved == 0 and lost > _FREE):
            return -1.0
        return saved / (lost + _FREE)

    def _best(self, candidates: Iterable[Candidate | None]) -> Candidate | None:
        passing = filter(None, filter(self.judge.passes, candidates))
        return min(passing, key=self.judge.price, default=None)

    def _turned(
        self, words: Words, turns: Mapping[Knob, int], *, capped: bool = False
    ) -> Words | None:
        """`words` with bits added. Several turns, or `capped` ones, stop at a word's limits."""
        formats: dict[str, Format | None] = dict(words)
        for name in {knob.signal for knob in turns}:
            form, most = words[name], self._most[name]
            integer = form.integer + turns.get(Knob(name, True), 0)
            fraction = form.fraction + turns.get(Knob(name, False), 0)
            if integer < self._least.get(name, integer):
                return None
            if capped or len(turns) > 1:
                fraction = min(max(fraction, MIN_BITS - integer), most - integer)
            formats[name] = word(integer, fraction, form, most)
        return _whole(formats)


def _some(moves: Sequence[Move], counts: Iterable[int]) -> list[tuple[Move, ...]]:
    return [chosen for count in counts for chosen in combinations(moves, count)]


def _whole(formats: Mapping[str, Format | None]) -> Words | None:
    found = {name: form for name, form in formats.items() if form}
    return found if len(found) == len(formats) else None
