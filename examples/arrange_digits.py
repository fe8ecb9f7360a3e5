"""Copy the Free Spoken Digit Dataset into the folders that `gammahw train` reads.

    python examples/arrange_digits.py SOURCE TARGET

SOURCE is a folder or a tar archive with files named DIGIT_SPEAKER_INDEX.wav, such as a copy of
github.com/Jakobovski/free-spoken-digit-dataset. Indices 0 to 4 are its official test set.
"""

import argparse
import re
import tarfile
from collections.abc import Iterator
from pathlib import Path, PurePosixPath

from gammahw.errors import InputError
from gammahw.files import write_files

NAME = re.compile(r"([0-9])_[A-Za-z]+_([0-9]+)\.wav")


def recordings(source: Path) -> Iterator[tuple[str, bytes]]:
    """The name and contents of each recording."""
    if source.is_dir():
        for path in source.rglob("*.wav"):
            yield path.name, path.read_bytes()
        return
    with tarfile.open(source) as archive:
        for member in archive:
            if member.isfile() and member.name.endswith(".wav"):
                yield PurePosixPath(member.name).name, archive.extractfile(member).read()


def arrange(source: Path, target: Path) -> int:
    """Write `target/train/DIGIT/` and `target/test/DIGIT/`, and return the number of files."""
    if target.exists() and any(target.iterdir()):
        raise InputError(f"{target} is not empty: choose a new folder")
    files = {
        f"{'test' if int(match[2]) < 5 else 'train'}/{match[1]}/{name}": contents
        for name, contents in recordings(source)
        if (match := NAME.fullmatch(name))
    }
    if not files:
        raise InputError(f"{source} holds no files named like 7_jackson_32.wav")
    return len(write_files(target, files))


def main() -> None:
    parser = argparse.ArgumentParser(description=__doc__.splitlines()[0])
    parser.add_argument("source", type=Path, help="a folder or a tar archive of the recordings")
    parser.add_argument("target", type=Path, help="a new folder")
    arguments = parser.parse_args()
    try:
        count = arrange(arguments.source, arguments.target)
    except (InputError, OSError, tarfile.TarError) as error:
        parser.error(str(error))
    print(f"{count} recordings are in {arguments.target}")


if __name__ == "__main__":
    main()
