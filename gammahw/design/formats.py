"""The `[formats]` table: default modes, and a format for each signal by name."""

from collections.abc import Collection, Iterator, Mapping
from difflib import get_close_matches
from functools import lru_cache
from typing import Annotated, Any

from pydantic import (
    BeforeValidator,
    PlainSerializer,
    PlainValidator,
    ValidationError,
    model_serializer,
)

from gammahw.design.table import Table, explain, tidy_keys
from gammahw.design.values import Word
from gammahw.errors import InputError, unknown
from gammahw.graph.formats import Format, Overflow, Quantizer, Rounding

PORTS = ("input", "desired", "output", "error")
"""The signals that are wired to something else, so that their formats are a contract."""
ERROR_OPERAND = "error_operand"
"""The one signal that a graph has only if the design names it."""

_AMBIGUOUS = {
    "round": "half-even, half-up or half-away",
    "nearest": "half-even, half-up or half-away",
    "trunc": "floor or toward-zero",
    "truncate": "floor or toward-zero",
}


def _unambiguous(value: Any) -> Any:
    if isinstance(value, str) and value in _AMBIGUOUS:
        raise InputError(f"tools disagree on what {value!r} means: write {_AMBIGUOUS[value]}")
    return value


def _format(value: Any) -> Format:
    return value if isinstance(value, Format) else Format.parse(str(value))


RoundingKey = Annotated[Rounding, BeforeValidator(_unambiguous), Word]
OverflowKey = Annotated[Overflow, Word]
FormatKey = Annotated[Format, PlainValidator(_format), PlainSerializer(str)]


class SignalFormat(Table):
    """What a design says of one signal. A bare string is its format."""

    format: FormatKey | None = None
    rounding: RoundingKey | None = None
    overflow: OverflowKey | None = None
    error_feedback: bool = False
    allow_overflow: bool = False
    """Overflows of this signal are intended, and do not fail the `overflow` check."""
    locked: bool | None = None
    """`optimize` keeps its format. Left out, that holds for a port alone."""

    @classmethod
    def _prepare(cls, data: Any) -> Any:
        return data if isinstance(data, Mapping | SignalFormat) else {"format": data}


_UNSAID = SignalFormat()
_MODES = ("rounding", "overflow")


@lru_cache(maxsize=256)
def _is_like_a_key(name: str) -> bool:
    return bool(get_close_matches(name, SignalFormat.model_fields, cutoff=0.8))


def _flattened(table: Mapping[str, Any], prefix: str = "") -> Iterator[tuple[str, Any]]:
    """TOML reads `layer2.weight` as a table in a table; this gives the dotted name back."""
    for key, value in tidy_keys(table).items():
        inner = tidy_keys(value) if isinstance(value, Mapping) else {}
        if inner and not any(map(_is_like_a_key, inner)):
            yield from _flattened(inner, f"{prefix}{key}.")
        else:
            yield prefix + key, value


class Formats(Table):
    """`formats["tap"]` is what the design says of that signal, which may be nothing."""

    rounding: RoundingKey = "half-even"
    overflow: OverflowKey = "saturate"
    signals: tuple[tuple[str, SignalFormat], ...] = ()

    @classmethod
    def _prepare(cls, data: Any) -> Any:
        if not isinstance(data, Mapping):
            return data
        signals: dict[str, SignalFormat] = {}
        for name, value in _flattened({k: v for k, v in data.items() if k not in _MODES}):
            if name in signals:
                raise InputError(f"{name!r} is given twice")
            try:
                signals[name] = SignalFormat.model_validate(value)
            except ValidationError as error:
                if len(modes := [mode for mode in _MODES if mode[:4] == name[:4]]) == 1:
                    raise unknown("key", name, modes) from None
                raise InputError(f"{name}: {explain(error).removeprefix('format: ')}") from None
        said = sorted(pair for pair in signals.items() if pair[1] != _UNSAID)
        return {key: data[key] for key in _MODES if key in data} | {"signals": tuple(said)}

    @model_serializer
    def _as_written(self) -> dict[str, Any]:
        table: dict[str, Any] = {"rounding": self.rounding, "overflow": self.overflow}
        for name, signal in self.signals:
            keys = signal.model_dump(exclude_defaults=True)
            table[name] = keys["format"] if list(keys) == ["format"] else keys
        return table

    def __getitem__(self, name: str) -> SignalFormat:
        return dict(self.signals).get(name, _UNSAID)

    def names(self, name: str) -> bool:
        """Whether it says anything of that signal."""
        return self[name] != _UNSAID

    def is_locked(self, name: str) -> bool:
        """Whether the signal has a format that no search may change."""
        said = self[name]
        return said.format is not None and (name in PORTS if said.locked is None else said.locked)

    def bare(self) -> "Formats":
        """No more than decides which signals a graph has."""
        return _WITH_OPERAND if self.names(ERROR_OPERAND) else _NONE

    def with_keys(self, changes: Mapping[str, Mapping[str, Any]]) -> "Formats":
        """A copy with some keys of some signals set to values that need no validation."""
        signals = dict(self.signals)
        for name, keys in changes.items():
            signals[name] = signals.get(name, _UNSAID).model_copy(update=keys)
        return self.model_copy(update={"signals": tuple(sorted(signals.items()))})

    def require_only(self, names: Collection[str]) -> None:
        """Refuse a key that is none of these signals."""
        for name, _ in self.signals:
            if name not in names:
                raise InputError(f"formats: {unknown('key', name, names)}")

    def quantizers(self) -> dict[str, Quantizer]:
        """Every signal that has a format, with the default modes filled in."""
        return {
            name: Quantizer(
                signal.format,
                signal.rounding or self.rounding,
                signal.overflow or self.overflow,
                signal.error_feedback,
            )
            for name, signal in self.signals
            if signal.format is not None
        }


_NONE = Formats()
_WITH_OPERAND = _NONE.with_keys({ERROR_OPERAND: {"locked": False}})
