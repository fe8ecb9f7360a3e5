"""The `[rtl]` table: what the generated hardware has beyond the plain datapath."""

from typing import Annotated, Literal

from pydantic import Field

from gammahw.design.table import Table
from gammahw.design.values import Whole


class Rtl(Table):
    """Optional control ports, and how far the multipliers are shared."""

    freeze: bool = False
    """An input that holds the weights and μ while it is high."""
    load: bool = False
    """Inputs that overwrite the weights and μ."""
    bus: Literal["axi"] | None = None
    """A wrapper with AXI4-Stream data and AXI4-Lite registers. It implies `freeze` and `load`."""
    multipliers: Annotated[Whole, Field(ge=1)] | None = None
    """At most this many, shared over several clocks. Without it, one sample a clock."""
