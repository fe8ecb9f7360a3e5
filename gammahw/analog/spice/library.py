"""A user's own SPICE files, gathered into one that a deck can include under a safe name."""

import hashlib
import os
import re
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from pathlib import Path

from gammahw.analog.spice.statements import blocks_of, called, without_comments
from gammahw.design.analog import SPICE_NAME, Dialect, OpAmp
from gammahw.errors import InputError, unknown
from gammahw.files import read_text

MAX_BYTES = 1 << 26
MAX_FILES = 2000

_COMMANDS = re.compile(r"\*#|\*ng_script|\.control|\.osdi", re.IGNORECASE)
_STATEMENT = re.compile(r"[A-Za-z.+]")
_DECK_ONLY = re.compile(
    r"\.(end|title|op|dc|ac|tran|noise|tf|pz|sens|disto|pss|sp|step|temp|four|meas(ure)?|print|plot"
    r"|probe|save|width|backanno)(\s|$)",
    re.IGNORECASE,
)
_PSPICE = re.compile(
    r"(?im)(?<![\w.])(limit|if|stp|pwrs?)\s*\(|\b([vi]switch|t_abs|t_measured|ako)\b|\sres\s*\("
    r"|^r.*\stc +[-+.\d]"
)
_LTSPICE_PRIMITIVE = re.compile(
    r"(?im)^a\S*(?:[ \t]+\S+){8}[ \t]+(ota|inv|buf|and|or|xor|schmitt|schmtbuf|schmtinv|dflop"
    r"|srflop|varistor|modulate2?|samplehold|counter|phasedet)\b"
)
RANDOM = re.compile(r"(?i)\b(a?gauss|a?unif)\s*\(")
_OPTIONS = re.compile(r"(?im)^\.opt.*(?:\n[+*].*)*")
_CONDITIONS = re.compile(r"(?i)(?<=[\s+])((seed|temp)[ \t]*=[ \t]*\S+|interp\b)")
_CONTINUED = re.compile(r"(?m)^([ \t]*[^*\s].*)\\\\[ \t]*\r?\n")
_MICRO = re.compile(r"(?<=[\d.])μ")
"""The Greek letter, which ngspice ignores. It knows only the micro sign that looks the same."""
_GROUND = re.compile(r"(?i)(?<![^\s(,])gnd(?![^\s),])")
_REFERENCE = re.compile(r"""\.(inc|lib)\S*\s+("[^"]*"|'[^']*'|\S+)\s*([^\s;$]*)""", re.IGNORECASE)


@dataclass(frozen=True)
class Library:
    """`data` is the file with all that it includes. `subcircuits` gives the pins of each one
    defined at the top level, in lower case; `files` are those that were read.
    """

    path: Path
    data: bytes
    subcircuits: dict[str, tuple[str, ...]]
    files: tuple[Path, ...]

    @property
    def file_name(self) -> str:
        return f"models-{hashlib.sha256(self.data).hexdigest()[:8]}.lib"

    @property
    def include_line(self) -> str:
        return f".include {self.file_name}\n"

    @property
    def dialect(self) -> Dialect:
        """PSpice if it uses what ngspice would otherwise refuse or, like `limit()`, misread."""
        return "pspice" if _PSPICE.search(self._code) else "spice"

    @property
    def is_random(self) -> bool:
        """It draws some parameter at random, as a model of mismatch does."""
        return bool(RANDOM.search(self._code))

    @cached_property
    def _code(self) -> str:
        return without_comments(self.data)

    def find(self, name: str | None, key: str) -> str:
        """The subcircuit called `name`, or else the only one that no other uses.

        `key` is where the user can name one.
        """
        if not self.subcircuits:
            raise InputError(
                f"{self.path} holds no .subckt: put the circuit between .subckt and .ends. An "
                "encrypted model cannot be used"
            )
        if name is None:
            used = {called(each) for block in blocks_of(self.data) for each in block.statements}
            choices = [known for known in self.subcircuits if known not in used]
            if len(choices) != 1:
                listed = ", ".join(list(choices or self.subcircuits)[:12])
                raise InputError(f"{self.path} holds several subcircuits; set {key}: {listed}")
            name = choices[0]
        if name.lower() not in self.subcircuits:
            raise InputError(f"{key}: {unknown('subcircuit', name.lower(), self.subcircuits)}")
        if not SPICE_NAME.fullmatch(name):
            raise InputError(f"{self.path}: rename the subcircuit {name!r:.60} in plain letters")
        self._require_known_primitives(name)
        return name.lower()

    def _require_known_primitives(self, name: str) -> None:
        body = re.search(rf"(?ims)^\.subckt\s+{re.escape(name)}\s.*?^\.ends", self._code)
        used = _LTSPICE_PRIMITIVE.search(body[0]) if body else None
        if used and not re.search(rf"(?im)^\.model\s+{used[1]}\s", self._code):
            raise InputError(
                f"{self.path}: ngspice lacks LTspice's own primitives, such as the {used[1]} in "
                f"{used[0]!r:.80}: use the part's PSpice model"
            )


