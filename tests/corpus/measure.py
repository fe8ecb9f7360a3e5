"""What the corpus records of a case: verdicts, losses, steps, formats and costs, as plain data."""

import math
import time

import numpy as np

import gammahw
from gammahw.datapaths.network import NetworkCore
from gammahw.design.model import Model, Scaling
from gammahw.graph.cost import cost


def verified(case):
    """The outcome of `verify`, with the cost of the design that it completes."""
    result, record = _run(gammahw.verify, case)
    model = _stand_in_model(result.design)
    core = NetworkCore.of(model) if model else result.assessment.datapath.core
    found = cost(core.graph(result.design))
    return record | {"area": found.area, "register_bits": found.register_bits}


def optimized(case):
    """The outcome of `optimize`, with the area of the best uniform word if there is one."""
    result, record = _run(gammahw.optimize, case)
    data = result.data()
    uniform = data["uniform"] or {}
    return record | {
        "found": data["found"],
        "area": data["cost"]["area"],
        "register_bits": data["cost"]["register_bits"],
        "loss_db": _rounded(data["options"][0].get("loss_db")) if data["options"] else None,
        "uniform_area": uniform.get("area"),
        "uniform_bits": uniform.get("bits"),
    }


COMMANDS = {"verify": verified, "optimize": optimized}


def _run(command, case):
    signals, start = case.signals(), time.process_time()
    result = command(case.design, **signals)
    design = result.design.to_dict()
    adapt = design.get("adapt", {})
    return result, {
        # As 0.1.0 meant it: a check that could not be judged shows in `statuses` alone.
        "passed": all(check.status != "fail" for check in result.checks),
        "statuses": {check.name: check.status for check in result.checks},
        "values": {check.name: _rounded(check.value) for check in result.checks},
        "steps": {key: adapt[key] for key in ("weight_step", "mu_step") if key in adapt},
        "formats": {name: str(signal.format) for name, signal in result.design.formats.signals},
        "cpu_seconds": round(time.process_time() - start, 1),
    }


def _stand_in_model(design):
    """Any model of a network's shape, so that only the formats decide the cost."""
    network = design.network
    if network is None:
        return None
    arrays = {name: np.full(shape, 0.3) for name, shape in network.shapes().items()}
    return Model(
        network, arrays, Scaling.identity(network.inputs), Scaling.identity(network.outputs)
    )


def _rounded(value):
    if value is None or not math.isfinite(value):
        return None
    return float(f"{value:.4g}")
