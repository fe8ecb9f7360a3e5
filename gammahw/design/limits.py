"""The `[limits]` table: one key for each check."""

from typing import Annotated

from pydantic import Field

from gammahw.design.table import Table
from gammahw.design.values import NonNegative, Number, Positive, Whole

FLOOR = 1e-6
"""Added to every relative MSE, so that a target without noise is judged fairly: −60 dB."""

MAX_STABILITY = 64

Count = Annotated[Whole, Field(ge=0)]
Fraction = Annotated[Number, Field(ge=0, le=1)]


class Limits(Table):
    """What each check allows."""

    ngspice: Positive = 1e-3
    """ngspice against our model of the topology, as a fraction of each signal's swing."""
    circuit: Positive = 0.02
    """The circuit's error of gain and delay against the ideal memory, over each signal's swing."""
    offset: Positive = 0.1
    """The circuit's DC error, over each signal's swing."""
    distortion: Positive = 0.01
    """The circuit against its own linear response, over each signal's swing."""
    noise: Number = 40.0
    """The least ratio of signal to noise at y, in the signal's band, in dB."""
    headroom: Positive | None = None
    """The most amperes from one op-amp: by default 10 mA, or what a vendor's model gives."""
    response: NonNegative = 1.0
    """The circuit's expected error on its job, over that of the best ladder, in dB."""
    fxpmath: Count = 0
    """Values that may differ between native code and fxpmath."""
    sqnr: Number = 40.0
    """The least signal-to-quantization-noise ratio of any tap, in dB."""
    output: Number = 40.0
    """The same for the output of a filter that does not adapt, in dB."""
    overflow: Count = 0
    """Overflows in all, leaving out signals with `allow_overflow`."""
    convergence: NonNegative = 1.0
    """The float filter's MSE over the Wiener minimum, in dB."""
    adaptation: NonNegative = 0.5
    """The fixed-point MSE over the float MSE, in dB."""
    performance: Number | None = None
    """The most error, in dB of the desired signal's variance. Any design must also be of use."""
    stability: Annotated[Number, Field(ge=1, le=MAX_STABILITY)] = 2.0
    """The least factor by which the steps can grow with no burst."""
    drift: NonNegative | None = None
    """The fixed-point MSE over the float MSE after a long run, in dB. By default `adaptation`."""
    validation: NonNegative = 0.5
    """The same loss for the frozen design on data that it has not seen, in dB."""
    accuracy: Fraction = 0.01
    """The fraction of a test set that a classifier may lose in fixed point."""
    tolerance: Fraction = 0.95
    """The least fraction of Monte Carlo trials that must meet the `circuit` limit."""
    learning_mu: Positive = 0.01
    """How far the learning circuit's μ may end from a gamma plant's, as a fraction of it."""

    @property
    def gives_sqnr(self) -> bool:
        """A network has the `sqnr` check only if it gives the limit: the default is a filter's."""
        return "sqnr" in self.model_fields_set
