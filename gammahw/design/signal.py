"""The `[signal]` table: where the input and the desired signal come from."""

from gammahw.design.table import Table
from gammahw.design.values import Number, Positive


class SignalSpec(Table):
    """The signal that a design is run on."""

    sample_rate: Positive | None = None
    offset: Number | None = None
    desired_offset: Number | None = None