SectionFilter = Callable[[Path, str], bool]


def read_library(
    path: Path,
    *,
    deck: bool = False,
    section: str | None = None,
    is_read: SectionFilter | None = None,
) -> Library:
    """Read a SPICE file of models and subcircuits, in any ASCII-based encoding.

    Analyses and `.end` are dropped, as is what a test deck sets: the options `seed`, `temp` and
    `interp`, and initial conditions outside any subcircuit. A file that holds commands is refused,
    since ngspice would run them, shell commands included.

    Args:
        path: The file.
        deck: It may be a whole deck: its commands are dropped, and its first line may be a title.
        section: The one `.lib` section of the file to read.
        is_read: Whether to follow a `.lib FILE SECTION` line that is outside any section.

    Raises:
        InputError: If a file cannot be read, is too large, includes itself or has commands.
    """
    files: list[Path] = []
    flat = _flattened(path, section, files, (), deck, is_read)
    lines = _with_ground_as_zero(_without_initial_conditions(flat))
    text = "".join(f"{line}\n" for line in lines)
    data = _OPTIONS.sub(lambda card: _CONDITIONS.sub("", card[0]), text).encode("latin-1")
    subcircuits = {name: block.pins for block in blocks_of(data) if (name := block.subcircuit)}
    return Library(path, data, subcircuits, tuple(dict.fromkeys(files)))


def _lines(path: Path) -> list[str]:
    if path.exists() and not path.is_file():
        raise InputError(f"{path} is not a regular file")
    text = read_text(path, limit=MAX_BYTES)
    if "μ" in text or "\\\\" in text:
        text = _CONTINUED.sub(r"\1\n+ ", _MICRO.sub("u", text))
    data = text.encode()
    if b"\0" in data:
        raise InputError(f"{path} is not text: it has zero bytes")
    # Latin-1 takes each byte to one character and back, so ngspice is given UTF-8.
    pieces = data.replace(b"\xc2\xa0", b" ").splitlines()
    return [piece.decode("latin-1").strip(" \t\v\f\x1a") for piece in pieces]


def _without_commands(path: Path, skip: bool) -> Iterator[str]:
    in_block = False
    for row, line in enumerate(_lines(path), start=1):
        if _COMMANDS.match(line):
            if not skip:
                raise InputError(
                    f"{path}, line {row}: a model may hold no commands: remove {line:.20}"
                )
            in_block = in_block or line.lower().startswith(".control")
        elif in_block:
            in_block = not line.lower().startswith(".endc")
        else:
            yield line


