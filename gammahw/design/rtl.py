"""The `[rtl]` table: what the generated hardware has beyond the plain datapath."""

from typing import Literal

from gammahw.design.table import Table


class Rtl(Table):
    """Optional control ports."""

    freeze: bool = False
    """An input that holds the weights and μ while it is high."""
    load: bool = False
    """Inputs that overwrite the weights and μ."""
    bus: Literal["axi"] | None = None
    """A wrapper with AXI4-Stream data and AXI4-Lite registers. It implies `freeze` and `load`."""
