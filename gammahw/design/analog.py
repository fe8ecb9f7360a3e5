"""The `[analog]` table: the circuit that realises the memory."""

from gammahw.design.table import Table


class Analog(Table):
    """A topology and its parts."""
