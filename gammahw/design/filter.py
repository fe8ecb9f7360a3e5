"""The `[filter]` and `[adapt]` tables."""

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

FILTER_SIGNALS = (
    "input", "desired", "tap", "sensitivity", "weight", "weight_operand", "mu", "mu_operand",
    "output", "error", "gradient", "level",
)  # fmt: skip


class Filter(Table):
    """The gamma memory and its weights."""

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
