"""A network's test cases. The test set only judges a finished search."""

from collections.abc import Sequence
from functools import cached_property

import numpy as np

from gammahw.arrays import Floats
from gammahw.datapaths.cases import Batch, Case, TestCases, start_fraction
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.networks.examples import Examples
from gammahw.networks.series import in_windows
from gammahw.results import Check
from gammahw.studies.evaluate import Evaluation
from gammahw.studies.networks.batches import LABEL_FLOOR, JoinedBatch, SequenceBatch
from gammahw.studies.networks.checks import check_score
from gammahw.studies.networks.data import SEEN, NetworkData, online_batch
from gammahw.studies.networks.formats import WordFormats
from gammahw.studies.networks.noise import sqnr_used
from gammahw.studies.scoring import settled_from

_FRAMES, _ONLINE_SAMPLES, _LEAST_SAMPLES = 1 << 14, 1 << 16, 64
_LEAST_PIECES = 4
_LEAST_LABELLED = 200
"""Sequences in a case, if there are that many: with fewer, each would be half a point."""


class _NetworkCases(TestCases):
    """Cases are short, and the test set is another draw. So on the whole of the training and the
    validation data, rounding may use only half of the limit."""

    def __init__(self, data: NetworkData, design: Design) -> None:
        self._data, self._design, self.ranges = data, design, WordFormats(data, design).ranges()
        self._name = "adaptation" if data.online else "accuracy"
        self._allowed = data.limit(design) / 2

    def limits_used(self, designs: Sequence[Design]) -> list[dict[str, float]]:
        used = [{"sqnr": each} for each in sqnr_used(self._data, designs)]
        for sample in self._samples:
            for found, outcome in zip(used, sample.outcomes(designs), strict=True):
                fraction = self._data.change(sample, outcome) / max(self._allowed, 1e-9)
                found[self._name] = max(fraction, found.get(self._name, 0.0))
        return used

    def checks(self, design: Design) -> list[Check]:
        change = max(self._data.change(part, part.outcome(design)) for part in self._seen)
        checks = [Check.at_most(self._name, change, self._allowed)]
        if design.limits.gives_sqnr:
            checks.append(Check.at_most("sqnr", sqnr_used(self._data, [design])[0], 1))
        return checks

    def final_checks(self, design: Design) -> list[Check]:
        fixed, floating = (self._data.score(design, "test", e) for e in ("fixed", "float"))
        return [check_score("test", fixed, floating, self._data.limit(design), "the test set")]

    @cached_property
    def _seen(self) -> list[Evaluation]:
        return [self._data.evaluation(self._design, part) for part in SEEN]

    @cached_property
    def _samples(self) -> list[Evaluation]:
        """Some of a classifier's sequences from each part that a search may see."""
        samples = []
        for part in SEEN if self._data.dataset.labels else ():
            whole = self._data.examples(part)
            some = whole[:: max(len(whole) // _LEAST_LABELLED, 1)]
            batch = SequenceBatch(self._data.core, some, np.arange(len(some))[None])
            samples.append(Evaluation(batch, self._design, ["output"]))
        return samples


class FrozenCases(_NetworkCases):
    """Cases are drawn from the training data, and unseen ones from validation data."""

    def __init__(
        self, data: NetworkData, design: Design, unseen: NetworkData | None, samples: int | None
    ) -> None:
        super().__init__(data, design)
        dataset = data.dataset
        parts = [dataset.train, unseen.examples("all") if unseen else dataset.validation]
        if dataset.signal:
            parts = [in_windows(dataset.network, part) for part in parts]
        self._parts: list[Examples] = parts
        # An unseen case is no shorter than those of the search, or chance alone would fail it.
        size = min((samples or _FRAMES) // parts[0].inputs.shape[1], len(parts[1]))
        size = max(
            min(size, len(parts[0]) // _LEAST_PIECES), _LEAST_LABELLED if dataset.labels else 1
        )
        self.pieces = max(len(parts[1]) // size, 1)
        self._sizes = min(size, len(parts[0])), len(parts[1]) // self.pieces
        self.notes = [
            "Each case is a part of the training data, and its level is a gain on the "
            "standardised input. The test set takes no part in any search.",
            f"The error is the chance of a wrong label, or the fraction of wrong labels beyond "
            f"float's, plus {LABEL_FLOOR:g}: half a decibel is about one point of accuracy."
            if dataset.labels
            else "The targets hold only at the trained level. At another, the target is the float "
            "output, with float's error at the trained level times the gain.",
        ]

    def batch(self, chosen: Sequence[Case]) -> Batch:
        kinds = [case.unseen for case in chosen]
        parts = [
            self._of_part(kind, [c for c in chosen if c.unseen == kind])
            for kind in sorted(set(kinds))
        ]
        return JoinedBatch(parts, np.argsort(kinds, kind="stable").argsort())

    def _of_part(self, unseen: bool, chosen: list[Case]) -> SequenceBatch:
        part, size = self._parts[unseen], self._sizes[unseen]
        pieces, order = len(part) // size, np.arange(len(part))
        if not self._data.dataset.signal:
            order = np.random.default_rng(0).permutation(order)
        picks = order[: pieces * size].reshape(pieces, size)[
            [case.index % pieces for case in chosen]
        ]
        return SequenceBatch(self._data.core, part, picks, [case.level for case in chosen])


class OnlineCases(_NetworkCases):
    """An unseen case ends on the validation data, and is scored there alone."""

    def __init__(
        self, data: NetworkData, design: Design, unseen: NetworkData | None, samples: int | None
    ) -> None:
        super().__init__(data, design)
        self._ports = (
            data.ports("train"),
            unseen.ports("all") if unseen else data.ports("validation"),
        )
        trained, others = (ports["u"].shape[1] for ports in self._ports)
        self._length = length = min(samples or _ONLINE_SAMPLES, trained * 3 // 4, others)
        if length < _LEAST_SAMPLES:
            raise InputError(f"a run of {length} samples is too short: it takes {_LEAST_SAMPLES}")
        fresh = others if unseen else others - trained
        self._scored = max(min(length - settled_from(length), fresh), 1)
        self.pieces = max(min(fresh // self._scored, others // length), 1)
        self.notes = [
            f"Each case learns for {length:,} samples of the training data, and is scored on its "
            "last part. The test set takes no part in any search."
        ]

    def batch(self, chosen: Sequence[Case]) -> Batch:
        u, d = (np.array([self._cut(case, port) for case in chosen]) for port in ("u", "d"))
        return online_batch(self._data.core, u, d, self._length - self._scored)

    def _cut(self, case: Case, port: str) -> Floats:
        values = self._ports[case.unseen][port][0]
        spare = len(values) - self._length
        if case.unseen:
            start = spare - case.index % (self.pieces or 1) * self._length
        else:
            start = round(start_fraction(case.index) * spare)
        return values[start : start + self._length] * case.level
