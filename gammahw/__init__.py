"""Take a gamma memory from equation to circuit and to bit-true fixed-point hardware.

Public names load on first use, so importing the package costs almost nothing.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "Check": "results",
    "Design": "design",
    "Format": "graph.formats",
    "GammaError": "errors",
    "InputError": "errors",
    "Result": "results",
    "Signal": "signals.signal",
    "ToolError": "errors",
    "Trace": "traces",
    "build": "commands.build",
    "check": "commands.check",
    "circuit": "commands.circuit",
    "convert_memory": "memories.convert",
    "figures": "report.write",
    "firmware": "commands.firmware",
    "fit": "commands.fit",
    "init": "commands.init",
    "load_design": "commands.loading",
    "mu_range": "analog.topologies.registry",
    "netlist": "commands.netlist",
    "optimize": "commands.optimize",
    "papers": "commands.papers",
    "read_signal": "signals.read",
    "read_table": "signals.read",
    "render_html": "report.write",
    "rtl": "commands.rtl",
    "save_design": "design",
    "simulate": "commands.simulate",
    "study": "commands.study",
    "sweep": "commands.sweep",
    "tolerance": "commands.tolerance",
    "train": "commands.train",
    "verify": "commands.verify",
    "write_report": "report.write",
}

__all__ = sorted(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'gammahw' has no attribute {name!r}")
    value = globals()[name] = getattr(import_module(f"gammahw.{_HOMES[name]}"), name)
    return value


def __dir__() -> list[str]:
    return __all__
