"""A commented design to start from."""

import tomllib
from collections.abc import Iterator, Mapping
from pathlib import Path
from typing import Any

import tomli_w

from gammahw.arguments import checked
from gammahw.design import Design, design_text, load_design
from gammahw.errors import InputError
from gammahw.files import PathLike, write_file
from gammahw.signals.signal import Column

DEFAULT_ORDER = 4
DEFAULT_SIGNAL = {"plant": {"mu": 0.3, "weights": [0.1, 0.5, -0.6, 0.4, 0.7]}, "snr_db": 40}
"""What an adaptive filter identifies when it is given no signal."""

_HEAD = """\
# A gamma filter. Check it with: gammahw verify THIS_FILE -o out/
# Only filter.order is needed. A key that is left out is derived from the signal, or takes its
# default. Lines that start with "#" show further keys, with examples of their values."""

# Each table's remark, and its keys with an example and a remark.
_TABLES: dict[str, tuple[str, dict[str, tuple[Any, str]]]] = {
    "filter": ("", {
        "memory": ("gamma", "gamma, laguerre, gamma2 or fir"),
        "bulk_delay": (0, "samples of plain delay ahead of the memory"),
        "order": (4, "K: the number of stages, which give the taps x0..xK"),
        "mu": (0.5, 'per sample; the starting value if it adapts. Or: depth = "10m", in seconds'),
        "weights": (None, "w0..wK; default: zeros if they adapt, else the last tap alone"),
    }),
    "adapt": ("without this table nothing adapts", {
        "weights": ("lms", "lms, sign-error, sign-sign or off"),
        "mu": ("lms", "the same choices"),
        "gradient": ("ladder", "ladder, tap or last-tap"),
        "weight_step": (1.0, "a power of two"),
        "mu_step": (0.0625, "a power of two"),
        "mu_min": (0.00390625, ""),
        "mu_max": (1.0, "below 2"),
        "delay": (0, "samples by which the updates lag"),
        "normalize": (False, "divide the steps by the input's level; derived with the steps"),
        "leakage": (0, "a power of two: the fraction of each weight lost on each sample"),
    }),
    "formats": ("Qi.f has i + f bits, the sign counted in i; UQi.f is unsigned", {
        "rounding": ("half-even", "or floor, ceil, toward-zero, half-up, half-away, stochastic"),
        "overflow": ("saturate", "or wrap"),
        "input": ("Q1.15", "a port: optimize keeps it, unless it has locked = false"),
        "desired": ("Q1.15", "a port"),
        "tap": ("Q1.15", "x1..xK; with locked = true, optimize keeps any format"),
        "sensitivity": ("Q4.12", "the taps' derivatives by mu"),
        "weight": ("Q3.21", "the weights' registers"),
        "weight_operand": ("Q3.13", "the weights as the multipliers see them"),
        "mu": ({"format": "UQ1.23", "rounding": "floor"}, "a signal may have its own modes"),
        "mu_operand": ("UQ1.14", "mu as the multipliers see it"),
        "output": ("Q1.15", "a port"),
        "error": ("Q1.15", "a port"),
        "error_operand": ("Q1.15", "the error as the updates see it; default: error itself"),
        "gradient": ("Q4.12", "the output's derivative by mu"),
    }),
    "signal": ("--input replaces the source, and --desired the plant", {
        "source": ("white", "or step, impulse, chirp, sinusoids, mackey-glass, or a file"),
        "rms": (0.2, "of a built-in source"),
        "samples": (300_000, ""),
        "sample_rate": (48_000, "a file's own rate comes first; with neither, this one is assumed"),
        "seed": (1, ""),
        "plant": (DEFAULT_SIGNAL["plant"], "makes the desired signal; remove it to predict"),
        "snr_db": (40, "noise on the desired signal"),
        "varying": (False, "the plant changes, and the filter is to track it"),
        "offset": (0.0, "subtracted from the input"),
        "desired_offset": (0.0, "subtracted from the desired signal"),
    }),
    "analog": ("with a desired signal, the circuit's rate and weights are fitted to it", {
        "topology": ("buffered", "or passive, opamp, gm-c, switched-cap"),
        "capacitance": ("10n", "default: keeps R within 1k to 1M"),
        "series": ("E96", "stock values, E6 to E192; default: exact ones"),
    }),
    "limits": ("what the checks allow", {
        "ngspice": (0.001, "ngspice against the circuit's model, as a fraction of the swing"),
        "circuit": (0.02, "the circuit against the ideal memory, as a fraction of the swing"),
        "sqnr": (40, "of the worst tap, in dB"),
        "convergence": (1.0, "float MSE over the Wiener minimum, in dB"),
        "adaptation": (0.5, "fixed-point MSE over float MSE, in dB"),
        "performance": (-20, "a target for the MSE, in dB of the desired signal; default: none"),
        "stability": (2, "the factor by which the steps can grow with no burst"),
        "drift": (0.5, "the loss after ten million samples, in dB; default: adaptation"),
    }),
}  # fmt: skip