def _flattened(
    path: Path,
    section: str | None,
    files: list[Path],
    open_now: tuple[tuple[Path, str | None], ...],
    skip: bool,
    is_read: SectionFilter | None,
) -> Iterator[str]:
    """The lines of a file, or of one of its `.lib` sections, with what they include in place."""
    if (path, section) in open_now:
        raise InputError(f"{path} includes itself")
    files.append(path)
    if len(files) > MAX_FILES or len(open_now) > 50:
        raise InputError(f"{files[0]} includes more than {MAX_FILES} files, or over 50 deep")
    inside, found, dropping = None, section is None, False
    for row, line in enumerate(_without_commands(path, skip)):
        title = skip and not open_now and row == 0 and not line.startswith(".")
        # ngspice would make it a comment, or `$#` a command.
        if title or not _STATEMENT.match(line):
            if inside == section and line:
                yield "* " + line.lstrip("* ").encode("ascii", "replace").decode()
            continue
        dropping = bool(_DECK_ONLY.match(line)) or (dropping and line[0] == "+")
        reference = _REFERENCE.match(line)
        if reference:
            name = reference[2].strip("\"'").encode("latin-1").decode("utf-8", "replace")
            name = os.path.expanduser(os.path.expandvars(name.replace("\\", "/")))  # noqa: PTH111
            target = (path.parent / name).resolve()
            wanted = reference[3].lower() or None if reference[1].lower() == "lib" else None
            # `.lib NAME` opens a section; `.lib FILE` is how PSpice includes a whole file.
            if reference[1].lower() == "lib" and not wanted and "." not in name:
                inside = name.lower()
                found = found or inside == section
            elif inside == section:
                if wanted and is_read and not is_read(target, wanted):
                    continue
                opened, inner = (*open_now, (path, section)), None if wanted else is_read
                yield from _flattened(target, wanted, files, opened, skip, inner)
        elif line.lower().startswith(".endl"):
            inside = None
        elif inside == section and not dropping:
            yield line
    if not found:
        raise InputError(f"{path} has no section .lib {section}")


def _without_initial_conditions(lines: Iterator[str]) -> Iterator[str]:
    """Outside a subcircuit they would set the test deck's own nodes."""
    depth, dropping = 0, False
    for line in lines:
        if line[0] not in "+*":
            card = line[:8].lower()
            depth += card.startswith(".subckt") - card.startswith(".ends")
            dropping = depth == 0 and card.startswith((".ic", ".nodeset"))
        if not dropping:
            yield line


def _with_ground_as_zero(lines: Iterator[str]) -> Iterator[str]:
    """`gnd` as the node 0, unless it is a pin. In PSpice mode ngspice may leave it unconnected."""
    is_pin, in_header = [False], False
    for line in lines:
        lower = line.lower()
        if lower.startswith(".subckt"):
            is_pin.append(False)
        elif lower.startswith(".ends") and len(is_pin) > 1:
            is_pin.pop()
        if line[0] not in "+*":
            in_header = lower.startswith(".subckt")
        if "gnd" in lower and line[0] != "*":
            if in_header:
                is_pin[-1] |= bool(_GROUND.search(line))
            elif not is_pin[-1] and line[0] != ".":
                line = _GROUND.sub("0", line)
        yield line


@dataclass(frozen=True)
class VendorPart:
    library: Library
    name: str


def vendor_part(spec: OpAmp) -> VendorPart:
    """The op-amp that a design names, with its number of pins checked.

    Args:
        spec: An `[analog.opamp]` table that has a `model`.

    Raises:
        InputError: If its file cannot be used, or does not have that subcircuit with those pins.
    """
    path = spec.model or Path()
    stamp = (path.stat().st_mtime_ns, path.stat().st_size) if path.exists() else None
    library = _cached_library(path, stamp)
    name = library.find(spec.name, "analog.opamp.name")
    if len(pins := library.subcircuits[name]) != len(spec.pins):
        raise InputError(
            f"{name} in {path} has {len(pins)} pins ({' '.join(pins):.200}), but "
            f"analog.opamp.pins names {len(spec.pins)}"
        )
    return VendorPart(library, name)


@lru_cache(maxsize=4)
def _cached_library(path: Path, stamp: object) -> Library:
    return read_library(path)
