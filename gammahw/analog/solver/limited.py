"""Integrating a model whose parts reach their limits: slew rate, rails or a tanh.

Such a model is a cascade, so its states are solved one after another on a fine grid. Each is a
scalar recurrence, which runs as native code.
"""

import ctypes
import math
from collections.abc import Callable
from dataclasses import replace
from functools import cache

import numpy as np

from gammahw import progress
from gammahw.analog.solver.linear import discretize, operating_point, scan
from gammahw.analog.solver.model import StateSpace as Model
from gammahw.arrays import Floats

_CHUNK_VALUES = 1 << 19

# A state z relaxes to a target t, which is linear over a step. Unlimited it would move by
#   free = pull·(t[n] − z) + lead·(t[n+1] − t[n]),
# which is exact. A hard limit clips that to ±most. A soft one takes most·tanh(free / most), and
# corrects for the state's being elsewhere at mid-step, which makes it of second order.
_KERNEL = """
declare double @tanh(double)

define double @clip(double %x, double %low, double %high) alwaysinline {
  %under = fcmp olt double %x, %low
  %raised = select i1 %under, double %low, double %x
  %over = fcmp ogt double %raised, %high
  %y = select i1 %over, double %high, double %raised
  ret double %y
}

define void @relax(ptr %values, i64 %steps, double %start, double %pull, double %lead,
                   double %most, double %softness, double %low, double %high) {
entry:
  %first = load double, ptr %values
  store double %start, ptr %values
  %least = fneg double %most
  %inverse = fdiv double 1.0, %most
  %is_soft = fcmp ogt double %softness, 0.0
  br label %step
step:
  %n = phi i64 [1, %entry], [%next, %join]
  %z = phi double [%start, %entry], [%after, %join]
  %target = phi double [%first, %entry], [%coming, %join]
  %place = getelementptr double, ptr %values, i64 %n
  %coming = load double, ptr %place
  %gap = fsub double %target, %z
  %rise = fsub double %coming, %target
  %pulled = fmul double %pull, %gap
  %led = fmul double %lead, %rise
  %free = fadd double %pulled, %led
  br i1 %is_soft, label %soft, label %hard
soft:
  %share = fmul double %free, %inverse
  %bent = call double @tanh(double %share)
  %guess = fmul double %bent, %most
  %square = fmul double %bent, %bent
  %slope = fsub double 1.0, %square
  %lost = fsub double %free, %guess
  %weight = fmul double %softness, %slope
  %regained = fmul double %weight, %lost
  %eased = fadd double %guess, %regained
  br label %join
hard:
  %clipped = call double @clip(double %free, double %least, double %most)
  br label %join
join:
  %move = phi double [%eased, %soft], [%clipped, %hard]
  %moved = fadd double %z, %move
  %after = call double @clip(double %moved, double %low, double %high)
  store double %after, ptr %place
  %next = add i64 %n, 1
  %done = icmp eq i64 %n, %steps
  br i1 %done, label %exit, label %step
exit:
  ret void
}
"""


@cache
def _kernel() -> tuple[Callable[..., None], object]:
    """The compiled recurrence, and the engine that owns its code."""
    import llvmlite.binding as llvm

    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    machine = llvm.Target.from_default_triple().create_target_machine()
    module = llvm.parse_assembly(_KERNEL)
    passes = llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options(speed_level=1))
    passes.getModulePassManager().run(module, passes)
    engine = llvm.create_mcjit_compiler(module, machine)
    engine.finalize_object()
    signature = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, *[ctypes.c_double] * 7)
    return signature(engine.get_function_address("relax")), engine


def integrate(model: Model, u: Floats, period: float, count: int) -> Floats:
    """The signals, shaped (..., signals, samples), from the first sample's operating point.

    Each sample takes `count` steps.
    """
    batch, size = model.a.shape[:-2], model.a.shape[-1]
    signals = np.empty((*model.d.shape, len(u)))
    coupled = coupled_states(model)
    states = resting_states(model, coupled, u[0])
    chunk = max(1, _CHUNK_VALUES // (count * size))
    with progress.task("Solving the circuit", len(u) * math.prod(batch)) as advance:
        for start in range(0, max(len(u) - 1, 1), chunk):
            piece = u[start : start + chunk + 1]
            grid = np.arange(max(len(piece) - 1, 1) * count + 1) / count
            fine = np.interp(grid, np.arange(len(piece)), piece)
            for trial in np.ndindex(batch):
                one = model.trial(trial)
                paths = _paths(one, coupled, states[trial], fine, period / count)
                states[trial] = paths[:, -1]
                seen = one.c @ paths[:, ::count][:, : len(piece)] + one.d[:, None] * piece
                signals[trial][:, start : start + len(piece)] = seen + one.level[:, None]
                advance(len(piece) - 1)
    return signals


def coupled_states(model: Model) -> int:
    """How many of the first states load each other, as in a passive ladder. They are linear."""
    columns = np.nonzero(np.triu(model.a, 1))[-1]
    return int(columns.max()) + 1 if len(columns) else 0


def resting_states(model: Model, coupled: int, level: float) -> Floats:
    """The operating point, with each state held within its rails."""
    states = operating_point(model, level)
    for i in range(coupled, states.shape[-1]):
        drive = (model.a[..., i, :i] * states[..., :i]).sum(axis=-1)
        target = -(drive + model.b[..., i] * level + model.drift[..., i]) / model.a[..., i, i]
        states[..., i] = np.clip(target, *model.rails[i])
    return states


def _paths(model: Model, coupled: int, start: Floats, fine: Floats, step: float) -> Floats:
    """Every state of one trial along the fine grid."""
    relax, _ = _kernel()
    paths = np.empty((len(start), len(fine)))
    if coupled:
        ladder = replace(model, a=model.a[:coupled, :coupled], b=model.b[:coupled])
        flow, now, then = discretize(ladder, step)
        pushes = np.vstack([start[:coupled], fine[:-1, None] * now + fine[1:, None] * then])
        paths[:coupled] = scan(flow, pushes).T
    for i in range(coupled, len(start)):
        rate, path = -model.a[i, i], paths[i]
        np.multiply(fine, model.b[i] / rate, out=path)
        path += model.drift[i] / rate
        for j in np.flatnonzero(model.a[i, :i]):
            path += model.a[i, j] / rate * paths[j]
        pull = -math.expm1(-rate * step)
        limits = (model.slew[i] * step, model.soft[i] * rate * step / 2, *model.rails[i])
        relax(path.ctypes.data, len(fine) - 1, start[i], pull, 1 - pull / (rate * step), *limits)
    return paths
