"""The order in which a design is completed, and the result."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from functools import cached_property

from gammahw import progress
from gammahw.design import Design, adapts
from gammahw.reference.profile import Profile
from gammahw.reference.wiener import Solution
from gammahw.signals.stimulus import Stimulus
from gammahw.studies.derive.choice import Choices, completed
from gammahw.studies.derive.formats import choose_formats
from gammahw.studies.derive.memory import choose_memory
from gammahw.studies.derive.offsets import choose_offsets
from gammahw.studies.derive.record import Record
from gammahw.studies.derive.steps import choose_adaptation
from gammahw.studies.scoring import Scoring


@dataclass(frozen=True, eq=False)
class Derivation:
    """A complete design. `notes` says, by dotted key, why each derived value was chosen.

    The properties are computed on first use, unless deriving already needed them.
    """

    design: Design
    notes: Mapping[str, str]
    _record: Record = field(repr=False)

    @property
    def scoring(self) -> Scoring:
        return self._record.scoring

    @property
    def profile(self) -> Profile:
        """The Wiener error across μ on the scored samples, less their offsets."""
        return self._record.profile

    @cached_property
    def wiener(self) -> Solution:
        """The best fixed filter whose μ the design can reach."""
        adapt = self.design.adapt
        if adapt and adapt.mu != "off":
            return self.profile.best_within(adapt.mu_min or 0.0, adapt.mu_max or 2.0)
        return self._record.scored.solve(self.design.require_filter("derive").mu or 1.0)


def derive(stimulus: Stimulus, *, formats: bool = True) -> Derivation:
    """Fill in offsets, μ, weights, steps, limits and formats. Nothing that is given changes.

    A complete design is returned at once. `formats=False` leaves out the formats, which the float
    and analog engines do not need; the other values are the same either way.
    """
    design, notes = stimulus.design, dict[str, str]()

    def accept(choices: Choices) -> None:
        nonlocal design
        design = completed(design, choices)
        notes.update({key: choice.why for key, choice in choices.items() if choice.why})

    design.require_filter("deriving from a signal")
    with progress.task("Deriving the design"):
        accept(choose_offsets(design, stimulus.u, stimulus.d))
        record = Record.of(design, stimulus.u, stimulus.d)
        accept(choose_memory(design, record, stimulus.sample_rate))
        if adapts(design):
            accept(choose_adaptation(design, record))
        if formats:
            accept(choose_formats(design, record))
    return Derivation(design, notes, record)
