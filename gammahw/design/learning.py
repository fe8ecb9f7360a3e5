"""The `[analog.learning]` table: an adaptive filter made of multipliers and integrators."""

from typing import Annotated

from pydantic import Field

from gammahw.design.table import Table
from gammahw.design.values import Number, Positive, Whole

MAX_SAMPLES = 1_000_000

Leak = Annotated[Number, Field(ge=0, le=1)]
Offset = Annotated[Number, Field(ge=-10, le=10)]


class AnalogLearning(Table):
    """Each integrator follows dv/dt = rate · (product / 1 V + offset − leak · v)."""

    samples: Annotated[Whole, Field(ge=100, le=MAX_SAMPLES)] | None = None
    """How long it learns. A shorter record is repeated."""
    scale: Positive | None = None
    """Volts for one unit of the signal; by default the input is about 1 V rms."""
    weight_rate: Positive | None = None
    """The 1/RC of each weight's integrator, per second."""
    mu_rate: Positive | None = None
    weight_offset: Offset = 0.0
    """Volts at the output of each weight's multiplier."""
    mu_offset: Offset = 0.0
    weight_leak: Leak = 0.0
    """One over the DC gain of each weight's integrator."""
    mu_leak: Leak = 0.0
