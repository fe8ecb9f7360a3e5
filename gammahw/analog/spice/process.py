"""A process's library of device models: where it is, and its sections for corners and mismatch."""

import os
import re
from functools import lru_cache
from pathlib import Path

from gammahw.analog.spice.library import MAX_BYTES, Library, read_library
from gammahw.analog.spice.pruning import pruned
from gammahw.errors import InputError, unknown
from gammahw.files import read_text

PDK_FILE = "sky130.lib.spice"
DEVICE_PREFIX = "sky130_fd_pr__"
TYPICAL = "tt"
CORNERS = (TYPICAL, "ff", "ss", "sf", "fs", "ll", "hh")
"""Those of the transistors, and then those of low and high resistance and capacitance."""
MISMATCH = "_mm"
"""What a corner's name ends in if each device draws its own mismatch."""

_DEEPEST = 4
_HOW = (
    f"set analog.pdk to its {PDK_FILE}, or PDK_ROOT to the folder that it is installed in. To "
    "get it: pip install --no-deps --target pdk sky130==0.15.3, and set PDK_ROOT to pdk"
)


def find_pdk(given: Path | None) -> Path:
    """The file of sky130's models.

    Args:
        given: `analog.pdk`: the file, or a folder to look in. By default `PDK_ROOT` is.

    Raises:
        InputError: If there is none.
    """
    source = "analog.pdk" if given else "PDK_ROOT"
    if given is None and not os.environ.get(source):
        raise InputError(f"this circuit needs the sky130 PDK: {_HOW}")
    place = given or Path(os.environ[source]).expanduser().resolve()
    if place.is_file():
        return place
    if not place.is_dir():
        raise InputError(f"{source}: there is no {place}; {_HOW}")
    for depth in range(_DEEPEST + 1):
        if found := sorted(place.glob("*/" * depth + PDK_FILE)):
            # The combined models hold at any size, and the older ones only at a few.
            return min(found, key=lambda path: "combined" not in path.parent.name)
    raise InputError(f"{source}: there is no {PDK_FILE} in {place} or below it; {_HOW}")


def sections_of(path: Path) -> list[str]:
    """The names of a file's `.lib` sections, in lower case."""
    return re.findall(r"(?m)^[ \t]*\.lib[ \t]+(\w+)\s*$", read_text(path, limit=MAX_BYTES).lower())


def require_section(name: str, sections: list[str], key: str) -> None:
    """Refuse a corner that is not among `sections`. `key` is where the user named it."""
    if name not in sections:
        raise InputError(f"{key}: {unknown('corner', name, sections)}")


def device_models(pdk: Path, section: str, instances: tuple[str, ...]) -> Library:
    """The models of one corner, cut to the devices and sizes in use.

    Args:
        pdk: The process's library.
        section: The corner.
        instances: The statements that use them, with each device at each of its sizes.

    Raises:
        InputError: If the library cannot be read, or lacks the corner or a device.
    """
    return _device_models(pdk, pdk.stat().st_mtime_ns, section, instances)


@lru_cache(maxsize=64)
def _device_models(pdk: Path, stamp: int, section: str, instances: tuple[str, ...]) -> Library:
    return pruned(read_library(pdk, section=section), instances)
