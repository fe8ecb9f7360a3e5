"""Turns LLVM text into a function of this process.

`GAMMAHW_CPU` names a processor to compile for instead of this one, such as `x86-64`, which has no
AVX2. `GAMMAHW_DUMP` names a folder that receives the LLVM text and the assembly of each kernel.
"""

import ctypes
import os
import threading
import zlib
from collections.abc import Callable
from dataclasses import dataclass
from functools import cache, lru_cache

import llvmlite.binding as llvm

from gammahw.files import write_files

_SIGNATURE = ctypes.CFUNCTYPE(None, ctypes.c_void_p, ctypes.c_int64, ctypes.c_void_p)
_lock = threading.Lock()


@dataclass(frozen=True)
class Target:
    cpu: str
    features: str
    lanes: int
    """32-bit lanes in a vector register."""


@cache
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


@lru_cache(maxsize=128)
def compile_function(text: str) -> Callable[[int, int, int], None]:
    """The function `run` of a module. Calls to it release the GIL."""
    with _lock:
        chosen = target()
        machine = llvm.Target.from_triple(llvm.get_process_triple()).create_target_machine(
            chosen.cpu, chosen.features, opt=2, jit=True
        )
        module = llvm.parse_assembly(text, llvm.create_context())
        module.triple, module.data_layout = machine.triple, str(machine.target_data)
        module.verify()
        # The text is already vector code, so a few clean-ups do what the full pipeline would.
        passes = llvm.create_new_module_pass_manager()
        passes.add_sroa_pass()
        passes.add_instruction_combine_pass()
        passes.add_aggressive_dce_pass()
        passes.run(module, llvm.create_pass_builder(machine, llvm.create_pipeline_tuning_options()))
        if folder := os.environ.get("GAMMAHW_DUMP"):
            stem = f"kernel-{zlib.crc32(text.encode()):08x}"
            assembly = machine.emit_assembly(module.clone())
            write_files(folder, {f"{stem}.ll": str(module), f"{stem}.s": assembly})
        engine = llvm.create_mcjit_compiler(module, machine)
        engine.finalize_object()
        function = _SIGNATURE(engine.get_function_address("run"))
    function.engine = engine  # type: ignore[attr-defined]  # the code lives as long as this does
    return function
