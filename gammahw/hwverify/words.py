"""Codes as hexadecimal words, one a line, with element 0 of an array in the low bits."""

from collections.abc import Iterator
from pathlib import Path

import numpy as np
from numpy.typing import NDArray

from gammahw.arrays import Bools, Ints
from gammahw.codegen.ports import Port

_DIGITS = np.frombuffer(b"0123456789abcdef", dtype=np.uint8)
_UNKNOWN = 16
_NIBBLES = np.full(256, _UNKNOWN, dtype=np.uint8)
_NIBBLES[_DIGITS] = _NIBBLES[np.frombuffer(b"0123456789ABCDEF", dtype=np.uint8)] = np.arange(16)
_CHUNK = 1 << 16


def digits(width: int) -> int:
    return -(-width // 4)


def _overlaps(bits: int, count: int) -> Iterator[tuple[int, int, int]]:
    """Each element, a hex digit from the right that holds some of it, and that digit's place."""
    for element in range(count):
        first = element * bits
        for digit in range(first // 4, digits(first + bits)):
            yield element, digit, 4 * digit - first


def _moved(values: Ints, places: int) -> Ints:
    return values << places if places >= 0 else values >> -places


def hex_text(codes: Ints, bits: int) -> bytes:
    """Codes of shape (words, elements), as `$readmemh` reads them."""
    pieces, size = [], digits(bits * codes.shape[1])
    for start in range(0, len(codes), _CHUNK):
        patterns = np.ascontiguousarray(codes[start : start + _CHUNK].T) & (1 << bits) - 1
        nibbles = np.zeros((size, patterns.shape[1]), dtype=np.uint8)
        for element, digit, place in _overlaps(bits, len(patterns)):
            nibbles[digit] |= _moved(patterns[element], -place).astype(np.uint8) & 15
        lines = np.full((patterns.shape[1], size + 1), ord("\n"), dtype=np.uint8)
        lines[:, :-1] = _DIGITS[nibbles[::-1].T]
        pieces.append(lines.tobytes())
    return b"".join(pieces)


def hex_words(codes: Ints, bits: int) -> list[str]:
    return hex_text(codes, bits).decode().split()


def from_characters(lines: NDArray[np.uint8], port: Port) -> tuple[Ints, Bools]:
    """The codes in rows of hex digits, and which of them have an X or Z in a digit."""
    nibbles = _NIBBLES[lines[:, ::-1].T]
    codes = np.zeros((port.count, len(lines)), dtype=np.int64)
    unknown = np.zeros(codes.shape, dtype=bool)
    for element, digit, place in _overlaps(port.bits, port.count):
        codes[element] |= _moved((nibbles[digit] & 15).astype(np.int64), place)
        unknown[element] |= nibbles[digit] == _UNKNOWN
    return port.wrapped(codes).T, unknown.T


def read_capture(path: Path, port: Port) -> tuple[Ints, Bools]:
    """A file that the test bench wrote, whose lines are all of one length."""
    size = digits(port.width) + 1
    data = np.fromfile(path, dtype=np.uint8)
    lines = data[: len(data) // size * size].reshape(-1, size)[:, :-1]
    starts = range(0, max(len(lines), 1), _CHUNK)
    codes, unknown = zip(
        *(from_characters(lines[at : at + _CHUNK], port) for at in starts), strict=True
    )
    return np.concatenate(codes), np.concatenate(unknown)
