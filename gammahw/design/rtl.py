"""The `[rtl]` table: what the generated hardware has beyond the plain datapath."""

from gammahw.design.table import Table


class Rtl(Table):
    """Optional control ports."""

    freeze: bool = False
    """An input that holds the weights and μ while it is high."""
    load: bool = False
    """Inputs that overwrite the weights and μ."""
