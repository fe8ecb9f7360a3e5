"""The `[signal]` table: where the input and the desired signal come from."""

from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import (
    Field,
    PlainSerializer,
    StrictBool,
    ValidationInfo,
    WrapValidator,
    model_validator,
)

from gammahw.design.filter import MAX_ORDER, Mu
from gammahw.design.table import FilePath, Table
from gammahw.design.values import Number, Positive, Whole
from gammahw.errors import InputError, unknown

BUILT_INS = ("white", "step", "impulse", "chirp", "sinusoids", "mackey-glass")
MAX_SAMPLES = 10**11
MAX_HORIZON = 10**6
MAX_COEFFICIENTS = 1 << 16


class Attached(str):
    """Stands for samples that were given as an array, and names the file that holds them beside
    a saved design. Read back from there, it is an ordinary path."""


def _file(value: Any, as_path: Any) -> Any:
    if isinstance(value, Attached):
        return value
    if not isinstance(value, str | Path) or not str(value).strip() or "\0" in str(value):
        raise InputError(f"should be a file's path in quotes, not {value!r:.60}")
    return as_path(value)


def _source(value: Any, as_path: Any, info: ValidationInfo) -> Any:
    if not isinstance(value, str) or any(mark in value for mark in "./\\"):
        return _file(value, as_path)
    name = value.strip().lower().replace("_", "-").replace(" ", "-")
    if name in BUILT_INS:
        return name
    if not (path := _file(value, as_path)).is_file():
        raise unknown("source", value, BUILT_INS)
    return path


_AS_HELD = PlainSerializer(lambda value: value, return_type=Any)
_File = Annotated[FilePath, WrapValidator(_file), _AS_HELD]
_Source = Annotated[FilePath, WrapValidator(_source), _AS_HELD]
_Column = Annotated[int, Field(strict=True)] | str
_Decibels = Annotated[Number, Field(ge=-100, le=400)]
_Coefficients = Annotated[tuple[Number, ...], Field(min_length=1, max_length=MAX_COEFFICIENTS)]


class Plant(Table):
    """The system to identify: a gamma filter (`mu`, `weights`) or a transfer function b/a."""

    mu: Mu | None = None
    weights: Annotated[tuple[Number, ...], Field(min_length=1, max_length=MAX_ORDER + 1)] | None = (
        None
    )
    b: _Coefficients | None = None
    a: Annotated[tuple[Number, ...], Field(min_length=1, max_length=MAX_ORDER + 1)] | None = None

    @model_validator(mode="after")
    def _one_kind(self) -> Self:
        given = {name for name, value in self if value is not None}
        if given not in ({"mu", "weights"}, {"b", "a"}, {"b"}):
            found = " and ".join(sorted(given)) or "nothing"
            raise InputError(f"a plant has mu and weights, or b and a; this one has {found}")
        if self.a is not None and not _stable(self.a):
            raise InputError(
                f"a = {list(self.a)} is unstable: a[0] must not be 0, and every pole must lie "
                "inside the unit circle"
            )
        return self


def _stable(denominator: tuple[float, ...]) -> bool:
    """The Schur-Cohn test: every reflection coefficient is below 1 in magnitude."""
    rest = list(denominator)
    while len(rest) > 1 and abs(rest[-1]) < abs(rest[0]):
        reflection = rest[-1] / rest[0]
        rest = [p - reflection * q for p, q in zip(rest[:-1], rest[:0:-1], strict=True)]
    return len(rest) == 1 and rest[0] != 0


class SignalSpec(Table):
    """The signal that a design is run on."""

    source: _Source | None = None
    """The name of a built-in stimulus (a `str`) or a file (a `Path`). White noise if left out."""
    column: _Column | None = None
    desired: _File | None = None
    desired_column: _Column | None = None
    """Without `desired`, a column of the source's file."""
    rms: Annotated[Number, Field(ge=1e-30, le=1e30)] | None = None
    """The level of a built-in stimulus; the height of a step or an impulse."""
    samples: Annotated[Whole, Field(ge=2, le=MAX_SAMPLES)] | None = None
    sample_rate: Positive | None = None
    resample: StrictBool | Positive | None = None
    """True interpolates a file's uneven times to their mean rate; a number is the rate wanted."""
    seed: Annotated[Whole, Field(ge=0, lt=1 << 63)] | None = None
    plant: Plant | None = None
    snr_db: _Decibels | None = None
    """Adds white noise to the desired signal."""
    input_snr_db: _Decibels | None = None
    """Adds white noise to a built-in stimulus. A predictor still aims at the clean one."""
    horizon: Annotated[Whole, Field(ge=0, le=MAX_HORIZON)] | None = None
    varying: StrictBool | None = None
    """The plant changes, so a filter that is of use only while it adapts is what is wanted."""
    offset: Number | None = None
    desired_offset: Number | None = None

    @property
    def built_in(self) -> str | None:
        """The name of the built-in stimulus, or None for a file or an array."""
        source: Path | str = self.source or "white"
        return None if isinstance(source, Path | Attached) else source

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        measured = self.desired if self.desired is not None else self.desired_column
        targets = {"desired": measured, "plant": self.plant, "horizon": self.horizon}
        if len(given := [name for name, value in targets.items() if value is not None]) > 1:
            raise InputError(f"{' and '.join(given)} each set the desired signal: keep one")
        if self.built_in is None:
            for name in ("rms", "input_snr_db"):
                if getattr(self, name) is not None:
                    raise InputError(
                        f"{name} is for built-in stimuli, and a file keeps its own level: "
                        f"remove {name}"
                    )
        return self
