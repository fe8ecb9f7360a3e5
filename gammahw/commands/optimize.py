"""The cheapest word lengths that keep the loss under a limit, confirmed on unseen data."""

import math
from collections.abc import Sequence
from itertools import compress

import numpy as np

from gammahw import progress
from gammahw.arguments import checked
from gammahw.design import DesignLike, load_design
from gammahw.errors import InputError, unknown
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.quantization.bench import Bench
from gammahw.studies.quantization.confirmation import outcomes, tallies
from gammahw.studies.quantization.hardening import CONFIDENCE, Confirmed, Hardening, search_share
from gammahw.studies.quantization.judge import Candidate, Measure
from gammahw.studies.quantization.opening import files_read, listed, loss_limit, open_subject
from gammahw.studies.quantization.optimization import Optimization, concluded
from gammahw.studies.quantization.options import GRADIENTS, RULES, named_options
from gammahw.studies.quantization.ranking import Contest, Entry
from gammahw.studies.quantization.search import Search
from gammahw.studies.subject import Subject, trials

LEVELS = (0.5, 1.0, 2.0)
MAX_LEVELS, MAX_SEEDS = 8, 10_000
_MEASURES: dict[str, Measure] = {"area": "area", "registers": "registers"}
_SEEDS = 60
"""So many passes in a row show a yield of 95% at 95% confidence."""


@checked
def optimize(
    design: DesignLike,
    input: SignalLike | None = None,
    desired: SignalLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    max_loss_db: float | None = None,
    cost: str = "area",
    levels: Sequence[float] = LEVELS,
    options: Sequence[str] = (),
    saturate: bool = True,
    seeds: int | None = None,
    samples: int | None = None,
    validate: SignalLike | None = None,
    validate_desired: SignalLike | None = None,
) -> Optimization:
    """Search every signal's integer and fraction bits for the least `cost`, "area" or "registers".

    The loss against float stays under `max_loss_db` (default: `limits.adaptation`) at each of
    `levels`, with the plant's μ off by up to 5%, and the checks of `verify` still hold. Only
    formats change, unless `options` names remedies, gradient forms or sign rules to try. With
    `saturate`, signals that only steer the learning may clip. The result is confirmed on data that
    the search never saw: `seeds` fresh seeds, the recording `validate`, or a record's last third.
    """
    given = load_design(design)
    limit, names = loss_limit(given, max_loss_db), named_options(listed(options))
    gains = _checked_levels(levels)
    if (measure := _MEASURES.get(cost.strip().lower())) is None:
        raise unknown("cost", cost, _MEASURES)
    if seeds is not None and not 1 <= seeds <= MAX_SEEDS:
        raise InputError(f"confirm on 1 to {MAX_SEEDS:,} seeds, not {seeds:,}")
    if names:
        given.require_filter("trying options")
    # A looser limit would otherwise give a design that fails its own `adaptation` check.
    asked = given.updated({"limits.adaptation": max(limit, given.limits.adaptation)})
    subject = open_subject(
        asked,
        input,
        desired,
        input_column=input_column,
        desired_column=desired_column,
        samples=samples,
        hold=True,
        loudest=gains[-1],
        validate=validate,
        validate_desired=validate_desired,
    )
    # Rounding does most harm at the lowest level, so that gets the most trials.
    bench = Bench(subject, trials(4, gains) + trials(4, gains[:1], first=4))
    entries: list[Entry] = []
    confirmed = uniform = None
    if bench.valid.any():
        with progress.task("Searching formats"):
            entries = _entries(
                Contest(bench, search_share(subject) * limit, measure, saturate), names
            )
            search, best = entries[0].search, entries[0].best
            best = best and search.or_given(search.exchanged(best))
        if best:
            count = seeds or (_SEEDS if subject.pieces is None else max(2 * subject.pieces, 8))
            confirmed = Hardening(search, gains, limit).confirmed(best, count)
            plain = next(entry for entry in entries if not entry.variant.changes)
            uniform = _uniform(subject, plain, confirmed, limit)
    inputs = files_read(given, input, desired, validate, validate_desired)
    return concluded(given, bench, limit, measure, entries, confirmed, uniform, inputs)


def _checked_levels(levels: Sequence[float]) -> tuple[float, ...]:
    """The levels in order, the nominal one always among them."""
    gains = tuple(sorted({1.0, *map(float, levels)}))
    if len(gains) > MAX_LEVELS or not all(math.isfinite(g) and 1e-6 <= g <= 1e6 for g in gains):
        raise InputError(
            f"levels are up to {MAX_LEVELS} gains from 1e-6 to 1e6, such as 0.5 and 2, "
            f"not {', '.join(f'{level:g}' for level in levels)}"
        )
    return gains


def _entries(contest: Contest, names: Sequence[str]) -> list[Entry]:
    """Each option alone, then the best one with each further option that helped, cheapest first."""
    base = contest.entry()
    entries = contest.ranked(base, names)
    helped = [entry.variant.name for entry in entries[: entries.index(base)] if entry.best]
    taken = helped[:1]
    for name in helped[1:]:
        if not any(name in group and set(taken) & set(group) for group in (GRADIENTS, RULES)):
            leader = entries[0]
            entries = sorted({*entries, *contest.ranked(leader, [name])}, key=contest.rank)
            taken += [name] * (entries[0] is not leader)
    return entries


def _uniform(
    subject: Subject, plain: Entry, confirmed: Confirmed, limit: float
) -> Candidate | None:
    """The cheapest design of one word length that passes both the seen and unseen trials."""
    if plain.best is None:
        return None
    search: Search = plain.search
    with progress.task("Finding the best uniform word"):
        # It has the search's margin to spend, and so is no straw man.
        search.judge.limit = limit
        passing = search.uniform(plain.best.words)
        unseen = confirmed.outcomes
        chosen = list(compress(unseen.trials, ~np.isnan(unseen.losses)))[
            : 30 * len(confirmed.tallies)
        ]
        found = (
            outcomes(subject, [each.design for each in passing], chosen)
            if passing and chosen
            else []
        )
    for candidate, result in zip(passing, found, strict=False):
        counts = tallies(result, limit, subject.pieces, CONFIDENCE)
        if all(tally.met or tally.passes == tally.judged for tally in counts):
            return candidate
    return None
