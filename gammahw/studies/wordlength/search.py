"""The one search for word lengths. It knows a test, a price, and nothing of any datapath.

Each knob, a signal's integer or fraction bits, is bisected with the others wide. From a little
above those bounds, bits can then be taken off where they save most for the loss that they add.
Loss is not monotone in the bits, so nothing is accepted that has not itself been run.
"""

import math
from bisect import bisect_left
from collections.abc import Callable, Iterable, Mapping, Sequence
from typing import NamedTuple

from gammahw.graph.formats import MAX_POINT, Format
from gammahw.graph.graph import Graph
from gammahw.studies.ranges import most_bits
from gammahw.studies.wordlength.words import Words, buildable, word

Test = Callable[[Sequence[Words]], Iterable[float]]
"""For each set of formats, the fraction of its limit that it uses. More than 1 fails."""
Price = tuple[int, ...]
Prices = Callable[[Sequence[Words]], Iterable[Price]]

_ALONE = 0.1
"""The fraction of the limit that one knob may use while it is bisected."""
_FREE = 0.02
"""The fraction that a bit may use if taking it off saves nothing: such words stay off the cliff.
Without this, they use up the limit, and the corpus's `classifier` costs 8% more."""
_CHEAP = 0.25
"""A bit is cheap if it costs at most this fraction of the dearest one. At a half, the corpus's
`classifier` costs 8% more."""
_LADDERS = ((0, 1, 2, 3), (4, 6, 8, 12), (16, 20, 24, 30))
"""Bits to add to every word, up to the longest. The batches only decide the time."""


class Knob(NamedTuple):
    signal: str
    integer: bool = False


Turns = Mapping[Knob, int]


def total_bits(options: Sequence[Words]) -> list[Price]:
    return [(sum(form.bits for form in words.values()),) for words in options]


def shortest(lengths: Sequence[int], passes: Callable[[int], bool]) -> int | None:
    """The first of the rising `lengths` that passes, by bisection; None if none does."""
    low, high = 0, len(lengths)
    while low < high:
        middle = low if low == 0 else (low + high) // 2
        low, high = (low, middle) if passes(lengths[middle]) else (middle + 1, high)
    return lengths[low] if low < len(lengths) else None


