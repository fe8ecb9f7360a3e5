"""The design and its options, each with the cheapest formats that a quick search found."""

from collections.abc import Sequence

from gammahw.report.page import Block, Heading, Table, Text
from gammahw.studies.wordlength.options import Entry

_SHOWN = ("mu", "nu", "weight", "tap")


def blocks(entries: Sequence[Entry], terms: str) -> list[Block]:
    """`terms` says what test the formats pass."""
    if len(entries) < 2:
        return []
    base = next(entry.best for entry in entries if not entry.variant.changes)
    shown = [n for n in _SHOWN if any(entry.best and n in entry.best.words for entry in entries)]
    rows: list[list[object]] = []
    for entry in entries:
        option, best = entry.variant, entry.best
        steps = ", ".join(
            f"{key.removeprefix('adapt.')} = {value:g}"
            for key, value in option.changes.items()
            if key.endswith("_step")
        )
        row: list[object] = [None] * 5
        if best:
            bits = [str(best.words[name].bits) if name in best.words else "-" for name in shown]
            saved = base and f"{1 - best.cost.area / max(base.cost.area, 1):.0%}"
            row = [
                best.cost.multipliers,
                best.cost.area,
                saved,
                best.cost.register_bits,
                " / ".join(bits),
            ]
        rows.append([option.name, *row, round(option.float_loss_db, 2), steps])
    header = ["Option", "Multipliers", "Area", "Area saved", "Register bits"]
    return [
        Heading("Remedies, gradient forms and sign rules"),
        Text(
            f"Each option with the cheapest formats of a quick search, {terms}. Loss is against "
            "the original design's float run, and steps are tuned anew where the algorithm "
            "changes. Areas within about 5% are a tie. An empty row found no formats."
        ),
        Table([*header, f"Bits of {' / '.join(shown)}", "Loss in float, dB", "Steps"], rows),
    ]
