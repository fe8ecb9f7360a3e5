"""A derived value with its reason."""

import math
from typing import Any, NamedTuple

from gammahw.design import Design


class Choice(NamedTuple):
    value: Any
    why: str = ""


Choices = dict[str, Choice]
"""By the design's dotted key."""


def completed(design: Design, choices: Choices) -> Design:
    """The design with these choices made."""
    values = {key: choice.value for key, choice in choices.items()}
    return design.updated(values) if values else design


def octave(value: float) -> int:
    """The exponent of the power of two at or below `value`, kept to what a design can hold."""
    return math.frexp(min(max(value, 2.0**-100), 2.0**100))[1] - 1


def tidy_mu(mu: float) -> float:
    """μ to four digits of its distance from the nearer end of the stable range."""
    return round(mu, 3 - math.floor(math.log10(min(mu, 2 - mu))))
