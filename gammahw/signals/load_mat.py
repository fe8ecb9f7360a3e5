"""A program that saves a MAT file's real arrays as `arrays.pickle`, or prints why it cannot.

SciPy's reader trusts the types and sizes in the file, and a damaged one can crash Python. So it
runs in a process of its own, which imports nothing of gammahw.
"""

import math
import pickle
import sys
import warnings
from collections.abc import Iterator
from pathlib import Path
from typing import Any

import numpy as np


def main(path: str, most_values: int, most_columns: int) -> None:
    """Load the file, unless it has over `most_values`. A wider matrix is passed over."""
    from scipy.io import loadmat, whosmat

    warnings.simplefilter("error")
    try:
        if sum(math.prod(shape) for _, shape, _ in whosmat(path)) > most_values:
            sys.exit(f"it has over {most_values:,} values")
        variables = loadmat(path, simplify_cells=True)
    except NotImplementedError:
        sys.exit("it is of version 7.3")
    with Path("arrays.pickle").open("wb") as file:
        pickle.dump(dict(_flattened(variables, "", most_columns)), file, protocol=5)


def _flattened(value: Any, name: str, most_columns: int) -> Iterator[tuple[str, Any]]:
    """Each real scalar and vector, under its name in MATLAB. A matrix's longer axis is time."""
    if isinstance(value, dict):
        for key, item in value.items():
            if not key.startswith("__"):
                yield from _flattened(item, f"{name}.{key}" if name else key, most_columns)
    elif isinstance(value, list):
        for at, item in enumerate(value, 1):
            yield from _flattened(item, f"{name}({at})", most_columns)
    elif (array := np.asarray(value)).dtype.kind in "fiub" and array.size:
        if array.ndim < 2:
            yield name, array
        elif array.ndim == 2 and min(array.shape) <= most_columns:
            tall = array.shape[0] >= array.shape[1]
            for at, vector in enumerate(array.T if tall else array, 1):
                yield f"{name}(:,{at})" if tall else f"{name}({at},:)", vector


if __name__ == "__main__":
    main(sys.argv[1], int(sys.argv[2]), int(sys.argv[3]))
