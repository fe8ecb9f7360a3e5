"""From a record to the filter that suits it, both adaptive and frozen."""

import math
from collections.abc import Sequence
from dataclasses import dataclass, replace
from functools import cached_property

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.memories import Memory
from gammahw.studies.assessment import uselessness
from gammahw.studies.filters.comparison import FilterComparison
from gammahw.studies.filters.datapath import FilterDatapath
from gammahw.studies.filters.offsets import choose_offsets, fitted_offset
from gammahw.studies.records.record import Record
from gammahw.studies.structure.candidate import Candidate
from gammahw.studies.structure.choice import select
from gammahw.studies.structure.frozen import float_output, whole_record_db
from gammahw.studies.structure.goal import Goal
from gammahw.studies.structure.holdout import Holdout
from gammahw.studies.structure.search import LEARNING_SAMPLES, search
from gammahw.studies.structure.slow_lag import slow_lag_power
from gammahw.studies.structure.template import load_template
from gammahw.studies.wordlength.sizing import LOSS_FRACTION

MIN_SAMPLES = 96
_SEARCHED_SAMPLES = 1 << 19
_STILL = 1e-3
"""An input with this fraction of its variance is as good as constant."""


@dataclass(frozen=True, eq=False)
class Fitted:
    """What the search and the runs found.

    Attributes:
        goal: What was sought.
        candidates: By memory, and then by order.
        chosen: The best of them.
        runs: Its complete adaptive design, in fixed point and in float.
        learned: The same filter, complete, and frozen at the least-squares weights.
        settles: The record is long enough to show where learning ends.
        whole_db: The error of `learned` on the whole record. None if the filter follows its signal.
    """

    goal: Goal
    candidates: Sequence[Candidate]
    chosen: Candidate
    runs: FilterComparison
    learned: FilterDatapath
    settles: bool
    whole_db: float | None

    @cached_property
    def frozen_defect(self) -> str:
        """Why `learned` must not be handed over, though no check fails for it; else nothing."""
        return uselessness(self.learned) if follows_signal(self.learned) else ""

    @property
    def multipliers_learning_poles(self) -> int:
        """The multiplications a sample of the chosen filter, were its parameters to adapt too."""
        learning = replace(self.chosen.structure, learns_poles=True)
        return learning.multipliers(load_template(self.runs.design))


def fitted(
    template: FilterDatapath,
    kinds: Sequence[type[Memory]],
    target_db: float | None,
    longest_delay: int,
) -> Fitted:
    """Search these kinds of memory on the template's record, and complete the best filter.

    Raises:
        InputError: The record is too short, or its signals do not keep changing.
    """
    stimulus, spec = template.stimulus, template.design.signal
    _require_something_to_fit(template.record, predicts=stimulus.predicts)
    offsets = choose_offsets(template.design, template.memory, stimulus.u, stimulus.d)
    free = spec.desired_offset is None and not template.design.formats["desired"].format
    template = template.choosing(offsets)
    holdout = Holdout(_searched_part(template), longest_delay, free and not stimulus.predicts)
    follows, loss_db = follows_signal(template), LOSS_FRACTION * template.design.limits.validation
    goal = Goal(target_db, holdout.training.count, None if follows else loss_db)
    candidates = search(holdout, template.design, kinds, goal)
    if spec.varying:
        candidates += [
            _learning_poles(each, template) for each in candidates if each.structure.values
        ]

    record = template.record
    settles = record.duty * len(record.u) >= LEARNING_SAMPLES or bool(spec.varying)
    selection = select(
        lambda candidate: _with_structure(template, holdout, candidate).with_values(),
        candidates,
        goal,
        settles=settles,
        follows=follows,
    )
    adaptive = selection.runs.datapath
    counted = template.design.updated({"adapt.normalize": adaptive.adapt.normalize})
    candidates = list(selection.candidates)
    if counted.value("adapt.normalize"):
        candidates = [replace(c, multipliers=c.structure.multipliers(counted)) for c in candidates]
    chosen, learned = candidates[selection.chosen], _frozen(template.design, adaptive, holdout)
    whole_db = None
    if not follows:
        output = float_output(learned, learned.record.u)
        whole_db = whole_record_db(learned, output, chosen.frozen_db)
        chosen = candidates[selection.chosen] = _allowing_for_slow_lag(chosen, learned, output)
    return Fitted(goal, candidates, chosen, selection.runs, learned, settles, whole_db)


