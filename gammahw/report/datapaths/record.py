"""Any datapath on one record: its waveforms, its error frozen, and its formats."""

from collections.abc import Iterator
from typing import Any

from gammahw.datapaths.assessment import Validation
from gammahw.design import adapts
from gammahw.report.page import Block, Heading, Table, Text
from gammahw.report.sections import fixed_point, waveforms
from gammahw.signals.rate import rate_text
from gammahw.studies.assessment import LEARNED_FILE
from gammahw.studies.records.comparison import RecordComparison


def signal_summary(runs: RecordComparison[Any]) -> Iterator[str]:
    """The signals, and what is done to them before the datapath."""
    stimulus, spec = runs.datapath.stimulus, runs.design.signal
    yield f"Signal: {stimulus.label}; {len(stimulus.u):,} samples at {rate_text(spec.sample_rate)}."
    for wild in runs.datapath.wild:
        name = "input" if wild.port == "u" else "desired signal"
        yield (
            f"Sample {wild.sample:,} of the {name} is wild, {abs(wild.by):.3g} from what its "
            "neighbours imply. It is put right for every figure but the overflows."
        )
    offsets = {"the input": spec.offset, "the desired signal": spec.desired_offset}
    if taken := [f"{value:.6g} from {name}" for name, value in offsets.items() if value]:
        yield f"Offsets subtracted before the datapath: {' and '.join(taken)}."


def summary(runs: RecordComparison[Any], validation: Validation | None) -> Iterator[str]:
    yield from signal_summary(runs)
    widths = ", ".join(f"{use.name} {use.quantizer.format.bits}" for use in runs.signals)
    yield f"Word lengths: {widths}."
    score, online_db = runs.frozen_score, float(runs.fixed.error_db[0, 0])
    if adapts(runs.design) and score and score.fixed_db > online_db + 3 and not runs.frozen_defect:
        useless = ", no better than a constant" if score.fixed_db >= score.constant_db else ""
        yield (
            f"It owes much to adapting all the time: its MSE is {online_db:.1f} dB, but "
            f"{score.fixed_db:.1f} dB once frozen as in {LEARNED_FILE}{useless}."
        )


def blocks(
    runs: RecordComparison[Any], validation: Validation | None, learning: tuple[Block, ...] = ()
) -> list[Block]:
    stages = {stage: runs.noise.sqnr_db[stage] for stage in runs.noise_test.stages}
    return [
        *waveforms.blocks(runs.excerpt, runs.design.signal.sample_rate),
        *learning,
        *_frozen(runs, validation),
        *fixed_point.blocks(runs.signals),
        *fixed_point.noise_blocks(stages, runs.design.limits.sqnr),
    ]


def closing(runs: RecordComparison[Any]) -> list[Block]:
    return fixed_point.derived_blocks(runs.design, runs.datapath.notes)


def _frozen(runs: RecordComparison[Any], validation: Validation | None) -> Iterator[Block]:
    scores = {"Its own": runs.frozen_score, "Unseen": validation and validation.figures}
    rows = [[f"{name}: {s.label}", s.float_db, s.fixed_db] for name, s in scores.items() if s]
    if not rows:
        return
    yield Heading("Frozen" if adapts(runs.design) else "Error")
    if adapts(runs.design):
        values = "the values that the fixed-point run ended on"
        if runs.averaged:
            values = f"the means over the scored samples, which do better than {values}"
        holder = "The frozen design" if runs.frozen_defect else LEARNED_FILE
        yield Text(f"{holder} holds {values}. The noise and any circuit below are that design's.")
    yield Table(["Signal", "MSE in float, dB", "MSE in fixed point, dB"], rows)
