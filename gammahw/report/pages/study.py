"""The report of `study`."""

from gammahw.commands.study import Study
from gammahw.report.page import Block, Heading, Page, Text
from gammahw.report.sections import datapath, quantization_theory, ranking, word_lengths

TITLE = "Quantization study"


def build(study: Study) -> Page:
    method = [
        f"Signal: {study.datapath.label}. Loss is the fixed-point MSE over the float MSE on the "
        "same samples, with the unquantized desired signal.",
        *study.notes,
    ]
    if not study.curves:
        return Page(
            TITLE, ["No word length can be judged on this signal."], list(map(Text, method))
        )
    more = study.insights
    terms = "on two test cases at each of half, once and twice the level"
    blocks: list[Block] = [
        *word_lengths.blocks(study),
        *(quantization_theory.paths(more, study.design.signal.sample_rate) if more else ()),
        *ranking.blocks(study.ranking, terms),
        *(
            quantization_theory.theory(more) + quantization_theory.limit_cycles(more)
            if more
            else ()
        ),
        *word_lengths.diagnoses(study),
        *datapath.derived(study.datapath),
        Heading("Method"),
        *map(Text, method),
    ]
    return Page(TITLE, _summary(study), blocks)


def _summary(study: Study) -> list[str]:
    fewest, lines = study.min_fraction_bits, []
    own = study.datapath.graph.quantizers
    learning = list(study.datapath.steps.values())
    learners = [name for name in learning[1:] or learning if name in fewest]
    for learner in learners:
        modes = ", ".join(f"{_bits(bits)} {mode}" for mode, bits in fewest[learner].items())
        lines.append(f"Fewest fraction bits of {learner}: {modes}.")
    if rest := [name for name in fewest if name not in learners]:
        each = ", ".join(f"{name} {_bits(fewest[name][own[name].rounding])}" for name in rest)
        lines.append(f"With the design's own rounding: {each}.")
    base = next((entry.best for entry in study.ranking if not entry.variant.changes), None)
    if base:
        savers = [
            f"{entry.variant.name} {1 - entry.best.cost.area / base.cost.area:.0%}"
            for entry in study.ranking
            if entry.best and entry.best.cost.area < 0.95 * base.cost.area
        ]
        lines.append(f"Options that save multiplier area: {', '.join(savers) or 'none'}.")
    cycles = study.insights.limit_cycles if study.insights else ()
    if cycles and cycles[0].period > 1:
        first = cycles[0]
        place = "" if first.mu is None else f" at μ = {first.mu:.4g}"
        lines.append(f"With no input, taps oscillate by {first.amplitude:,} LSB{place}.")
    return lines + datapath.summary(study.datapath, study.test_cases)


def _bits(bits: int | None) -> str:
    return "none" if bits is None else str(bits)
