"""The remedies, gradient forms and sign rules of the filter, each with steps that suit it."""

import math
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from itertools import product
from typing import Any

import numpy as np

from gammahw.design import Design
from gammahw.errors import InputError, unknown
from gammahw.graph.formats import MAX_BITS, Format
from gammahw.signals.stimulus import Stimulus
from gammahw.studies.derive import derive
from gammahw.studies.quantization.bench import Bench, worst
from gammahw.studies.quantization.filter_subject import FilterSubject

GRADIENTS = ("ladder", "tap", "last-tap")
REMEDIES = ("stochastic", "error-feedback", "normalize")
RULES = ("sign-error", "sign-sign")
OPTIONS = (*REMEDIES, *GRADIENTS, *RULES)
_GROUPS = {"all": OPTIONS, "gradient": GRADIENTS, "remedies": REMEDIES, "rules": RULES}
_TIE_DB = 0.02
"""What a step has to gain to be worth halving, since a smaller step takes more bits."""
_EXCERPT = 1 << 17
_WALKS = 4


@dataclass(frozen=True, eq=False)
class Variant:
    """A design with an option, and its worst float loss against the original."""

    name: str
    design: Design
    changes: Mapping[str, Any]
    float_loss_db: float


def named_options(names: Sequence[str]) -> list[str]:
    """The options that some names, of options or of groups, stand for."""
    found: list[str] = []
    for name in (name.strip().lower().replace("_", "-") for name in names):
        if name not in OPTIONS and name not in _GROUPS:
            raise unknown("option", name, [*OPTIONS, *_GROUPS])
        found += _GROUPS.get(name, (name,))
    return list(dict.fromkeys(found))


def variant(bench: Bench, design: Design, name: str) -> Variant | None:
    """`design` with an option; None if it has that already, or has nothing for it to act on."""
    subject, changes = bench.subject, _changes(design, name)
    if not isinstance(subject, FilterSubject) or design.updated(changes) == design:
        return None
    if name in (*GRADIENTS, *RULES, "normalize"):
        changes |= _retuned(bench, subject, design, changes)
    changed = design.updated(changes)
    loss = float(worst(bench.losses([changed], "float")[0]))
    shown = {key: value for key, value in changes.items() if not isinstance(value, Format)}
    return Variant(name, changed, shown, loss)


def _changes(design: Design, name: str) -> dict[str, Any]:
    adapt = design.adapt
    rules = {"weights": adapt.weights, "mu": adapt.mu} if adapt else {}
    learning = [key for key, rule in rules.items() if rule != "off"]
    if name == "error-feedback":
        return {"formats.tap.error_feedback": True}
    if name == "stochastic":
        registers = [key.removesuffix("s") for key in learning] or ["tap"]
        return {f"formats.{register}.rounding": "stochastic" for register in registers}
    if name in GRADIENTS:
        return {"adapt.gradient": name} if "mu" in learning else {}
    if name in RULES:
        return {f"adapt.{key}": name for key in learning}
    scalable = any(rules[key] != "sign-sign" for key in learning)
    return {"adapt.normalize": True} if scalable else {}


def _retuned(
    bench: Bench, subject: FilterSubject, design: Design, changes: Mapping[str, Any]
) -> dict[str, Any]:
    """Steps for the changed algorithm, by a walk downhill in float, and what else it lacks."""
    keys = ["adapt.mu_step"] * (subject.adapt.mu != "off")
    if "adapt.gradient" not in changes:
        keys += ["adapt.weight_step"] * (subject.adapt.weights != "off")
    own = subject.stimulus
    short = Stimulus(design, own.u[:_EXCERPT], None if own.d is None else own.d[:_EXCERPT])
    # Without formats, or the steps would be chosen to suit words that the search will replace.
    opened = design.updated({**changes, **dict.fromkeys(keys), "formats": None})
    guess = derive(Stimulus(opened, short.u, short.d), formats=False).design
    tables = guess.to_dict()["adapt"]
    added: dict[str, Any] = {}
    if "adapt.normalize" in changes:
        added["adapt.level_min"] = tables["level_min"]
    for signal in subject.graph(guess).signals:
        if design.formats[signal].format is None:
            # A placeholder, which only says whether the signal has a sign.
            added[f"formats.{signal}.format"] = Format(1, MAX_BITS - 1, signal != "level")
    start = tuple(round(math.log2(tables[key.removeprefix("adapt.")])) for key in keys)

    def steps(octaves: tuple[int, ...]) -> dict[str, float]:
        return {key: 2.0**octave for key, octave in zip(keys, octaves, strict=True)}

    scores: dict[tuple[int, ...], float] = {}
    best = start
    for _ in range(_WALKS):
        # The valley can run askew, past every nearest neighbour.
        moves = product(range(-2, 3), repeat=len(keys))
        around = [tuple(map(sum, zip(best, move, strict=True))) for move in moves]
        designs = {}
        for octaves in (at for at in around if at not in scores):
            try:
                designs[octaves] = guess.updated(steps(octaves))
            except InputError:
                continue
        losses = np.minimum(worst(bench.losses(list(designs.values()), "float")), 1e3)
        # Beating the original earns nothing: it would be spent on bits, and credited to the option.
        scores |= {
            at: max(float(loss), 0.0) - _TIE_DB * sum(at)
            for at, loss in zip(designs, losses, strict=True)
        }
        last, best = best, min(scores, key=scores.__getitem__)
        if best == last:
            break
    return added | steps(best)
