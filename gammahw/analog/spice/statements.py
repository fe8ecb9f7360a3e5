"""The statements of a SPICE file: without comments, and with their continuation lines."""

import re
from dataclasses import dataclass
from functools import cached_property

COMMENT_BLOCK = re.compile(r"(?m)(?:^\*.*\n)+")
_END_COMMENT = re.compile(r"(?:;|//|[ \t]\$(?![dgn]_)).*", re.IGNORECASE)
"""PSpice's own names, as $G_VDD, are no comments."""

_STATEMENT = re.compile(r".+(?:\n\+.*)*")
_ASSIGNED = re.compile(r"(\w+)\s*(?:\([\w\s,]*\))?\s*=(?!=)")
_PARAMETERS = re.compile(r"\s(?:params:|optional:|[^\s=]+\s*=)")


@dataclass(frozen=True, eq=False)
class Block:
    """One statement at the top level of a file, or all those from `.subckt` to its `.ends`."""

    statements: tuple[str, ...]

    @cached_property
    def text(self) -> str:
        return "".join(f"{statement}\n" for statement in self.statements)

    @property
    def subcircuit(self) -> str | None:
        """The name of the subcircuit that it defines, in lower case."""
        return next(iter(self._header), None)

    @property
    def pins(self) -> tuple[str, ...]:
        """Those of that subcircuit, in lower case."""
        return tuple(self._header[1:])

    @property
    def _header(self) -> list[str]:
        first = self.statements[0]
        return _names(first)[1:] if first[:7].lower() == ".subckt" else []

    @property
    def defined(self) -> list[str]:
        """The names that it defines. One that defines none is always needed."""
        head = self.statements[0].lower()
        words = re.split(r"[\s(]+", head, maxsplit=2)
        if words[0] == ".param":
            return _ASSIGNED.findall(head)
        if words[0] == ".subckt":
            return self._header[:1]
        if words[0] == ".func":
            return words[1:2]
        if words[0] == ".model":
            return [re.sub(r"\.\d+$", "", name) for name in words[1:2]]
        return []

    @property
    def words(self) -> set[str]:
        """All that could name a subcircuit, model or parameter."""
        text = self.text.lower()
        return {*re.findall(r"[^\s(),={}']+", text), *re.findall(r"\w+", text)}


def without_comments(data: bytes) -> str:
    """A library's text, with one character for each byte."""
    return _END_COMMENT.sub("", COMMENT_BLOCK.sub("", data.decode("latin-1")))


def blocks_of(data: bytes) -> list[Block]:
    """A library's statements, without their comments."""
    blocks, open_statements, depth = [], [], 0
    for statement in _STATEMENT.findall(without_comments(data)):
        open_statements.append(statement)
        start = statement[:7].lower()
        depth = max(depth + (start == ".subckt") - start.startswith(".ends"), 0)
        if depth == 0:
            blocks.append(Block(tuple(open_statements)))
            open_statements = []
    return [*blocks, Block(tuple(open_statements))] if open_statements else blocks


def called(statement: str) -> str | None:
    """The subcircuit that a statement is an instance of, in lower case."""
    return _names(statement)[-1] if statement[0] in "xX" else None


def _names(statement: str) -> list[str]:
    """The words ahead of its parameters, in lower case."""
    head = _PARAMETERS.split(statement.lower().replace("\n+", " "))[0]
    return re.split(r"[ \t(),]+", head.strip(" \t)"))
