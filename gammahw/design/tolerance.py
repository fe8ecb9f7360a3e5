"""The `[analog.tolerance]` table: how far parts vary from their nominal values."""

from collections.abc import Mapping
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import BeforeValidator, Field, StringConstraints, model_validator

from gammahw.design.table import Table
from gammahw.design.values import NonNegative, Number, Whole, Word, listed, parse_si
from gammahw.errors import InputError

SOLVER_TRIALS, NGSPICE_TRIALS = 2000, 200
MAX_TRIALS = 10**7
MAX_NGSPICE_TRIALS = 10**5
MAX_FRACTION = 0.9

SpreadKey = Literal["resistance", "capacitance", "offset", "gain", "gbw", "weight"]
SPREAD_KEYS: tuple[SpreadKey, ...] = get_args(SpreadKey)


def _unsigned(value: Any) -> Any:
    if isinstance(value, str):
        return value.strip().removeprefix("±").removeprefix("+/-").removeprefix("+-")
    return value


def _fraction(value: Any) -> Any:
    value = _unsigned(value)
    for suffix, whole in (("%", 100), ("ppm", 10**6)):
        if isinstance(value, str) and value.endswith(suffix):
            return parse_si(value.removesuffix(suffix)) / whole
    return value


Corner = Annotated[str, StringConstraints(strip_whitespace=True, to_lower=True, max_length=40)]
Celsius = Annotated[Number, Field(gt=-273.15, le=1000)]
_FEW = Field(min_length=1, max_length=64)


class Spread(Table):
    """± limits. Each trial draws `common` once for all parts of a kind, and `mismatch` for each."""

    common: Annotated[NonNegative, BeforeValidator(_unsigned)] = 0.0
    mismatch: Annotated[NonNegative, BeforeValidator(_unsigned)] = 0.0

    @classmethod
    def _prepare(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | Spread) else {"mismatch": data}


class RelativeSpread(Spread):
    """Limits as fractions of the nominal value: `0.05` or `"5%"`."""

    common: Annotated[NonNegative, BeforeValidator(_fraction)] = 0.0
    mismatch: Annotated[NonNegative, BeforeValidator(_fraction)] = 0.0

    @model_validator(mode="after")
    def _keeps_its_sign(self) -> Self:
        if (limit := max(self.common, self.mismatch)) > MAX_FRACTION:
            raise InputError(
                f"{limit:g} means ±{100 * limit:g}%, past the most of {MAX_FRACTION:.0%}: "
                'write one percent as "1%" or 0.01'
            )
        return self


class Tolerance(Table):
    """A Monte Carlo run. A spread that is left out gets the topology's usual one."""

    trials: Annotated[Whole, Field(ge=1, le=MAX_TRIALS)] | None = None
    """By default `SOLVER_TRIALS`, or for a circuit that runs in ngspice `NGSPICE_TRIALS`."""
    seed: Annotated[Whole, Field(ge=0, lt=1 << 63)] = 1
    distribution: Annotated[Literal["normal", "uniform"], Word] = "normal"
    """`normal` has three standard deviations at each limit, and is cut off there."""
    resistance: RelativeSpread | None = None
    capacitance: RelativeSpread | None = None
    offset: Spread | None = None
    """In volts. Each active part's nominal offset is its worst case, and this lies within it."""
    gain: RelativeSpread | None = None
    """A buffer's gain, a transconductor's bias current, or a follower's open-loop gain."""
    gbw: RelativeSpread | None = None
    weight: RelativeSpread | None = None
    """The weights of the ideal sum."""
    corners: Annotated[tuple[Corner, ...], BeforeValidator(listed), _FEW] | None = None
    """Sections of the process's library; by default the usual ones that it has."""
    temperatures: Annotated[tuple[Celsius, ...], BeforeValidator(listed), _FEW] | None = None
    """By default `analog.temperature`; for a process's models, −40 °C and 85 °C too."""
    retune: bool | None = None
    """Judge each corner and trial after its bias is tuned to the design's depth."""

    @property
    def deviation(self) -> float:
        """The standard deviation of a part, as a fraction of its limit."""
        return 1 / 3 if self.distribution == "normal" else 3**-0.5
