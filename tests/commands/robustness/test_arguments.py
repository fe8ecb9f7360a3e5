"""Odd arguments get a short refusal, from Python and from the command line."""

import inspect
import pickle
import shlex
from abc import ABC, abstractmethod
from collections.abc import Mapping, Sequence
from dataclasses import dataclass
from typing import Protocol, runtime_checkable

import numpy as np
import pytest

import gammahw
from gammahw.arguments import checked
from gammahw.files import PathLike
from tests.cli.helpers import run_cli
from tests.commands.robustness.helpers import FILTER, MEMORY, NETWORK, saved

FUNCTIONS = [name for name in gammahw.__all__ if name.islower()]


@checked
def taking(
    count: int | None = None,
    *,
    gains: Sequence[float] = (),
    names: Sequence[str] = (),
    ties: Mapping[str, int] | None = None,
    path: PathLike = "",
    flag: bool = False,
):
    return locals()


@pytest.mark.parametrize(
    ("name", "given", "taken"),
    [
        ("count", 1e6, 1_000_000),
        ("count", 1e20, 10**20),
        ("count", np.int32(3), 3),
        ("gains", np.array(2.0), [2.0]),
        ("gains", 2.0, [2.0]),
        ("gains", np.array([0.5, 2], np.float32), [0.5, 2.0]),
        ("names", "mu", ["mu"]),
        ("names", iter("ab"), ["a", "b"]),
        ("ties", {"a": 2.0}, {"a": 2}),
        ("flag", np.True_, True),
    ],
)
def test_a_value_that_means_one_thing_is_taken(name, given, taken):
    assert repr(taking(**{name: given})[name]) == repr(taken)


@pytest.mark.parametrize(
    ("name", "given", "words"),
    [
        *(("count", odd, "a whole number") for odd in (2.5, np.nan, np.inf, "3", True, [1])),
        *(("gains", odd, "a list, each item a number") for odd in ("12", None, True, 1j)),
        ("gains", [10**400], "a list, each item a number"),
        ("ties", {"a": 0.5}, "a dictionary, each value a whole number"),
        ("path", 5, "a path"),
        ("flag", "no", "True or False"),
    ],
)
def test_any_other_is_refused_by_name(name, given, words):
    with pytest.raises(gammahw.InputError, match=f"^{name} must be {words}, not .{{1,50}}$"):
        taking(**{name: given})


class Shape(ABC):
    @abstractmethod
    def area(self): ...


@runtime_checkable
class HasArea(Protocol):
    def area(self): ...


class StaticallyHasArea(Protocol):
    def area(self): ...


@dataclass
class Square(Shape):
    side: "NotImported"  # noqa: F821

    def area(self):
        return self.side**2


@pytest.mark.parametrize("kind", [Square, Shape, HasArea])
def test_an_instance_of_any_class_is_passed_on_as_it_is(kind):
    @checked
    def taking_one(shape: kind | PathLike | None):
        return shape

    square = Square(2)
    assert taking_one(square) is square
    with pytest.raises(gammahw.InputError, match=f"^shape must be a {kind.__name__} or a path"):
        taking_one({"side": 2})


@pytest.mark.parametrize("hint", [StaticallyHasArea, "NotImported", np.typing.ArrayLike | None])
def test_a_hint_that_cannot_be_checked_is_left_to_the_function(hint):
    @checked
    def taking_one(value: hint):
        return value

    square = Square(2)
    assert taking_one(square) is square


@pytest.mark.parametrize("name", FUNCTIONS)
def test_every_public_function_checks_its_arguments_and_pickles(name):
    function = getattr(gammahw, name)
    parameters = inspect.signature(function).parameters.values()
    with pytest.raises(gammahw.InputError, match=r"^\w+ must be .*, not 5$"):
        function(*[5] * max(sum(p.default is p.empty for p in parameters), 1))
    assert pickle.loads(pickle.dumps(function)) is function


@pytest.mark.parametrize(
    "line",
    [
        "verify FOLDER",
        "verify FILTER --input FOLDER",
        "verify FILTER --input MEMORY",
        "init FOLDER/new.toml --order 0",
        "simulate FILTER -o FOLDER",
        "simulate FILTER -o FOLDER/t.csv --samples -1",
        "simulate FILTER -o FOLDER/t.csv --record =",
        "circuit NETWORK",
        "netlist NETWORK",
        "netlist MEMORY --samples 0",
        "netlist MEMORY -o MEMORY",
        "tolerance NETWORK",
        "tolerance MEMORY --trials 0",
        "tolerance MEMORY --seed -1",
        "study FILTER --seeds 0",
        "study FILTER --max-loss-db nan",
        "optimize FILTER --level inf",
        "optimize FILTER --cost nan",
        "sweep NETWORK --set filter.mu=0.5",
        "sweep FILTER --set filter.mu=nan",
        "sweep FILTER --set filter.mu=0.5 --seeds -1",
        "train FILTER",
        "train NETWORK --seed -1",
        "train NETWORK --start FOLDER",
        "rtl FILTER --export nan",
        "check FILTER",
        "check FILTER --trace FILTER --timeout nan",
        "check FILTER --trace FILTER --junit FILTER",
        "papers --seeds 0",
    ],
)
def test_an_odd_command_is_one_short_line_and_status_2(line, tmp_path):
    paths = {"FOLDER": tmp_path}
    for name, design in (("FILTER", FILTER), ("NETWORK", NETWORK), ("MEMORY", MEMORY)):
        paths[name] = saved(tmp_path / name.lower(), design)
    for name, path in paths.items():
        line = line.replace(name, shlex.quote(str(path)))
    status, stdout, stderr = run_cli(*shlex.split(line))
    assert (status, stdout) == (2, "") and 0 < len(stderr.splitlines()[-1]) < 400
