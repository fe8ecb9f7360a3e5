"""A network in fixed point beside floating point: scores, noise, overflows and cost."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from gammahw import progress
from gammahw.design import Design
from gammahw.design.model import Model
from gammahw.engines.run import run
from gammahw.networks.scores import LabelScore, Score
from gammahw.studies.digital_checks import SignalUse, signal_uses
from gammahw.studies.network.bench import Bench, Run, loss
from gammahw.studies.network.formats import Sizing
from gammahw.studies.network.noise import stage_sqnr
from gammahw.studies.network.operations import StageCost, stage_costs
from gammahw.studies.network.prepare import Prepared

SHOWN_WORD_LENGTHS = (3, 4, 5, 6, 8, 10, 12, 16)

_CURVE_POINTS = 200


@dataclass(frozen=True, eq=False)
class Curves:
    """Learning as the net runs, by engine: the error in dB and μ, at the `ends` of blocks."""

    ends: np.ndarray
    error_db: dict[str, np.ndarray]
    mu: dict[str, np.ndarray]


@dataclass(frozen=True, eq=False)
class Evaluation:
    """Scores and noise are of the test set. `signals` counts over all of the data."""

    prepared: Prepared
    floating: Score
    fixed: Score
    signals: tuple[SignalUse, ...]
    sqnr_db: dict[str, float]
    word_lengths: dict[int, Score]
    """The score with every format derived anew for that many bits."""
    costs: tuple[StageCost, ...]
    curves: Curves | None
    learned: tuple[Design, Model] | None
    """What a net that learns as it runs ended with in fixed point, and its frozen design."""

    @property
    def loss(self) -> float:
        return loss(self.fixed, self.floating)

    def data(self) -> dict[str, Any]:
        """For `report.json`."""
        key = "accuracy" if isinstance(self.fixed, LabelScore) else "error_db"
        scores = {"float": self.floating, "fixed": self.fixed}
        data: dict[str, Any] = {key: {name: getattr(s, key) for name, s in scores.items()}}
        if key == "accuracy":
            data["confusion"] = {name: vars(s)["confusion"] for name, s in scores.items()}
        return data | {
            "word_lengths": [
                {"bits": b, key: getattr(s, key)} for b, s in self.word_lengths.items()
            ],
            "sqnr_db": self.sqnr_db,
            "formats": {
                use.name: {
                    "format": use.quantizer.format,
                    "bits": use.quantizer.format.bits,
                    "peak": use.peak,
                    "overflows": use.overflows,
                    "allow_overflow": use.allowed,
                }
                for use in self.signals
            },
            "cost": {stage.name: stage for stage in self.costs},
            "derived": self.prepared.notes,
        }


def evaluate(prepared: Prepared, reference: Score | None = None) -> Evaluation:
    """`reference` stands in for the float score, if the model was changed to suit its formats."""
    bench, design = prepared.bench, prepared.design
    with progress.task("Running float and fixed point"):
        floating, fixed = (bench.run(design, "test", engine) for engine in ("float", "fixed"))
        learned = _learned(prepared, fixed) if bench.online else None
        still, frozen = bench, design
        if learned:
            still, frozen = replace(bench, model=learned[1], online=False), learned[0]
        return Evaluation(
            prepared,
            reference or floating.score,
            fixed.score,
            uses_over_all(bench, design),
            stage_sqnr(still, frozen, "test"),
            dict(_word_lengths(bench, design)),
            stage_costs(bench.model.network, prepared.graph),
            _curves(prepared) if bench.online else None,
            learned,
        )


def uses_over_all(bench: Bench, design: Design) -> tuple[SignalUse, ...]:
    """Each signal's peak and overflows over every frame of the data, each frame counted once."""
    graph, merged = bench.graph(design), dict[str, SignalUse]()
    loaded = {node.signal for node in graph.parameters.values() if not node.variable}
    for examples in bench.everything():
        fixed, floating = (bench.run(design, examples, e).trace for e in ("fixed", "float"))
        for use in signal_uses(design, graph, fixed, floating):
            if use.name in loaded:  # Every run counts the one load again.
                use = replace(use, overflows=use.overflows // len(examples))
            elif old := merged.get(use.name):
                peaks = max(old.peak, use.peak), max(old.float_peak, use.float_peak)
                count = old.overflows + use.overflows
                use = replace(use, peak=peaks[0], float_peak=peaks[1], overflows=count)
            merged[use.name] = use
    return tuple(merged.values())


def without_formats(design: Design) -> Design:
    """The design with its modes, and no format."""
    keys = ("format", "allow_overflow")
    return design.updated(
        {f"formats.{name}.{key}": None for name, _ in design.formats.signals for key in keys}
    )


def _word_lengths(bench: Bench, design: Design) -> Iterator[tuple[int, Score]]:
    assert design.network is not None
    sizing = Sizing(bench, without_formats(design))
    lengths = sorted({*SHOWN_WORD_LENGTHS, design.network.bits or 8})
    with progress.task("Trying word lengths", len(lengths)) as advance:
        for bits in lengths:
            yield bits, bench.run(sizing.guess(bits), "test").score
            advance(1)


def _learned(prepared: Prepared, fixed: Run) -> tuple[Design, Model]:
    """The frozen net keeps the operands that the learning one multiplied by, so it has its bits."""
    graph, model = prepared.graph, prepared.model
    arrays, changes = dict(model.arrays), dict[str, Any](adapt=None)
    last = {name: values[0] for name, values in fixed.trace.state.items() if name in arrays}
    for name, values in last.items():
        if operand := graph.quantizers.get(f"{name}_operand"):
            values = operand.format.load(values) * operand.format.lsb
            changes[f"formats.{name}.format"] = operand.format
        if name.endswith(".mu"):
            values = np.where((values > 0) & (values < 2), values, last[name])
        arrays[name] = values.reshape(arrays[name].shape)
    model, design = replace(model, arrays=arrays), prepared.design.updated(changes)
    used = replace(prepared.bench, model=model).graph(design).signals
    unused = (name for name, _ in design.formats.signals if name not in used)
    return design.updated({f"formats.{name}": None for name in unused}), model


def _curves(prepared: Prepared) -> Curves:
    ports = prepared.stream()
    count, variance = len(ports["d"]), ports["d"].var()
    every = max(count // _CURVE_POINTS, 16)
    error_db, mu = {}, {}
    for engine in ("float", "fixed"):
        trace = run(prepared.graph, ports, engine=engine, record=["mu"], every=every, score=True)
        assert trace.score is not None
        with np.errstate(divide="ignore", invalid="ignore"):
            error_db[engine], mu[engine] = 10 * np.log10(trace.score / variance), trace["mu"]
    return Curves(np.append(np.arange(every, count, every), count), error_db, mu)