def default_design(*, order: int = DEFAULT_ORDER, has_signal: bool) -> Design:
    """An adaptive filter. Unless it is to be given a signal, it identifies a gamma plant."""
    signal = {} if has_signal else DEFAULT_SIGNAL
    return load_design({"filter": {"order": order}, "adapt": {}, "signal": signal})


@checked
def init(
    path: PathLike = "design.toml",
    input: PathLike | None = None,
    desired: PathLike | None = None,
    *,
    input_column: Column = None,
    desired_column: Column = None,
    order: int = DEFAULT_ORDER,
    force: bool = False,
) -> Design:
    """Write a commented design of an adaptive filter, and return it.

    Args:
        path: The file, or a folder for `design.toml`.
        input: A recording from which to derive the offsets, steps and formats.
        desired: The file of its desired signal. With none, the filter predicts its input.
        input_column: The header or number of the input's column, in a file that has several.
        desired_column: The same for the desired signal.
        order: The number of stages.
        force: Replace the file if it exists.

    Raises:
        InputError: The file exists or cannot be written, or a signal cannot be used.
    """
    path = Path(path, "design.toml") if Path(path).is_dir() else Path(path)
    if (path.exists() or path.is_symlink()) and not force:
        raise InputError(f"{path} exists: choose another name, or replace it with --force")
    has_signal = (input, desired, input_column, desired_column) != (None,) * 4
    design, notes = default_design(order=order, has_signal=has_signal), dict[str, str]()
    if has_signal:
        from gammahw.signals.stimulus import load_stimulus
        from gammahw.studies.derive import derive

        stimulus = load_stimulus(
            design, input, desired, input_column=input_column, desired_column=desired_column
        )
        if stimulus.arrays:
            raise InputError("a design names its signals by file: save the array as NPY first")
        derivation = derive(stimulus)
        design, notes = derivation.design, dict(derivation.notes)
    text = "\n".join(_lines(design, path.parent, notes)) + "\n"
    return load_design(write_file(path, text, inputs=design.paths()))


def _lines(design: Design, folder: Path, notes: Mapping[str, str]) -> Iterator[str]:
    tables = tomllib.loads(design_text(design, folder))
    defaults = default_design(has_signal=True).to_dict()
    defaults["filter"] = {"bulk_delay": 0}
    order = design.require_filter("init").order
    yield f"{_HEAD}\n\nversion = {design.version}"
    for table, (remark, keys) in _TABLES.items():
        yield "\n" + _remarked(f"[{table}]", remark)
        said = {k: v for k, v in tables[table].items() if v != defaults[table].get(k)}
        if table == "filter" and not any(said.get("weights", ())):
            said.pop("weights", None)  # so that the order can be changed alone
        for key in keys | said:
            example, remark = keys.get(key, (None, ""))
            if key in said:
                why = notes.get(f"{table}.{key}") or notes.get(f"{table}.{key}.format")
                yield _remarked(f"{key} = {_toml(said[key])}", f"derived: {why}" if why else remark)
            elif not (design.signal.source and key in ("rms", "plant", "seed")):
                example = [0] * (order + 1) if example is None else example
                yield _remarked(f"# {key} = {_toml(example)}", remark)


def _remarked(line: str, remark: str) -> str:
    return f"{line:<28}  # {' '.join(remark.split())}" if remark else line


def _toml(value: Any) -> str:
    """A value on one line."""
    if isinstance(value, Mapping):
        return "{ " + ", ".join(f"{key} = {_toml(item)}" for key, item in value.items()) + " }"
    if isinstance(value, list):
        return f"[{', '.join(map(_toml, value))}]"
    return tomli_w.dumps({"value": value}).removeprefix("value = ").strip()