def follows_signal(datapath: FilterDatapath) -> bool:
    """Whether a filter may owe its error to adapting all the time: it predicts, or tracks."""
    return bool(datapath.design.signal.varying) or datapath.stimulus.predicts


def _require_something_to_fit(record: Record, *, predicts: bool) -> None:
    for name, samples in (("input", record.input), ("desired signal", record.target)):
        if not np.ptp(samples):
            raise InputError(f"the {name} is constant, so there is nothing to fit")
    if (active := round(record.duty * len(record.u))) < MIN_SAMPLES:
        raise InputError(
            f"fit needs {MIN_SAMPLES} samples on which the signals are active, to hold some of "
            f"them out, and this record has {active}"
        )
    if not predicts and record.input[record.scoring.mask].var() < _STILL * record.input.var():
        raise InputError(
            "the input hardly changes during the last third of the response, which is held out, so "
            "a fit cannot be judged. For one step or impulse, give the impulse response (the "
            "differences of a step response) as impulse under [target]"
        )


def _searched_part(template: FilterDatapath) -> Record:
    """The end of the record; or, if the plant changes, a part from before the scored samples."""
    record = template.record
    if template.design.signal.varying and len(record.u) >= 64 * MIN_SAMPLES:
        stop = int(record.scoring.mask.argmax())
        before = Record(record.u[:stop], record.target[:stop] + record.desired_offset)
        record = before.for_design(template.design).excerpt(stop // 8)
    return record.excerpt(_SEARCHED_SAMPLES)


def _allowing_for_slow_lag(
    candidate: Candidate, learned: FilterDatapath, output: Floats
) -> Candidate:
    """With margins for a lag that the record is too short to show. No other order would help."""
    record, delay = learned.record, learned.input_delay
    weights = np.asarray(learned.design.value("filter.weights"))
    power = slow_lag_power(
        record.input[: -delay or None],
        record.target[delay:],
        output[delay:],
        lambda cycles: weights @ learned.memory.gains(learned.values, cycles),
    )
    added = power / record.scoring.variance

    def margin_db(error_db: float, own_db: float) -> float:
        return max(own_db, 10 * math.log10(1 + added / 10 ** (error_db / 10)))

    return replace(
        candidate,
        margin_db=margin_db(candidate.mse_db, candidate.margin_db),
        frozen_margin_db=margin_db(candidate.frozen_db, candidate.frozen_margin_db),
    )


def _learning_poles(candidate: Candidate, template: FilterDatapath) -> Candidate:
    structure = replace(candidate.structure, learns_poles=True)
    return replace(
        candidate, structure=structure, multipliers=structure.multipliers(template.design)
    )


def _with_structure(
    template: FilterDatapath, holdout: Holdout, candidate: Candidate
) -> FilterDatapath:
    """The candidate's design, with the desired signal's offset that suits its filter."""
    datapath = template.with_design(candidate.structure.design(template.design))
    if not holdout.intercept:
        return datapath
    _, constant = holdout.least_squares(datapath.memory, datapath.values)
    record = holdout.record
    error = record.scoring.variance * 10 ** (candidate.frozen_db / 10)
    level = fitted_offset(record.desired_offset + constant, error, len(record.u))
    return datapath.choosing({"signal.desired_offset": level})


def _frozen(template: Design, adaptive: FilterDatapath, holdout: Holdout) -> FilterDatapath:
    """The adaptive filter with the least-squares weights, and formats for those."""
    weights, _ = holdout.least_squares(adaptive.memory, adaptive.values)
    kept = {key: adaptive.design.value(key) for key in ("filter", "signal")}
    # The target of a filter that follows its signal is not one for frozen weights.
    dropped = ["adapt", "limits.performance"] if follows_signal(adaptive) else ["adapt"]
    design = template.updated({**kept, **dict.fromkeys(dropped)})
    return adaptive.with_design(design.updated({"filter.weights": weights.tolist()})).completed()
