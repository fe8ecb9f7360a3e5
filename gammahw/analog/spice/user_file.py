"""A user's SPICE file, kept apart from its process's library so that the corner can change."""

from dataclasses import dataclass, replace
from pathlib import Path

from gammahw.analog.spice.library import Library, read_library
from gammahw.analog.spice.process import (
    DEVICE_PREFIX,
    MISMATCH,
    TYPICAL,
    device_models,
    find_pdk,
    require_section,
    sections_of,
)
from gammahw.analog.spice.statements import blocks_of, called
from gammahw.errors import InputError


@dataclass(frozen=True)
class UserFile:
    """The user's `own` text, and the `section` of any `process` library that goes ahead of it."""

    own: Library
    process: Path | None = None
    section: str | None = None

    @property
    def sections(self) -> list[str]:
        return sections_of(self.process) if self.process else []

    @property
    def typical(self) -> str | None:
        """Its section without mismatch."""
        plain = (self.section or "").removesuffix(MISMATCH)
        return plain if plain in self.sections else self.section

    def at(self, corner: str | None, key: str) -> "UserFile":
        """The same at another corner, if one is given. `key` is where the user named it.

        Raises:
            InputError: If there is no such corner.
        """
        if corner is None:
            return self
        if self.process is None:
            raise InputError(
                f"{key}: {self.own.path} has no corners, as it has no line `.lib FILE SECTION` for "
                "its models"
            )
        require_section(corner.lower(), self.sections, key)
        return replace(self, section=corner.lower())

    def without_test_circuit(self) -> "UserFile":
        """A whole deck keeps only its definitions, and the sources of its global supplies."""
        words = {block: block.statements[0].lower().split() for block in blocks_of(self.own.data)}
        if not any(first.startswith("x") for first, *_ in words.values()):
            return self
        shared = {node for first, *nodes in words.values() if first == ".global" for node in nodes}
        kept = "".join(
            block.text
            for block, (first, *nodes) in words.items()
            if first[0] == "." or (first[0] == "v" and (shared - {"0"}).intersection(nodes[:2]))
        )
        return replace(self, own=replace(self.own, data=kept.encode("latin-1")))

    def library(self, own: Library | None = None) -> Library:
        """The models in use, and then its own text or `own`, a copy of it with other values."""
        own = own or self.own
        if self.process is None or self.section is None:
            return own
        statements = tuple(each for block in blocks_of(self.own.data) for each in block.statements)
        models = device_models(self.process, self.section, statements)
        files = tuple(dict.fromkeys((*own.files, *models.files)))
        return replace(own, data=models.data + own.data, files=files)


def read_user_file(path: Path, pdk: Path | None, top: str | None) -> UserFile:
    """Read a file of subcircuits, or a whole deck.

    Its process is that of its first `.lib FILE SECTION` line. If it has none, and uses sky130's
    devices without defining them, it gets the typical ones.

    Args:
        path: The file.
        pdk: `analog.pdk`.
        top: The subcircuit to test, if the user named one.

    Raises:
        InputError: If a file cannot be used, or sky130 is needed and is not found.
    """
    named: list[tuple[Path, str]] = []

    def is_read(file: Path, section: str) -> bool:
        named.append((file, section))
        return named[-1] != named[0]

    own = read_library(path, deck=True, is_read=is_read)
    if named and own.subcircuits and (top is None or top.lower() in own.subcircuits):
        return UserFile(own, *named[0])
    if named:  # The section holds the subcircuit itself.
        return UserFile(read_library(path, deck=True))
    used = {called(each) for block in blocks_of(own.data) for each in block.statements}
    if any(name and name.startswith(DEVICE_PREFIX) for name in used - own.subcircuits.keys()):
        return UserFile(own, find_pdk(pdk), TYPICAL)
    return UserFile(own)
