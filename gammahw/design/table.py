"""The base of every table in a design: frozen, and strict about its keys."""

from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Annotated, Any

from pydantic import (
    AfterValidator,
    BaseModel,
    ConfigDict,
    ValidationError,
    ValidationInfo,
    model_validator,
)

from gammahw.errors import InputError, unknown


def _anchored(path: Path, info: ValidationInfo) -> Path:
    folder = (info.context or {}).get("folder", Path())
    return Path(folder, path.expanduser()).resolve()


FilePath = Annotated[Path, AfterValidator(_anchored)]
"""A path that starts at the design's folder. It is held absolute, and saved relative again."""


def tidy_keys(table: Mapping[Any, Any]) -> dict[str, Any]:
    """The table with `Mu-Step` read as `mu_step`."""
    tidy: dict[str, Any] = {}
    for key, value in table.items():
        name = str(key).strip().lower().replace("-", "_").replace(" ", "_")
        if name in tidy:
            raise InputError(f"{name!r} is given twice")
        tidy[name] = value
    return tidy


class Table(BaseModel):
    """A table of the design file. A key that is None is left to be derived."""

    model_config = ConfigDict(frozen=True, extra="forbid", defer_build=True)

    @classmethod
    def _prepare(cls, data: Any) -> Any:
        """Rewrite a table's shorthand into its keys."""
        return data

    @model_validator(mode="before")
    @classmethod
    def _known_keys(cls, data: Any) -> Any:
        data = cls._prepare(tidy_keys(data) if isinstance(data, Mapping) else data)
        if isinstance(data, Mapping):
            for key in data:
                if key not in cls.model_fields:
                    raise unknown("key", key, cls.model_fields)
        return data

    def paths(self) -> Iterator[Path]:
        """Every file that this table or one inside it names."""
        for _, value in self:
            if isinstance(value, Path):
                yield value
            elif isinstance(value, Table):
                yield from value.paths()


def explain(error: ValidationError) -> str:
    """The first fault of a validation, as `table.key: cause`."""
    fault = error.errors(include_url=False)[0]
    place = ".".join(str(part) for part in fault["loc"] if "[" not in str(part))
    if fault["type"] == "value_error":
        cause = str(fault["ctx"]["error"])
    elif fault["type"] == "missing":
        cause = "this key is needed"
    elif fault["type"] in ("model_type", "tuple_type"):
        wanted = "a table" if fault["type"] == "model_type" else "a list in square brackets"
        cause = f"should be {wanted}, not {fault['input']!r:.60}"
    else:
        cause = f"{fault['msg'].removeprefix('Input ')}, not {fault['input']!r:.60}"
    return f"{place}: {cause}" if place else cause
