"""C expressions that cannot overflow, whatever the width of `int`.

Each operation is computed in a signed type that holds its operands and its result. One operand is
brought to that type, and C's usual conversions bring the other.
"""

from collections.abc import Callable
from typing import NamedTuple

from gammahw.codegen.c.words import BOOL, INT, INT32, INT64, Word, Words, number
from gammahw.codegen.indexing import Where, index_text
from gammahw.graph import ops
from gammahw.graph.affine import Affine
from gammahw.graph.ops import Op, is_number

_OPERATORS: dict[type, str] = {ops.Add: "+", ops.Sub: "-", ops.Mul: "*"}
_WIDE = {"+": "add", "-": "sub", "*": "mul", "<": "less"}
_UNBRACKETED = {"+": ("+", "-", "*"), "-": ("+", "-", "*"), "*": ("*",), "<": ("+", "-", "*")}
"""The operators that need no brackets in the left operand of another."""


class Text(NamedTuple):
    """An expression of the type `word`, with its outermost operator if it may need brackets."""

    code: str
    word: Word
    operator: str = ""
    literal: int | None = None

    def within(self, *harmless: str) -> str:
        return self.code if self.operator in ("", *harmless) else f"({self.code})"


Element = Callable[[Op, str], Text | None]
"""An element, by its index, of an operation that has a name. None for one that has not."""


def literal(value: int, words: Words) -> Text:
    if not INT64.holds(value, value):
        return Text(f"(wide){number(value, words.wide)}", words.wide, literal=value)
    return Text(number(value), INT if INT32.holds(value, value) else INT64, literal=value)


def converted(text: Text, word: Word) -> Text:
    """An expression of exactly that type. If that is narrower, it must hold the value."""
    if text.word == word:
        return text
    if word.wide:
        return Text(f"wide_from({text.code})", word)
    if text.word.wide:
        return converted(Text(f"wide_low({text.code})", INT64), word)
    return Text(f"({word.name}){text.within()}", word)


def assigned(text: Text, word: Word) -> str:
    """The right side of an assignment to that type, with a cast only where it narrows."""
    implicit = text.literal is not None or word.holds(text.word.low, text.word.high)
    return text.code if implicit and not word.wide else converted(text, word).code


def binary(operator: str, a: Text, b: Text, word: Word) -> Text:
    """Two operands and an operator, in a type that holds them and the result."""
    result = BOOL if operator == "<" else word
    if word.wide:
        return _call(_WIDE[operator], word, a, b)._replace(word=result)
    a, b = _balanced(a, b, word)
    harmless = _UNBRACKETED.get(operator, ())
    right = b.within("*") if operator in "+-<" else b.within()
    if operator == "<" and a.literal is not None:
        return Text(f"{right} > {a.code}", result, operator)
    return Text(f"{a.within(*harmless)} {operator} {right}", result, operator)


def _balanced(a: Text, b: Text, word: Word) -> tuple[Text, Text]:
    if word.wide:
        return converted(a, word), converted(b, word)
    if any(text.word == word and text.literal is None for text in (a, b)):
        return a, b
    return (converted(a, word), b) if a.literal is None else (a, converted(b, word))


def _chosen(test: Text, a: Text, b: Text, word: Word) -> Text:
    if all(each.word is BOOL or each.literal in (0, 1) for each in (a, b)):
        word = INT
    else:
        a, b = _balanced(a, b, word)
    return Text(f"{test.within('<')} ? {a.within('<')} : {b.within('?', '<')}", word, "?")


def _call(helper: str, word: Word, *args: Text) -> Text:
    name = f"wide_{helper}" if word.wide else f"{helper}{word.bits}"
    return Text(f"{name}({', '.join(assigned(arg, word) for arg in args)})", word)


