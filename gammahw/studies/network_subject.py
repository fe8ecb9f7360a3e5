"""A network as `study` and `optimize` see it. The test set only judges a finished search."""

from collections.abc import Sequence

import numpy as np

from gammahw.arrays import Floats
from gammahw.design import Design
from gammahw.errors import InputError
from gammahw.files import Content
from gammahw.graph.graph import Graph
from gammahw.networks.examples import Examples
from gammahw.networks.series import in_windows
from gammahw.networks.training_data import DataLike
from gammahw.results import Check
from gammahw.signals.selection import SignalLike
from gammahw.signals.signal import Column
from gammahw.studies.network.batches import (
    BLOCKS,
    LABEL_FLOOR,
    FrozenBatch,
    JoinedBatch,
    OnlineBatch,
)
from gammahw.studies.network.bench import SEEN, Bench
from gammahw.studies.network.checks import check_loss
from gammahw.studies.network.formats import Sizing
from gammahw.studies.network.noise import sqnr_shortfall
from gammahw.studies.network.prepare import Prepared, bench_of, prepare, unseen_data
from gammahw.studies.network.variants import run_designs
from gammahw.studies.subject import Batch, Subject, Trial

_TRIAL_FRAMES = 1 << 14
_ONLINE_SAMPLES = 1 << 16
_LEAST_PIECES = 4
_LEAST_LABELLED = 200
"""Sequences in a trial, if there are that many: with fewer, each would be half a point."""


def network_subject(
    design: Design,
    input: DataLike | None,
    desired: SignalLike | None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    validate: DataLike | None = None,
    samples: int | None = None,
) -> Subject:
    """Trials are drawn from the training data, and unseen ones from validation data.

    `samples` bounds the input frames of one trial.
    """
    prepared = prepare(
        design, input, desired, input_column=input_column, desired_column=desired_column
    )
    bench, unseen = prepared.bench, None
    if validate is not None:
        source = unseen_data(prepared.design, bench.model, validate)
        unseen = bench_of(source, bench.model, online=bench.online)
    return (_Online if bench.online else _Frozen)(prepared, unseen, samples)


