"""Kinds of value that a design's keys take."""

import math
import re
from decimal import Decimal
from typing import Annotated, Any

from pydantic import AfterValidator, BeforeValidator, Field

from gammahw.errors import InputError

_PREFIXES = {
    "f": -15, "p": -12, "n": -9, "u": -6, "µ": -6, "μ": -6, "m": -3, "": 0, "R": 0,
    "k": 3, "K": 3, "M": 6, "meg": 6, "Meg": 6, "MEG": 6, "G": 9, "T": 12,
}  # fmt: skip
_PREFIX = "|".join(sorted(_PREFIXES, key=len, reverse=True))
_UNIT = "(?:F|s|Hz|[Oo]hms?|\u03a9|\u2126|V|A|S|V/s)?"
_PLAIN = re.compile(
    rf"([+-]?(?:[0-9]+\.?[0-9]*|\.[0-9]+)(?:[eE][+-]?[0-9]{{1,3}})?) *({_PREFIX}){_UNIT}"
)
_POWER = re.compile(r"2 *(?:\^|\*\*) *([+-]?[0-9]{1,3})")
_INFIX = re.compile(rf"([0-9]+)({_PREFIX})([0-9]+) *{_UNIT}")


def parse_si(text: str) -> float:
    """Read `10n`, `4.7 µF`, `4k7`, `1Meg` or `2^-4`. As in SI, and unlike SPICE, `M` is mega."""
    spelling = text.strip().replace("−", "-")
    if len(spelling) <= 64:
        if match := _PLAIN.fullmatch(spelling):
            return float(Decimal(match[1]).scaleb(_PREFIXES[match[2]]))
        if match := _POWER.fullmatch(spelling):
            return 2.0 ** int(match[1])
        if (match := _INFIX.fullmatch(spelling)) and match[2]:
            return float(Decimal(f"{match[1]}.{match[3]}").scaleb(_PREFIXES[match[2]]))
    raise InputError(f"{text[:64]!r} is not a number: write it like 0.01, 1e-8, 10n or 4k7")


def show_si(value: float, unit: str = "", digits: int = 4) -> str:
    """A value to at most four digits, with its SI prefix: `4.7 kΩ`."""
    if value == 0 or not math.isfinite(value):
        return f"{value:g} {unit}".strip()
    rounded = float(f"{value:.{digits}g}")
    step = min(max(math.floor(math.log10(abs(rounded)) / 3), -5), 4)
    return f"{rounded / 1000.0**step:.4g} {'fpnµm kMGT'[step + 5].strip()}{unit}".strip()


def listed(value: Any) -> Any:
    """A key that takes a list takes a single value too."""
    return value if isinstance(value, list | tuple) else (value,)


def _number(value: Any) -> Any:
    if isinstance(value, bool):
        raise InputError(f"expected a number, not {str(value).lower()}")
    return parse_si(value) if isinstance(value, str) else value


def _power_of_two(value: float) -> float:
    if not 2.0**-100 <= value <= 2.0**100:
        raise InputError(f"should be a power of two from 2^-100 to 2^100, not {value:g}")
    mantissa, exponent = math.frexp(value)
    if mantissa != 0.5:
        raise InputError(
            f"{value!r} is not a power of two; the nearest are {2.0 ** (exponent - 1)!r} "
            f"and {2.0**exponent!r}"
        )
    return value


def _word(value: Any) -> Any:
    return re.sub(r"[_ ]", "-", value.strip().lower()) if isinstance(value, str) else value


Word = BeforeValidator(_word)
"""Annotates a choice, so that `Sign_Error` reads as `sign-error`."""

Number = Annotated[float, BeforeValidator(_number), Field(allow_inf_nan=False)]
Positive = Annotated[Number, Field(gt=0)]
NonNegative = Annotated[Number, Field(ge=0)]
Whole = Annotated[int, BeforeValidator(_number)]
Step = Annotated[Number, AfterValidator(_power_of_two)]
