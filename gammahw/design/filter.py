"""The `[filter]` and `[adapt]` tables."""

from collections.abc import Collection
from typing import Annotated, Literal, Self

from pydantic import Field, model_validator

from gammahw.design.table import Table
from gammahw.design.values import Number, Positive, Step, Whole, Word
from gammahw.errors import InputError

MAX_ORDER = 256
MAX_DELAY = 64

Mu = Annotated[Number, Field(gt=0, lt=2)]
Rule = Literal["lms", "sign-error", "sign-sign", "off"]
Gradient = Literal["ladder", "tap", "last-tap"]


class Filter(Table):
    """The memory and its weights."""

    memory: Annotated[str, Word] = "gamma"
    order: Annotated[Whole, Field(ge=1, le=MAX_ORDER)]
    mu: Mu | None = None
    depth: Positive | None = None
    """Mean delay of the last tap in seconds: order / (mu · sample_rate)."""
    weights: tuple[Number, ...] | None = None

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if self.mu is not None and self.depth is not None:
            raise InputError("give mu or depth, not both")
        if self.weights is not None and len(self.weights) != self.order + 1:
            raise InputError(
                f"order {self.order} takes {self.order + 1} weights, w0 to w{self.order}, "
                f"not {len(self.weights)}"
            )
        return self


class Adapt(Table):
    """How the weights and μ learn."""

    weights: Annotated[Rule, Word] = "lms"
    mu: Annotated[Rule, Word] = "lms"
    gradient: Annotated[Gradient, Word] = "ladder"
    weight_step: Step | None = None
    mu_step: Step | None = None
    mu_min: Mu | None = None
    mu_max: Mu | None = None
    delay: Annotated[Whole, Field(ge=0, le=MAX_DELAY)] = 0
    normalize: bool = False
    """Divide both steps by the input's level, taken to a power of two."""
    level_min: Step | None = None
    """The least level that `normalize` divides by, so that silence gives a finite update."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        if self.mu_min is not None and self.mu_max is not None and self.mu_min > self.mu_max:
            raise InputError(f"mu_min = {self.mu_min} is above mu_max = {self.mu_max}")
        return self

    def require_only(self, keys: Collection[str], what: str) -> None:
        """Refuse any other key that asks for something, since `what` would ignore it."""
        for key, value in self:
            if key not in keys and value not in (Adapt.model_fields[key].default, "off"):
                raise InputError(f"adapt.{key} = {value!r} does not apply to {what}: remove it")


FROZEN = Adapt(weights="off", mu="off")
"""What a design with no `[adapt]` does."""