class Search:
    """Formats for `graph` that pass `test`. `least` has the fewest integer bits of some signals."""

    def __init__(
        self,
        graph: Graph,
        test: Test,
        prices: Prices = total_bits,
        least: Mapping[str, int] | None = None,
    ) -> None:
        self._graph, self._test, self._prices = graph, test, prices
        self._most, self._least = most_bits(graph), least or {}
        signals = graph.signals
        self._clamped = {name for name in signals if signals[signals[name].source or name].bounds}
        self._used: dict[tuple[Format, ...], float] = {}
        self._priced: dict[tuple[Format, ...], Price] = {}

    def forget(self) -> None:
        """Run everything anew, since the test has changed."""
        self._used.clear()

    def used(self, options: Sequence[Words]) -> list[float]:
        """The fraction of the limit that each uses; infinite for one that cannot be built."""
        new = {key: words for words in options if (key := _key(words)) not in self._used}
        built = {key: words for key, words in new.items() if self._allowed(words)}
        found = (
            (math.inf if math.isnan(each) else each for each in self._test([*built.values()]))
            if built
            else ()
        )
        self._used |= dict.fromkeys(new, math.inf) | dict(zip(built, found, strict=True))
        return [self._used[_key(words)] for words in options]

    def passes(self, words: Words) -> bool:
        return self.used([words])[0] <= 1

    def passing(self, options: Sequence[Words], bar: float = 1.0) -> list[Words]:
        """Those that pass, cheapest first."""
        pairs = zip(options, self.used(options), strict=True)
        found = list({_key(words): words for words, used in pairs if used <= bar}.values())
        self._price_all(found)
        return sorted(found, key=self.price)

    def price(self, words: Words) -> Price:
        self._price_all([words])
        return self._priced[_key(words)]

    def turned(self, words: Words, turns: Turns) -> Words:
        """`words` with bits added, as far as a word allows. What is clamped needs no more range."""
        found = dict(words)
        for name in {knob.signal for knob in turns}:
            form, more = words[name], turns.get(Knob(name, True), 0)
            integer = min(
                form.integer + (min(more, 0) if name in self._clamped else more), MAX_POINT
            )
            fraction = form.fraction + turns.get(Knob(name), 0)
            found[name] = word(integer, fraction, form, self._most[name])
        return found

    def grown(self, words: Words, names: Iterable[str], integer: int, fraction: int) -> Words:
        """`words` with the same bits added to each of `names`."""
        more = {True: integer, False: fraction}
        return self.turned(words, {Knob(n, part): more[part] for n in names for part in more})

    def widened(self, least: Words, names: Sequence[str]) -> Words:
        """`least`, with more fraction bits for those of `names` that need them.

        If no width passes, something else is at fault, such as a format that the design gives.
        The words are then made only as wide as still helps.
        """
        knobs, extras, used = [Knob(name) for name in names], list[int](), list[float]()
        for ladder in _LADDERS if names else ():
            extras += ladder
            used += self.used([self.grown(least, names, 0, bits) for bits in ladder])
            if max(used[-2:]) <= _ALONE or 0.95 * used[-2] <= used[-1] <= used[-2] <= 1:
                break
        if not used or math.isinf(floor := max(used[-2:])):
            return least
        # What wide words still use is not theirs to fix. The 5% is the scatter of such a figure.
        bar = 1.0 if floor <= 1 else 1.05 * floor + 2 * _ALONE
        # A pass below a failure is luck.
        first = next(at for at in range(len(used)) if max(used[at:]) <= bar)
        if first == 0:
            return least
        clean = floor + _ALONE * (bar - floor)
        top = next(at for at in range(first, len(used)) if max(used[at:]) <= clean)
        wide = self.grown(least, names, 0, extras[top])
        spare = {knob: wide[knob.signal].fraction - least[knob.signal].fraction for knob in knobs}
        uniform = self.grown(least, names, 0, extras[first])
        lean = self.together(wide, self.alone(wide, spare, bar), bar)
        return self.passing([lean, uniform], bar)[0]

    def given_back(self, words: Words, own: Words) -> Words:
        """`words`, with its `own` format back for each signal that is not to blame.

        Without this, what the corpus's `white-floor` needs against drift costs it 4% more.
        """
        for name in [name for name in own if words[name] != own[name]]:
            back = {**words, name: own[name]}
            with_own, without = self.used([back, words])
            if with_own <= max(1, without):
                words = back
        return words

    def alone(self, wide: Words, spare: Turns, bar: float = 1.0) -> Turns:
        """How many of its `spare` bits each knob can lose, with the others `wide`."""
        (base,) = self.used([wide])
        allowed = max(base, 0.0) + _ALONE * (bar - max(base, 0.0))
        low, high = dict.fromkeys(spare, 0), dict(spare)
        while unsettled := [knob for knob in spare if low[knob] < high[knob]]:
            middle = {knob: (low[knob] + high[knob] + 1) // 2 for knob in unsettled}
            tried = self.used([self.turned(wide, {knob: -middle[knob]}) for knob in unsettled])
            for knob, used in zip(unsettled, tried, strict=True):
                if used <= allowed:
                    low[knob] = middle[knob]
                else:
                    high[knob] = middle[knob] - 1
        return low

    def together(self, wide: Words, savings: Turns, bar: float = 1.0) -> Words:
        """`wide`, which passes, with all the `savings`. Losses add up, so some bits may go back."""
        for ladder in _LADDERS[:2]:
            turns = [{k: min(back - bits, 0) for k, bits in savings.items()} for back in ladder]
            if found := self.passing([self.turned(wide, each) for each in turns], bar):
                return found[0]
        return wide

    def descended(self, words: Words, knobs: Sequence[Knob]) -> Words:
        """From `words`, which pass, bits taken off until no single one can go."""
        while True:
            steps = {knob: self.turned(words, {knob: -1}) for knob in knobs}
            self.passing(list(steps.values()))
            gains = {knob: self._gain(words, step) for knob, step in steps.items()}
            knobs = sorted((knob for knob in gains if gains[knob] >= 0), key=lambda k: -gains[k])
            if not knobs:
                return words
            # To save rounds, the best buys also go several at a time.
            counts = {1, -(-len(knobs) // 4), -(-len(knobs) // 2), len(knobs)}
            options = [self.turned(words, dict.fromkeys(knobs[:n], -1)) for n in counts]
            words = self.passing(options)[0]

    def trimmed(self, words: Words, knobs: Sequence[Knob]) -> Words:
        """From `words`, which pass, the cheapest formats that a descent and exchanges reach."""
        return self.exchanged(self.descended(words, knobs), knobs)

    def exchanged(self, words: Words, knobs: Sequence[Knob]) -> Words:
        """`words`, which no single bit can leave, with cheap bits added so that dear ones can go.

        Without this, the corpus's `classifier` costs a third more, and `tones-predictor` a seventh.
        """
        while True:
            more = [self.turned(words, {knob: 1}) for knob in knobs]
            self._price_all(more)
            costs = [self.price(each)[0] - self.price(words)[0] for each in more]
            cheap = [
                knob for knob, cost in zip(knobs, costs, strict=True) if cost <= max(costs) * _CHEAP
            ]
            start = self.turned(words, {knob: 2 for knob in cheap if not knob.integer})
            start = start if self.passes(start) else words
            dear = [knob for knob in knobs if knob not in cheap]
            found = self.descended(start, dear)
            found = self.descended(found, cheap if found == start else knobs)
            if self.price(found)[0] >= self.price(words)[0]:
                return words
            words = found

    def repaired(
        self, words: Words, knobs: Sequence[Knob], accept: Callable[[Words], bool] = bool
    ) -> Words | None:
        """The cheapest widening of `words` that passes, and that the slower `accept` takes."""
        groups = [[knob for knob in knobs if not knob.integer], knobs]
        rounds: list[list[Turns]] = [[{}], [{knob: 1} for knob in knobs]]
        rounds += [[dict.fromkeys(group, bits) for group in groups] for bits in (1, 2, 4, 8)]
        for turns in rounds:
            passing = self.passing([self.turned(words, turn) for turn in turns])
            if found := next(filter(accept, passing), None):
                if len(turns[0]) <= 1:
                    return found
                # The descent does not see `accept`, so it may have to give some bits back.
                lean = self.trimmed(found, knobs)
                back = [self.turned(lean, dict.fromkeys(g, n)) for g in groups for n in (0, 1, 2)]
                return next(filter(accept, self.passing([*back, found])))
        return None

    def uniform(self, points: Sequence[Words], under: float = math.inf) -> list[Words]:
        """Passing formats that all have one length, cheapest first, with any of these ranges.

        There are none unless one costs less than `under`.
        """

        def sized(bits: int) -> list[Words]:
            return [
                {n: word(f.integer, bits - f.integer, f, self._most[n]) for n, f in like.items()}
                for like in points
            ]

        def cheapest(bits: int) -> int:
            return min((self.price(w)[0] for w in sized(bits) if self._allowed(w)), default=0)

        lengths = range(2, max(self._most.values()) + 1)
        if under < math.inf:
            lengths = lengths[: bisect_left(lengths, under, key=cheapest)]
            if not lengths or not self.passing(sized(lengths[-1])):
                return []
        if (least := shortest(lengths, lambda bits: bool(self.passing(sized(bits))))) is None:
            return []
        return self.passing([words for bits in range(least, least + 3) for words in sized(bits)])

    def _allowed(self, words: Words) -> bool:
        ranged = all(words[n].integer >= least for n, least in self._least.items() if n in words)
        return ranged and buildable(self._graph, words)

    def _price_all(self, options: Sequence[Words]) -> None:
        if new := {key: words for words in options if (key := _key(words)) not in self._priced}:
            self._priced.update(zip(new, self._prices(list(new.values())), strict=True))

    def _gain(self, old: Words, new: Words) -> float:
        """The saving for each part of the limit; 0 for a free bit; negative if it must stay."""
        before, after = self.used([old, new])
        if after > 1 or total_bits([new]) >= total_bits([old]):
            return -1.0
        lost, saved = max(after - before, 0.0), self.price(old)[0] - self.price(new)[0]
        return -1.0 if saved < 0 or (saved == 0 and lost > _FREE) else saved / (lost + _FREE)


def _key(words: Words) -> tuple[Format, ...]:
    return tuple(words[name] for name in sorted(words))