class _Network(Subject):
    def __init__(self, prepared: Prepared) -> None:
        self.design, self._prepared, self._bench = prepared.design, prepared, prepared.bench
        self.ranges = Sizing(self._bench, self.design).ranges()
        dataset = self._bench.dataset
        unit = "samples" if dataset.signal else "sequences"
        self.label = f"{dataset.sizes()['train']:,} training {unit}"

    def graph(self, design: Design) -> Graph:
        return self._bench.graph(design)

    def attachments(self) -> dict[str, Content]:
        return dict(self._prepared.files)

    def strains(self, designs: Sequence[Design], *, whole: bool) -> dict[str, Floats]:
        """Trials are short, and the test set is another draw. So on the whole of the training
        and the validation data, rounding may use only half of the limit."""
        bench, strains = self._bench, {}
        if self.design.limits.gives_sqnr:
            strains["sqnr"] = np.array([sqnr_shortfall(bench, design) for design in designs])
        parts = [bench.examples(part) for part in SEEN] if whole else []
        if bench.dataset.labels and not whole:
            train = bench.dataset.train
            parts = [train[:: max(len(train) // _LEAST_LABELLED, 1)]]
        if parts:
            changes = np.max([self._changes(designs, part) for part in parts], axis=0)
            name = "adaptation" if bench.online else "accuracy"
            strains[name] = changes - bench.limit(self.design) / 2
        return strains

    def _changes(self, designs: Sequence[Design], part: Examples) -> list[float]:
        bench, floating = self._bench, self._bench.run(self.design, part, "float")
        if bench.online:
            runs = (bench.run(design, part) for design in designs)
        else:
            traces = run_designs(designs, bench.model, bench.ports(part)["u"], "fixed")
            runs = (bench.judged(trace, part) for trace in traces)
        return [bench.change(part, fixed, floating) for fixed in runs]

    def final_checks(self, design: Design) -> list[Check]:
        fixed, floating = (self._bench.run(design, "test", e).score for e in ("fixed", "float"))
        return [check_loss("test", fixed, floating, self._bench.limit(design), "the test set")]


class _Frozen(_Network):
    def __init__(self, prepared: Prepared, unseen: Bench | None, samples: int | None) -> None:
        super().__init__(prepared)
        dataset = self._bench.dataset
        parts = [dataset.train, unseen.everything()[-1] if unseen else dataset.validation]
        if dataset.signal:
            parts = [in_windows(dataset.network, part) for part in parts]
        self._parts: list[Examples] = parts
        # An unseen trial is no shorter than those of the search, or chance alone would fail it.
        size = min((samples or _TRIAL_FRAMES) // parts[0].inputs.shape[1], len(parts[1]))
        size = max(
            min(size, len(parts[0]) // _LEAST_PIECES), _LEAST_LABELLED * bool(dataset.labels), 1
        )
        self.pieces = max(len(parts[1]) // size, 1)
        self._sizes = min(size, len(parts[0])), len(parts[1]) // self.pieces
        self.notes = [
            "Each trial is a part of the training data, and its level is a gain on the "
            "standardised input. The test set takes no part in any search."
        ]
        judged = (
            f"The error is the chance of a wrong label, or the share of wrong labels beyond "
            f"float's, plus {LABEL_FLOOR:g}: half a decibel is about one point of accuracy."
            if dataset.labels
            else "The targets hold only at the trained level. At another, the target is the float "
            "output, with float's error at the trained level times the gain."
        )
        self.notes = [*self.notes, judged]

    def batch(self, trials: Sequence[Trial]) -> Batch:
        kinds = [trial.unseen for trial in trials]
        parts = [
            self._of_part(unseen, [trial for trial in trials if trial.unseen == unseen])
            for unseen in sorted(set(kinds))
        ]
        return JoinedBatch(parts, np.argsort(kinds, kind="stable").argsort())

    def _of_part(self, unseen: bool, trials: list[Trial]) -> FrozenBatch:
        part, size = self._parts[unseen], self._sizes[unseen]
        pieces, order = len(part) // size, np.arange(len(part))
        if not self._bench.dataset.signal:
            order = np.random.default_rng(0).permutation(order)
        picks = order[: pieces * size].reshape(pieces, size)
        return FrozenBatch(
            self._bench,
            part,
            picks[[trial.index % pieces for trial in trials]],
            np.array([trial.level for trial in trials]),
        )


class _Online(_Network):
    """An unseen trial ends on the validation data, and is scored there alone."""

    def __init__(self, prepared: Prepared, unseen: Bench | None, samples: int | None) -> None:
        super().__init__(prepared)
        bench, adapt = self._bench, self.design.adapt
        assert adapt is not None
        self._seen = bench.ports("train")
        self._unseen = unseen.ports(unseen.everything()[0]) if unseen else bench.ports("validation")
        trained, others = (ports["u"].shape[1] for ports in (self._seen, self._unseen))
        length = min(samples or _ONLINE_SAMPLES, trained * 3 // 4, others)
        if length < BLOCKS:
            raise InputError(f"a trial of {length} samples is too short: it takes {BLOCKS}")
        self._length = length // BLOCKS * BLOCKS
        fresh = others if unseen else others - trained
        self._scored = max(min(BLOCKS // 4, fresh * BLOCKS // self._length), 1)
        self.pieces = max(min(fresh * BLOCKS // self._scored, others) // self._length, 1)
        if adapt.mu != "off":
            self.watched, self.step = ("mu",), ("memory.mu", "adapt.mu_step")
        else:
            self.step = f"{bench.model.network.layers()[-1].name}.weight", "adapt.weight_step"
        steering = ("error", "delta", "sensitivity")
        self.may_saturate = [name for name in prepared.graph.signals if name.endswith(steering)]
        self.notes = [
            f"Each trial learns for {self._length:,} samples of the training data, and is scored "
            "on its last part. The test set takes no part in any search."
        ]

    def batch(self, trials: Sequence[Trial]) -> Batch:
        u, d = (np.array([self._cut(trial, port) for trial in trials]) for port in ("u", "d"))
        return OnlineBatch(self._bench, u, d, self._scored)

    def _cut(self, trial: Trial, port: str) -> Floats:
        values = (self._unseen if trial.unseen else self._seen)[port][0]
        spare = len(values) - self._length
        if trial.unseen:
            start = spare - trial.index % (self.pieces or 1) * self._length
        else:
            start = round(trial.index * (np.sqrt(5) - 1) / 2 % 1 * spare)
        return values[start : start + self._length] * trial.level
