"""Kernels are compiled as seldom as possible, and their cache can never do harm."""

import os
import stat
import subprocess
import sys
import threading
from concurrent.futures import ThreadPoolExecutor
from dataclasses import replace

import numpy as np
import pytest
from llvmlite.binding import ffi

from gammahw.datapaths.gamma_filter import gamma_filter
from gammahw.engines.native import cache, jit
from gammahw.engines.native.workload import Workload
from gammahw.engines.run import run_variants
from gammahw.graph.lower_fixed import lower_fixed
from tests.engines.helpers import noise, vector_design


@pytest.fixture
def compiled(tmp_path, monkeypatch):
    """The texts that LLVM is given, in a process with no kernels and an empty cache."""
    monkeypatch.setenv("GAMMAHW_CACHE", str(tmp_path))
    jit._loaded.cache_clear()
    texts, real = [], jit._object_code
    monkeypatch.setattr(jit, "_object_code", lambda *args: texts.append(args[0]) or real(*args))
    return texts


def stored(number):
    """What a newly loaded function that stores `number` stores."""
    jit._loaded.cache_clear()
    return stored_by_any(number)


def stored_by_any(number):
    text = f"define void @run(ptr %p) {{ store i64 {number}, ptr %p ret void }}"
    cell = np.int64([0])
    jit.compile_function(text, 1).call(cell.ctypes.data)
    return cell[0]


def entries(folder):
    return sorted(folder.rglob("*.kernel"))


def test_another_process_loads_what_this_one_compiled(compiled):
    assert stored(7) == 7
    script = """
from tests.engines.test_compiling import jit, stored
jit._object_code = None
assert stored(7) == 7
"""
    subprocess.run([sys.executable, "-c", script], check=True)


def test_an_entry_is_for_one_text_processor_and_version(compiled, monkeypatch):
    assert [stored(1), stored(2), stored(1)] == [1, 2, 1] and len(compiled) == 2
    native = jit.target()
    for other in (replace(native, cpu="generic"), replace(native, features="")):
        monkeypatch.setattr(jit, "target", lambda other=other: other)
        assert stored(1) == 1
    monkeypatch.setattr(jit.llvm, "llvm_version_info", (1, 0, 0))
    assert stored(1) == 1 and len(compiled) == 5


@pytest.mark.parametrize("damage", ["empty", "cut", "flipped", "swapped"])
def test_a_damaged_entry_is_replaced(compiled, tmp_path, damage):
    stored(1)
    (entry,) = entries(tmp_path)
    stored(2)
    (other,) = set(entries(tmp_path)) - {entry}
    whole = entry.read_bytes()
    flipped = whole[:100] + bytes([whole[100] ^ 1]) + whole[101:]
    damaged = {"empty": b"", "cut": whole[:-9], "flipped": flipped, "swapped": other.read_bytes()}
    entry.write_bytes(damaged[damage])
    assert [stored(1), stored(1)] == [1, 1] and len(compiled) == 3


@pytest.mark.parametrize("place", ["off", "file", "shelves/.."])
def test_kernels_run_without_a_cache(compiled, tmp_path, monkeypatch, place):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setenv("GAMMAHW_CACHE", place)
    (tmp_path / "file").touch()
    (tmp_path / "shelves").mkdir()
    (tmp_path / "kernels").mkdir(stat.S_IRWXU)
    for shelf in range(cache._SHELVES):
        (tmp_path / "kernels" / f"{shelf:02}").touch()
    assert [stored(1), stored(1)] == [1, 1] and len(compiled) == 2
    assert not entries(tmp_path) and not (tmp_path / "off").exists()


def test_the_cache_is_private_or_unused(compiled, tmp_path, monkeypatch):
    folder = tmp_path / "kernels"
    stored(1)
    assert stat.S_IMODE(folder.stat().st_mode) == 0o700
    folder.chmod(0o770)
    assert stored(1) == 1 and len(compiled) == 2
    folder.chmod(0o700)
    assert stored(1) == 1 and len(compiled) == 2
    monkeypatch.setattr(os, "geteuid", lambda: folder.stat().st_uid + 1)
    assert stored(1) == 1 and len(compiled) == 3


def test_the_cache_is_in_the_users_folder_by_default(compiled, tmp_path, monkeypatch):
    monkeypatch.delenv("GAMMAHW_CACHE")
    for name in ("HOME", "XDG_CACHE_HOME"):
        monkeypatch.setenv(name, str(tmp_path))
    stored(1)
    assert [entry.parts[-4] for entry in entries(tmp_path)] == ["gammahw"]


def test_a_full_cache_drops_what_has_gone_unused_longest(compiled, tmp_path, monkeypatch):
    monkeypatch.setattr(cache, "_SHELVES", 1)
    monkeypatch.setattr(cache, "_SHELF_BYTES", 3 * cache._BLOCK)
    for age, source in enumerate("abc"):
        cache.write(source, source.encode())
        os.utime(cache._entry(source), (age, age))
    (mine := tmp_path / "kernels" / "00" / "notes.txt").write_text("not an entry")
    assert cache.read("a") == b"a"
    cache.write("d", b"d")
    cache.write("too large", bytes(3 * cache._BLOCK))
    assert [cache.read(source) for source in "abcd"] == [b"a", None, b"c", b"d"]
    assert len(entries(tmp_path)) == 3 and mine.exists()


def test_two_threads_generate_code_at_once_and_each_text_once(compiled, monkeypatch):
    emitter, both = ffi.lib.LLVMPY_TargetMachineEmitToMemory, threading.Barrier(2, timeout=30)
    real = emitter._cfn
    monkeypatch.setattr(emitter, "_cfn", lambda *args: (both.wait(), real(*args))[1])
    with ThreadPoolExecutor(4) as pool:
        assert list(pool.map(stored_by_any, [1, 2, 1, 2])) == [1, 2, 1, 2]
    assert len(compiled) == 2


def test_short_jobs_share_one_kernel_whatever_their_formats(compiled):
    design = vector_design("default")
    for bits, rounding in ((5, "floor"), (15, "half-even"), (22, "half-up"), (9, "ceil")):
        keys = {"formats.tap": f"Q1.{bits}", "formats.rounding": rounding}
        run_variants([gamma_filter(design.updated(keys))], noise(50))
    assert len(compiled) == 1


def test_only_long_jobs_get_lanes():
    workload = Workload(lower_fixed(gamma_filter(vector_design("default"))))
    assert workload.lanes(64, 2, compiling=1000) == workload.lanes(2, 2, compiling=0) == 1
    assert workload.lanes(64, 2, compiling=1) == jit.target().lanes
    assert workload.lanes(4, 2, compiling=0) == 2
