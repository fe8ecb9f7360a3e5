"""Keeps the object code of kernels in the user's cache folder, for later processes.

`GAMMAHW_CACHE` names another folder, or is `off`. Whatever goes wrong here costs one compilation.
"""

import hashlib
import os
import stat
import sys
from contextlib import suppress
from pathlib import Path

from gammahw.errors import InputError
from gammahw.files import write_file

_SHELVES = 32
"""Entries are spread over this many folders, so that making room lists only a few of them."""
_SHELF_BYTES = 2 << 20
_BLOCK = 4096
"""Files take whole blocks of a disk."""
_CHECK_BYTES = hashlib.sha256().digest_size


def read(source: str) -> bytes | None:
    """The code that was kept for `source`, which is all that the code depends on."""
    with suppress(OSError):
        if path := _entry(source):
            entry = path.read_bytes()
            code = entry[_CHECK_BYTES:]
            if entry[:_CHECK_BYTES] == _checksum(path, code):
                with suppress(OSError):
                    os.utime(path)
                return code
    return None


def write(source: str, code: bytes) -> None:
    """Keep the code for `source`, and drop the entries that have gone unused the longest."""
    with suppress(OSError, InputError):
        if path := _entry(source):
            write_file(path, _checksum(path, code) + code)
            _make_room(path.parent)


def _entry(source: str) -> Path | None:
    """The file for `source`, or None if there is no cache that only this user can write."""
    chosen = os.environ.get("GAMMAHW_CACHE")
    if chosen == "off":
        return None
    if not chosen:
        import platformdirs

        chosen = platformdirs.user_cache_dir("gammahw", appauthor=False)
    folder = Path(os.path.expanduser(chosen), "kernels")  # noqa: PTH111  # never raises
    folder.mkdir(mode=stat.S_IRWXU, parents=True, exist_ok=True)
    if sys.platform != "win32":
        status = folder.stat()
        if status.st_uid != os.geteuid() or status.st_mode & (stat.S_IRWXG | stat.S_IRWXO):
            return None
    digest = hashlib.sha256(source.encode()).digest()
    return folder / f"{digest[0] % _SHELVES:02}" / f"{digest.hex()}.kernel"


def _checksum(path: Path, code: bytes) -> bytes:
    """It covers the entry's name too, so that no file can stand in for another."""
    return hashlib.sha256(path.name.encode() + code).digest()


def _make_room(shelf: Path) -> None:
    entries = [(path.stat(), path) for path in shelf.glob("*.kernel")]
    used = 0
    for status, path in sorted(entries, key=lambda entry: -entry[0].st_mtime_ns):
        size = -(-status.st_size // _BLOCK) * _BLOCK
        if used + size > _SHELF_BYTES:
            path.unlink(missing_ok=True)
        else:
            used += size
