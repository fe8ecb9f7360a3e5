"""What the reports of `study` and `optimize` both say of the design and its data."""

from gammahw.report.page import Block
from gammahw.report.sections.fixed_point import derived_blocks
from gammahw.studies.quantization.filter_subject import FilterSubject
from gammahw.studies.subject import Subject


def summary(subject: Subject) -> list[str]:
    """What the formats take for granted."""
    lines = [*subject.cautions]
    if subject.offsets:
        levels = " and ".join(f"{level:.7g} from {name}" for name, level in subject.offsets.items())
        lines.append(f"These formats hold only once the hardware has subtracted {levels}.")
    if subject.idle:
        lines.append(f"Nothing adapts, so {' and '.join(subject.idle)} keep their formats.")
    return lines


def derived(subject: Subject) -> list[Block]:
    """The values other than formats that the design left out."""
    if not isinstance(subject, FilterSubject):
        return []
    notes = subject.derivation.notes
    kept = {key: why for key, why in notes.items() if not key.startswith("formats.")}
    return derived_blocks(subject.design, kept)
