"""Turns LLVM text into a function of this process.

`GAMMAHW_CPU` names a processor to compile for instead of this one, such as `x86-64`, which has no
AVX2. `GAMMAHW_DUMP` names a folder that receives the LLVM text and the assembly of each kernel.
"""

import ctypes
import functools
import os
import threading
import zlib
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from queue import Empty, SimpleQueue

import llvmlite
import llvmlite.binding as llvm
from llvmlite.binding import ffi

from gammahw.engines.native import cache
from gammahw.files import write_files

_PASSES = ("sroa", "instruction_combine", "aggressive_dce")
"""The text is already vector code, so a few clean-ups do what the full pipeline would."""
_LEVEL = 2
_idle_machines: SimpleQueue[llvm.TargetMachine] = SimpleQueue()


@dataclass(frozen=True)
class Target:
    cpu: str
    features: str
    lanes: int
    """32-bit lanes in a vector register."""


@functools.cache
def target() -> Target:
    llvm.initialize_native_target()
    llvm.initialize_native_asmprinter()
    if cpu := os.environ.get("GAMMAHW_CPU"):
        return Target(cpu, "", 8 if cpu in ("haswell", "x86-64-v3") else 4)
    try:
        features = llvm.get_host_cpu_features().flatten()
    except RuntimeError:  # llvmlite cannot list the features on every platform
        features = ""
    listed = features.split(",")
    lanes = 16 if "+avx512dq" in listed else 8 if "+avx2" in listed else 4
    return Target(llvm.get_host_cpu_name(), features, lanes)


@dataclass(frozen=True)
class Compiled:
    """A function in machine code, which lives as long as this does. Calls release the GIL."""

    call: Callable[..., None]
    address: int
    engine: llvm.ExecutionEngine


def compile_function(text: str, arguments: int) -> Compiled:
    """The function `run` of a module. Each of its arguments is a pointer or a 64-bit integer.

    Threads compile different texts side by side, and one text only once.
    """
    with _lock_of(text):
        return _loaded(text, arguments)


@functools.lru_cache(maxsize=128)
def _lock_of(text: str) -> threading.Lock:
    return threading.Lock()


@functools.lru_cache(maxsize=128)
def _loaded(text: str, arguments: int) -> Compiled:
    dump = os.environ.get("GAMMAHW_DUMP")
    versions = llvmlite.__version__, llvm.llvm_version_info
    source = f"{target(), llvm.get_process_triple(), versions, _PASSES, _LEVEL}\n{text}"
    if dump or (code := cache.read(source)) is None:
        cache.write(source, code := _object_code(text, dump))
    engine = llvm.create_mcjit_compiler(llvm.parse_assembly(""), _new_machine())
    engine.add_object_file(llvm.ObjectFileRef.from_data(code))
    engine.finalize_object()
    address = engine.get_function_address("run")
    call = ctypes.CFUNCTYPE(None, *[ctypes.c_void_p] * arguments)(address)
    return Compiled(call, address, engine)


def _object_code(text: str, dump: str | None) -> bytes:
    with (
        _own_machine() as machine,
        llvm.create_context() as context,
        llvm.parse_assembly(text, context) as module,
    ):
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        with (
            llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()) as builder,
            llvm.create_new_module_pass_manager() as passes,
        ):
            for name in _PASSES:
                getattr(passes, f"add_{name}_pass")()
            passes.run(module, builder)
        if dump:
            stem = f"kernel-{zlib.crc32(text.encode()):08x}"
            with module.clone() as copy:
                assembly = machine.emit_assembly(copy)
            write_files(dump, {f"{stem}.ll": str(module), f"{stem}.s": assembly})
        return _emitted(machine, module)


def _new_machine() -> llvm.TargetMachine:
    chosen = target()
    return llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
        chosen.cpu, chosen.features, opt=_LEVEL, jit=True
    )


@contextmanager
def _own_machine() -> Iterator[llvm.TargetMachine]:
    """A code generator that no other thread is using. One that has run before starts sooner."""
    try:
        machine = _idle_machines.get_nowait()
    except Empty:
        machine = _new_machine()
    yield machine
    _idle_machines.put(machine)


def _emitted(machine: llvm.TargetMachine, module: llvm.ModuleRef) -> bytes:
    """`machine.emit_object(module)`, which is most of a compilation, outside llvmlite's lock.

    That lock admits one thread to LLVM at a time. LLVM itself asks only that threads share no
    context and no target machine.
    """
    locked = ffi.lib.LLVMPY_TargetMachineEmitToMemory
    with ffi.OutputString() as error:
        buffer = getattr(locked, "_cfn", locked)(machine, module, 1, error)
        if not buffer:
            raise RuntimeError(str(error))
    try:
        start, size = ffi.lib.LLVMPY_GetBufferStart(buffer), ffi.lib.LLVMPY_GetBufferSize(buffer)
        return ctypes.string_at(start, size)
    finally:
        ffi.lib.LLVMPY_DisposeMemoryBuffer(buffer)