class Expressions:
    """The text of a routine's operations. `table` reads a lookup's entry at an index."""

    def __init__(
        self, words: Words, element: Element, table: Callable[[ops.Lookup, str], Text]
    ) -> None:
        self.words, self.element, self.table = words, element, table

    def value(self, op: Op, where: Where) -> Text:
        """An operation by its name if it has one, and otherwise written out."""
        source, rule = op, Affine.flat(op.shape)
        if isinstance(op, ops.View):
            source, rule = op.args[0], op.rule
        if is_number(source):
            return literal(source.low, self.words)
        return self.element(source, index_text(rule, where)) or self.definition(op, where)

    def definition(self, op: Op, where: Where) -> Text:
        """An elementwise operation written out, in a type no wider than its range needs."""
        text, word = self._computed(op, where), self.words.computed(op.bits)
        return converted(text, word) if text.word.bits > word.bits else text

    def term(self, op: Op, where: Where, total: Word) -> Text:
        """A term of a sum. A product is made in the sum's type, which is one instruction."""
        if isinstance(op, ops.Mul) and self.element(op, "0") is None:
            a, b = (self.value(arg, where) for arg in op.args)
            if total.bits >= self._word(op).bits:
                return binary("*", a, b, total)
        return self.value(op, where)

    def condition(self, op: Op, where: Where) -> Text:
        text = self.value(op, where)
        if text.operator in ("", "<"):
            return text
        return Text(f"{text.within()} != 0", BOOL, "<")

    def _word(self, op: Op, bits: int = 0) -> Word:
        return self.words.computed(max(bits, op.bits, *(arg.bits for arg in op.args)))

    def _computed(self, op: Op, where: Where) -> Text:
        if isinstance(op, ops.Scan):
            return self.value(op.args[1], where)
        args, word = [self.value(arg, where) for arg in op.args], self._word(op)
        match op:
            case ops.Sub() if args[0].literal == 0 and not word.wide:
                return Text(f"-{converted(args[1], word).within()}", word, "negation")
            case ops.Sub() if (less := args[1].literal) and word.low < less < 0:
                return binary("+", args[0], literal(-less, self.words), word)
            case ops.Add() | ops.Sub() | ops.Mul():
                return binary(_OPERATORS[type(op)], args[0], args[1], word)
            case ops.Less() if args[0].code == args[1].code:
                return Text(f"((void){args[0].within()}, 0)", INT)  # compilers warn of a < a
            case ops.Less():
                return binary("<", args[0], args[1], word)
            case ops.And() | ops.Xor():
                a, b = (converted(arg, INT64) if arg.word.wide else arg for arg in args)
                operator = "&" if isinstance(op, ops.And) else "^"
                return binary(operator, a, b, INT64 if word.wide else word)
            case ops.Min() | ops.Max():
                return _call("min" if isinstance(op, ops.Min) else "max", word, *args)
            case ops.BitLength():
                return _call("bit_length", word, *args)._replace(word=INT32)
            case ops.ShiftLeft():
                return self._shifted_left(op, *args)
            case ops.ShiftRight():
                return self._shifted_right(op, *args)
            case ops.Bit():
                shifted = self._shifted_right(op, *args)
                low = converted(shifted, INT64) if shifted.word.wide else shifted
                return Text(f"{low.within()} & 1", low.word, "&")
            case ops.Select():
                return _chosen(self.condition(op.args[0], where), args[1], args[2], word)
            case ops.Fit():
                return self._fitted(op, *args)
            case ops.Lookup():
                return self.table(op, args[0].code)
            case ops.Copy():
                return args[0]
            case _:
                raise AssertionError(f"{op!r} is not an expression")

    def _shifted_left(self, op: Op, value: Text, places: Text) -> Text:
        """A multiplication, since C leaves the left shift of a negative value undefined."""
        word = self._word(op, op.args[1].high + 2)
        if word.wide:
            return Text(f"wide_shift({assigned(value, word)}, {places.code})", word)
        if not op.args[0].signed:
            return Text(f"{converted(value, word).within()} << {places.within()}", word, "<<")
        power = Text(f"INT{word.bits}_C(1) << {places.within()}", word, "<<")
        if places.literal is not None and places.literal < 16:
            power = literal(1 << places.literal, self.words)
        return binary("*", value, power, word)

    def _shifted_right(self, op: Op, value: Text, places: Text) -> Text:
        """C leaves a shift by a type's whole width undefined. One place less gives the same."""
        word = self._word(op, op.args[1].high + 1 if places.literal is None else 0)
        if word.wide:
            return Text(f"wide_shift({assigned(value, word)}, -{places.within()})", word)
        if places.literal is not None:
            places = literal(min(places.literal, word.bits - 1), self.words)
        return Text(f"{converted(value, word).within()} >> {places.within()}", word, ">>")

    def _fitted(self, op: ops.Fit, value: Text, low: Text, high: Text) -> Text:
        least, most = op.limits
        bits = (most - least).bit_length()
        if op.overflow != "wrap":
            word = self._word(op)
            if word is INT32 and bits < 32 and (least, most + 1) == (-(1 << bits - 1), -least):
                return Text(f"SATURATE({value.code}, {bits})", word)
            return _call("clamp", word, value, low, high)
        word = self._word(op, bits + 1)
        if word.wide:
            value, word = converted(value, INT64), INT64
        kept = binary("&", value, literal(most - least, self.words), word)
        if not least:
            return kept
        sign = literal(-least, self.words)
        return binary("-", binary("^", kept, sign, word), sign, word)
