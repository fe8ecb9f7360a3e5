"""The page of `verify` on a gamma filter."""

from collections.abc import Iterator
from typing import TYPE_CHECKING

from gammahw.commands.verification import LEARNED_FILE, Verification
from gammahw.report.page import Block, Heading, Page, Table, Text
from gammahw.report.sections import (
    circuit,
    fixed_point,
    learning,
    learning_circuit,
    memory,
    waveforms,
)
from gammahw.signals.rate import rate_text

if TYPE_CHECKING:
    from gammahw.studies.network.verify import NetworkVerification


def build(result: "Verification | NetworkVerification") -> Page:
    if not isinstance(result, Verification):
        from gammahw.report.pages import network_verify

        return network_verify.build(result)
    order = result.memory.order
    title = f"{'Adaptive gamma' if result.learning else 'Gamma'} filter of order {order}"
    blocks = [
        *waveforms.blocks(result.excerpt, result.design.signal.sample_rate),
        *(learning.blocks(result.learning) if result.learning else ()),
        *_frozen(result),
        *fixed_point.blocks(result.signals),
        *fixed_point.noise_blocks(result.noise, result.design.limits.sqnr),
        *memory.blocks(result.memory),
        *circuit.blocks(result.circuit),
        *(learning_circuit.blocks(result.learning_circuit) if result.learning_circuit else ()),
        *fixed_point.derived_blocks(result.design, result.derived),
    ]
    return Page(title, list(_summary(result)), blocks)


def _summary(result: Verification) -> Iterator[str]:
    stimulus, gap, spec = result.stimulus, result.memory, result.design.signal
    rate = rate_text(spec.sample_rate)
    yield f"Signal: {stimulus.label}; {len(stimulus.u):,} samples at {rate}."
    offsets = {"the input": spec.offset, "the desired signal": spec.desired_offset}
    if taken := [f"{value:.6g} from {name}" for name, value in offsets.items() if value]:
        yield f"Offsets subtracted before the datapath: {' and '.join(taken)}."
    if result.learned:
        yield f"Learned: μ = {gap.mu:.4g}, a mean depth of {gap.order / gap.mu:.4g} samples."
    widths = ", ".join(f"{use.name} {use.quantizer.format.bits}" for use in result.signals)
    yield f"Word lengths: {widths}."
    yield from circuit.summary(result.circuit)
    if result.learning_circuit:
        yield from learning_circuit.summary(result.learning_circuit)
    score = result.frozen
    if result.learning and score and score.fixed_db > result.learning.fixed_db + 3:
        useless = ", no better than a constant" * (score.fixed_db >= score.constant_db)
        yield (
            f"The filter owes much to adapting all the time: its MSE is "
            f"{result.learning.fixed_db:.1f} dB, but {score.fixed_db:.1f} dB once frozen as in "
            f"{LEARNED_FILE}{useless}."
        )


def _frozen(result: Verification) -> Iterator[Block]:
    scores = {"Its own": result.frozen, "Unseen": result.unseen}
    rows = [
        [f"{name}: {score.label}", score.float_db, score.fixed_db]
        for name, score in scores.items()
        if score
    ]
    if not rows:
        return
    yield Heading("The frozen filter" if result.learned else "Error")
    if result.learned:
        values = "the weights and μ that the fixed-point run ended on"
        if result.averaged:
            values = f"the means over the scored samples, which do better than {values}"
        yield Text(
            f"{LEARNED_FILE} holds {values}. The circuit, the taps' noise and the responses below "
            "are those of that filter."
        )
    yield Table(["Signal", "MSE in float, dB", "MSE in fixed point, dB"], rows)
