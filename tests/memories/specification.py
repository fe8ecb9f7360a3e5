"""The Laguerre and gamma II filters of `docs/arithmetic.md`, in exact fractions.

It shares no arithmetic with the package. It has LMS with no remedies, and signed or unsigned words.
"""

import math
from fractions import Fraction

HALF = Fraction(1, 2)
ROUNDINGS = {
    "floor": math.floor,
    "ceil": math.ceil,
    "toward-zero": math.trunc,
    "half-up": lambda v: math.floor(v + HALF),
    "half-away": lambda v: math.trunc(v + HALF if v > 0 else v - HALF),
    "half-even": round,
}


class Word:
    def __init__(self, quantizer):
        form = quantizer.format
        self.rounding, self.wraps = ROUNDINGS[quantizer.rounding], quantizer.overflow == "wrap"
        self.lsb, self.span = Fraction(2) ** -form.fraction, Fraction(2) ** form.integer
        self.low = -self.span / 2 if form.signed else 0

    def round(self, value):
        return self.rounding(value / self.lsb) * self.lsb

    def saturate(self, value):
        return min(max(value, self.low), self.low + self.span - self.lsb)

    def fit(self, value):
        return (value - self.low) % self.span + self.low if self.wraps else self.saturate(value)

    def load(self, value):
        return self.saturate(round(Fraction(value) / self.lsb) * self.lsb)

    def cast(self, value):
        return self.fit(self.round(value))

    def add(self, register, increment):
        return self.fit(register + self.round(increment))

    def clamp(self, value, low, high):
        low, high = math.ceil(Fraction(low) / self.lsb), math.floor(Fraction(high) / self.lsb)
        return self.saturate(min(max(value, low * self.lsb), high * self.lsb))


def laguerre(design, words, state, x0, c, operands):
    order, m, tap = design.filter.order, operands["mu"], words["tap"]
    x = [x0, *state.setdefault("x", [0] * (order + 1))]
    new = [tap.cast(x[1] + m * (Fraction(design.filter.gain) * x0 - x[1]))]
    for k in range(2, order + 2):
        v = x[k] - new[-1]
        new.append(tap.cast(x[k - 1] + v - m * v))
    state["x"], gradient = new, -c[order] * x[order + 1]
    if design.adapt.gradient == "tap":
        slopes = (c[k] * (x[k] - k * x[k + 1] + (k - 1) * x[k - 1]) for k in range(1, order + 1))
        gradient = sum(slopes)
    return x[: order + 1], {"mu": gradient}


def gamma2(design, words, state, x0, c, operands):
    order, m, n = design.filter.order, operands["mu"], operands["nu"]

    def factors(s):
        """What μ and ν multiply, for s = s_0 to s_K."""
        stages = range(1, order + 1)
        return {
            "mu": [s[k - 1] - s[k] if k % 2 else -s[k] for k in stages],
            "nu": [-s[k + 1] if k % 2 else s[k - 1] for k in stages],
        }

    def stepped(word, s, drive):
        terms = zip(s[1:], *factors(s).values(), drive, strict=True)
        return [word.add(old, m * a + n * b + more) for old, a, b, more in terms]

    x, gradients = [x0, *state.setdefault("x", [0] * order)], {}
    for name in operands:
        alpha = [0, *state.setdefault(name, [0] * order)]
        gradients[name] = sum(weight * slope for weight, slope in zip(c, alpha, strict=True))
        state[name] = stepped(words["sensitivity"], alpha, factors(x)[name])
    state["x"] = stepped(words["tap"], x, [0] * order)
    return x, gradients


def trace(design, u, d):
    """The columns of a run, by name."""
    table, adapt = design.filter, design.adapt
    words = {name: Word(each) for name, each in design.formats.quantizers().items()}
    memory, names = (laguerre, ["mu"]) if table.memory == "laguerre" else (gamma2, ["mu", "nu"])
    poles = {n: words[n].clamp(words[n].load(getattr(table, n)), *adapt.limits(n)) for n in names}
    w = [words["weight"].load(weight) for weight in table.weights]
    rows, state = [], {}
    for sample, desired in zip([0.0] * table.bulk_delay + list(u), d, strict=False):
        c = [words["weight_operand"].cast(weight) for weight in w]
        operands = {name: words[f"{name}_operand"].cast(value) for name, value in poles.items()}
        x, gradients = memory(design, words, state, words["input"].load(sample), c, operands)
        y = words["output"].cast(sum(weight * tap for weight, tap in zip(c, x, strict=True)))
        e = words["error"].cast(words["desired"].load(desired) - y)
        arrays = {f"{n}{k}": v for n, each in (("x", x), ("w", w)) for k, v in enumerate(each)}
        rows.append({"output": y, "error": e, **poles, **arrays})
        step = Fraction(adapt.weight_step)
        w = [words["weight"].add(old, step * e * tap) for old, tap in zip(w, x, strict=True)]
        for name, gradient in gradients.items():
            change = Fraction(getattr(adapt, f"{name}_step")) * e * words["gradient"].cast(gradient)
            total = poles[name] + words[name].round(change)
            poles[name] = words[name].clamp(total, *adapt.limits(name))
    return {name: [float(row[name]) for row in rows] for name in rows[0]}
