"""The `[filter]` and `[adapt]` tables."""

from collections.abc import Collection
from typing import Annotated, Any, Literal, Self

from pydantic import Field, ValidatorFunctionWrapHandler, WrapValidator, model_validator

from gammahw.design.table import Table
from gammahw.design.values import Number, Positive, Step, Whole, Word
from gammahw.errors import InputError, required

MAX_ORDER = 256
MAX_DELAY = 64
MAX_BULK_DELAY = 1 << 16
MAX_GAIN = 2.0**12
PARAMETERS = ("mu", "nu")
"""The keys that set a memory's poles."""
MEMORY_PARAMETERS = {"gamma": ("mu",), "laguerre": ("mu",), "gamma2": PARAMETERS, "fir": ()}
"""Those of each memory. A `Memory` that a program defines adds its own."""

Mu = Annotated[Number, Field(gt=0, lt=2)]
Nu = Annotated[Number, Field(gt=0, lt=1)]
Rule = Literal["lms", "sign-error", "sign-sign", "off"]
Gradient = Literal["ladder", "tap", "last-tap"]


def _leakage(value: Any, as_step: ValidatorFunctionWrapHandler) -> float:
    if value in (0, "0"):
        return 0.0
    if (fraction := float(as_step(value))) >= 1:
        raise InputError(f"should be 0 or a power of two below 1, not {value}")
    return fraction


Leakage = Annotated[Step, WrapValidator(_leakage)]


class Filter(Table):
    """The memory and its weights."""

    memory: Annotated[str, Word] = "gamma"
    order: Annotated[Whole, Field(ge=1, le=MAX_ORDER)]
    mu: Mu | None = None
    nu: Nu | None = None
    """Gamma II only: its poles are (1 − mu) ± j nu."""
    gain: Annotated[Step, Field(ge=1 / MAX_GAIN, le=MAX_GAIN)] | None = None
    """Laguerre only: the power of two ahead of its first stage."""
    bulk_delay: Annotated[Whole, Field(ge=0, le=MAX_BULK_DELAY)] = 0
    """Samples of plain delay ahead of the memory."""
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
    """How the weights and the memory's parameters learn."""

    weights: Annotated[Rule, Word] = "lms"
    mu: Annotated[Rule, Word] = "lms"
    nu: Annotated[Rule, Word] | None = None
    """Without it, ν learns by the rule of μ."""
    gradient: Annotated[Gradient, Word] = "ladder"
    weight_step: Step | None = None
    mu_step: Step | None = None
    mu_min: Mu | None = None
    mu_max: Mu | None = None
    nu_step: Step | None = None
    nu_min: Nu | None = None
    nu_max: Nu | None = None
    delay: Annotated[Whole, Field(ge=0, le=MAX_DELAY)] = 0
    leakage: Leakage | None = None
    """The fraction of each weight that is lost on each sample. Left out, it is 0, unless the
    weights' step and format are left out too and would drift without it."""
    normalize: bool | None = None
    """Divide the steps by the input's level, taken to a power of two. Left out, it is off, unless
    the steps are left out too and the level varies."""
    level_min: Step | None = None
    """The least level that `normalize` divides by, so that silence gives a finite update."""

    @model_validator(mode="after")
    def _ordered(self) -> Self:
        for name in PARAMETERS:
            low, high = self.limits(name)
            if low is not None and high is not None and low > high:
                raise InputError(f"{name}_min = {low} is above {name}_max = {high}")
        return self

    def rule(self, name: str) -> Rule:
        """The rule by which `weights`, `mu` or `nu` learns."""
        return {"weights": self.weights, "mu": self.mu, "nu": self.nu or self.mu}[name]

    def limits(self, name: str) -> tuple[float | None, float | None]:
        """The clamps of `mu` or `nu`."""
        return getattr(self, f"{name}_min"), getattr(self, f"{name}_max")

    def required_limits(self, name: str) -> tuple[float, float]:
        """Those clamps, which a complete design has if the parameter learns."""
        low, high = self.limits(name)
        return required(low, f"adapt.{name}_min"), required(high, f"adapt.{name}_max")

    def require_only(self, keys: Collection[str], what: str) -> None:
        """Refuse any other key that asks for something, since `what` would ignore it."""
        for key, value in self:
            if key not in keys and value and value not in (Adapt.model_fields[key].default, "off"):
                raise InputError(f"adapt.{key} = {value!r} does not apply to {what}: remove it")


FROZEN = Adapt(weights="off", mu="off")
"""What a design with no `[adapt]` does."""
