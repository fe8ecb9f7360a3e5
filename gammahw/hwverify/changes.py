"""Single changes to a design: the mistakes that an implementation of it is likely to make."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any, get_args

from gammahw.codegen.ports import Hardware
from gammahw.design import Design
from gammahw.design.filter import Adapt, Gradient, Rule
from gammahw.errors import InputError
from gammahw.graph.formats import ROUNDINGS, Format
from gammahw.graph.ops import Fit, Rounded
from gammahw.memories.base import MU
from gammahw.memories.gamma2 import NU

_MODES = tuple(mode for mode in ROUNDINGS if mode != "stochastic")
_VERBS = {"saturate": "saturates", "wrap": "wraps"}


@dataclass(frozen=True)
class Change:
    """A mutant of a design.

    `keys` are dotted keys of the design with their new values. If it lacks a saturation or a clamp,
    `limit` has that signal, and 1 for its top, -1 for its bottom or 0 for both.
    """

    text: str
    keys: tuple[tuple[str, Any], ...] = ()
    limit: tuple[str, int] | None = None

    @classmethod
    def of(cls, text: str, key: str, value: Any, limit: tuple[str, int] | None = None) -> "Change":
        return cls(text, ((key, value),), limit)


def mode_changes(design: Design, hardware: Hardware) -> Iterator[Change]:
    """Every other rounding of a signal that drops bits, and the other mode if it overflows."""
    quantizers = hardware.graph.quantizers
    rounding, overflowing = _acting(hardware)
    for signal in rounding:
        ours = quantizers[signal].rounding
        for mode in _MODES:
            if mode != ours:
                text = f"{signal} rounds {mode}, where the design has {ours}"
                yield Change.of(text, f"formats.{signal}.rounding", mode)
    for signal in overflowing:
        does = quantizers[signal].overflow
        other = "wrap" if does == "saturate" else "saturate"
        text = f"{signal} {_VERBS[other]}, where the design {_VERBS[does]}"
        yield Change.of(text, f"formats.{signal}.overflow", other, (signal, 0))


def clamp_changes(design: Design, hardware: Hardware) -> Iterator[Change]:
    """Each clamp of μ or ν left out."""
    clamped = [name for name, signal in hardware.graph.signals.items() if signal.bounds]
    for p in (MU, NU):
        signal = next((name for name in clamped if name.rpartition(".")[2] == p.name), None)
        if design.adapt and design.adapt.rule(p.name) != "off" and signal:
            for end, value, sign in (("max", p.high - 2.0**-40, 1), ("min", 2.0**-60, -1)):
                text = f"{p.name} is not clamped at {p.name}_{end}"
                yield Change.of(text, f"adapt.{p.name}_{end}", value, (signal, sign))


def further_changes(design: Design, hardware: Hardware) -> Iterator[Change]:
    """One mode everywhere, and mistakes in the algorithm or in a word's length."""
    signals = hardware.graph.signals
    keys: tuple[tuple[str, str], ...]
    for mode in _MODES:
        keys = tuple((f"formats.{signal}.rounding", mode) for signal in signals)
        yield Change(f"every signal rounds {mode}", keys)
    for overflow, verb in _VERBS.items():
        keys = tuple((f"formats.{signal}.overflow", overflow) for signal in signals)
        yield Change(f"every signal {verb}", keys)
    for signal in signals:
        if design.formats[signal].error_feedback:
            text = f"{signal} has no error feedback"
            yield Change.of(text, f"formats.{signal}.error_feedback", False)
    if design.adapt:
        yield from _steps(design.adapt)
    yield from clamp_changes(design, hardware)
    if design.filter:
        yield from _words(hardware)
        if ours := design.filter.bulk_delay:
            for delay in (ours - 1, ours + 1):
                text = f"the bulk delay is {delay}, where the design has {ours}"
                yield Change.of(text, "filter.bulk_delay", delay)
        if any(design.filter.weights or ()):
            zeros = (0.0,) * (design.filter.order + 1)
            yield Change.of("the weights start at 0", "filter.weights", zeros)
        if design.adapt:
            yield from _algorithm(design.adapt)


def _acting(hardware: Hardware) -> tuple[list[str], list[str]]:
    """The signals whose rounding can act, and those whose overflow mode can."""
    used = [op for op in hardware.program.ops if op in hardware.live]
    rounding = [op.signal for op in used if isinstance(op, Rounded)]
    overflowing = [
        op.signal for op in used if isinstance(op, Fit) and op.overflow != "clamp" and op.acts.any()
    ]
    return list(dict.fromkeys(rounding)), list(dict.fromkeys(overflowing))


def _steps(adapt: Adapt) -> Iterator[Change]:
    for key in ("weight_step", "mu_step", "nu_step"):
        if step := getattr(adapt, key):
            for factor in (0.25, 0.5, 2, 4):
                text = f"{key} is {step * factor:g}, where the design has {step:g}: a wrong shift"
                yield Change.of(text, f"adapt.{key}", step * factor)


def _algorithm(adapt: Adapt) -> Iterator[Change]:
    for delay in {0, max(adapt.delay - 1, 0), adapt.delay + 1, adapt.delay + 2} - {adapt.delay}:
        text = f"the updates are delayed by {delay}, where the design has delay = {adapt.delay}"
        yield Change.of(text, "adapt.delay", delay)
    choices = {"weights": get_args(Rule), "mu": get_args(Rule), "gradient": get_args(Gradient)}
    for key, values in choices.items():
        for value in values:
            if value != (ours := getattr(adapt, key)):
                text = f"adapt.{key} is {value}, where the design has {ours}"
                yield Change.of(text, f"adapt.{key}", value)
    if adapt.leakage:
        yield Change.of("the weights do not leak", "adapt.leakage", 0)
    if adapt.normalize:
        yield Change.of("the steps are not normalized", "adapt.normalize", False)


def _words(hardware: Hardware) -> Iterator[Change]:
    """A bit more or less in a signal that has no port, and an operand that is not narrowed."""
    forms = {name: hardware.graph.quantizers[name].format for name in hardware.graph.signals}
    for signal in (
        "tap",
        "sensitivity",
        "gradient",
        "weight_operand",
        "mu_operand",
        "nu_operand",
        "level",
    ):
        if form := forms.get(signal):
            sizes = [
                (form.integer + i, form.fraction + f) for i, f in ((0, 1), (0, -1), (1, 0), (-1, 0))
            ]
            whole = forms[signal.removesuffix("_operand")]
            for integer, fraction in {*sizes, (whole.integer, whole.fraction)}:
                try:
                    other = Format(integer, fraction, form.signed)
                except InputError:
                    continue
                if other != form:
                    text = f"{signal} is {other}, where the design has {form}"
                    yield Change.of(text, f"formats.{signal}", str(other))
