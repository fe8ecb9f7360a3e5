"""A whole design, and copies of it with some keys changed."""

from collections.abc import Mapping, Sequence
from functools import reduce
from pathlib import Path
from typing import Annotated, Any, Self

from pydantic import Field, PrivateAttr, ValidationError, field_validator, model_validator

from gammahw.design.analog import Analog
from gammahw.design.filter import MEMORY_PARAMETERS, PARAMETERS, Adapt, Filter
from gammahw.design.formats import Formats, SignalFormat
from gammahw.design.limits import Limits
from gammahw.design.network import Network
from gammahw.design.rtl import Rtl
from gammahw.design.signal import SignalSpec
from gammahw.design.table import Table, explain
from gammahw.design.target import Target
from gammahw.design.values import Whole, Word
from gammahw.errors import InputError
from gammahw.graph.formats import Format

VERSION = 1


class Design(Table):
    """A design file as frozen, validated, hashable data."""

    version: Whole = VERSION
    datapath: Annotated[str, Word] | None = None
    """The name of a `Datapath` that a program has defined, in place of the next two."""
    filter: Filter | None = None
    network: Network | None = None
    adapt: Adapt | None = None
    formats: Formats = Field(default_factory=Formats)
    signal: SignalSpec = Field(default_factory=SignalSpec)
    target: Target | None = None
    analog: Analog = Field(default_factory=Analog)
    rtl: Rtl = Field(default_factory=Rtl)
    limits: Limits = Field(default_factory=Limits)

    _origin: Path | None = PrivateAttr(default=None)

    @field_validator("version")
    @classmethod
    def _readable(cls, version: int) -> int:
        if version != VERSION:
            raise InputError(f"this gammahw reads version {VERSION}, not {version}: upgrade it")
        return version

    @model_validator(mode="after")
    def _consistent(self) -> Self:
        if sum(kind is not None for kind in (self.filter, self.network, self.datapath)) != 1:
            raise InputError("a design has either [filter], with its order, or [network]")
        for key in ("desired", "desired_column", "plant", "horizon") if self.target else ():
            if getattr(self.signal, key) is not None:
                raise InputError(f"[target] and signal.{key} each set the desired signal: keep one")
        for name in PARAMETERS:
            if self.adapt is None or (start := self.value(f"filter.{name}")) is None:
                continue
            low, high = self.adapt.limits(name)
            if low is not None and start < low:
                raise InputError(f"filter.{name} = {start} starts below adapt.{name}_min = {low}")
            if high is not None and start > high:
                raise InputError(f"filter.{name} = {start} starts above adapt.{name}_max = {high}")
        return self

    @classmethod
    def from_dict(cls, tables: Mapping[str, Any], *, origin: Path | None = None) -> "Design":
        """Validate nested tables. Relative paths start at the folder of the file `origin`."""
        try:
            design = cls.model_validate(
                tables, context={"folder": origin.parent if origin else Path()}
            )
        except ValidationError as error:
            raise InputError(explain(error)) from None
        design._origin = origin
        return design

    def to_dict(self) -> dict[str, Any]:
        """The nested tables, without the keys that are left to be derived."""
        tables = self.model_dump(exclude_none=True)
        if self.network and not self.limits.gives_sqnr:
            del tables["limits"]["sqnr"]
        return tables

    def updated(self, changes: Mapping[str, Any]) -> "Design":
        """A validated copy with dotted keys set: `{"formats.mu.rounding": "floor"}`.

        None removes a key. A format given as a string keeps that signal's modes.
        """
        tables = self.to_dict()
        for key, value in changes.items():
            *parents, last = _route(key, value)
            table = tables
            for parent in parents:
                if value is None and parent not in table:
                    break
                if parents[0] == "formats" and isinstance(table.get(parent), str):
                    table[parent] = {"format": table[parent]}
                table = table.setdefault(parent, {})
                if not isinstance(table, dict):
                    raise InputError(f"{key}: {parent} is a value, not a table")
            else:
                if parents[:1] == ["formats"] and last == "format" and not table.get("locked"):
                    table.pop("locked", None)  # A format that was derived is now given.
                if value is None:
                    table.pop(last, None)
                else:
                    table[last] = dict(value) if isinstance(value, Mapping) else value
        design = Design.from_dict(tables)
        design._origin = self._origin
        return design

    def with_formats(self, words: Mapping[str, Format]) -> "Design":
        """A copy in which these signals have other formats. It is quick, as nothing is parsed."""
        formats = self.formats.with_keys({name: {"format": form} for name, form in words.items()})
        return self.model_copy(update={"formats": formats})

    def with_overflow_allowed(self, names: Sequence[str]) -> "Design":
        """A copy in which these signals may overflow."""
        formats = self.formats.with_keys({name: {"allow_overflow": True} for name in names})
        return self.model_copy(update={"formats": formats}) if names else self

    def value(self, key: str) -> Any:
        """What a dotted key holds; None if it, or a table on the way to it, is left out."""
        parts = _route(key, "")
        if parts[0] == "formats" and len(parts) == 3:
            return getattr(self.formats[parts[1]], parts[2])
        return reduce(lambda table, part: table and getattr(table, part), parts, self)

    @property
    def origin(self) -> Path | None:
        """The file that this design was read from."""
        return self._origin

    def input_files(self) -> tuple[Path, ...]:
        """The design's own file and those that it names."""
        return (*([self._origin] if self._origin else []), *self.paths())

    def require_filter(self, job: str) -> Filter:
        """The `[filter]` table, for a `job` that makes no sense on a network."""
        if self.filter is None:
            other = "[network]" if self.network else f"the datapath {self.datapath!r}"
            raise InputError(f"{job} needs a design with [filter], not {other}")
        return self.filter

    def __eq__(self, other: object) -> bool:
        return self is other or (isinstance(other, Design) and self.__dict__ == other.__dict__)

    def __hash__(self) -> int:
        return hash(tuple(self.__dict__.values()))


def adapts(design: Design) -> bool:
    """Whether anything in the design learns as it runs."""
    adapt, table = design.adapt, design.filter or design.network
    parameters = MEMORY_PARAMETERS.get(table.memory, PARAMETERS) if table else PARAMETERS
    return adapt is not None and any(adapt.rule(name) != "off" for name in ("weights", *parameters))


def _route(key: str, value: Any) -> list[str]:
    """The tables on the way to a dotted key. A signal's name may itself hold dots."""
    parts = key.split(".")
    if parts[0] != "formats" or parts[1:] in ([], ["rounding"], ["overflow"]):
        return parts
    if parts[-1] in SignalFormat.model_fields:
        return ["formats", ".".join(parts[1:-1]), parts[-1]]
    whole = value is None or isinstance(value, Mapping | SignalFormat)
    return ["formats", ".".join(parts[1:]), *([] if whole else ["format"])]
