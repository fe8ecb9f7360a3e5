"""The `[target]` table: a response to fit, in place of a desired signal."""

from typing import Self

from pydantic import model_validator

from gammahw.design.table import FilePath, Table
from gammahw.design.values import NonNegative, Positive
from gammahw.errors import InputError


class Target(Table):
    """A wanted response. `gammahw.signals.target` evaluates it."""

    delay: NonNegative | None = None
    """A pure delay, in seconds."""
    impulse: FilePath | None = None
    """A signal file with the response to one sample of height 1."""
    bode: FilePath | None = None
    """A table of frequency in hertz, gain in decibels and phase in degrees."""
    band: tuple[NonNegative, Positive] | None = None
    """The frequencies that matter, in hertz."""

    @model_validator(mode="after")
    def _one_response(self) -> Self:
        given = [key for key in ("delay", "impulse", "bode") if getattr(self, key) is not None]
        if len(given) != 1:
            found = " and ".join(given) or "none"
            raise InputError(f"a target has one of delay, impulse and bode; this one has {found}")
        if self.band and self.band[0] >= self.band[1]:
            raise InputError(
                f"band goes from its lower edge to its upper one, not from {self.band[0]:g} "
                f"to {self.band[1]:g}"
            )
        return self
