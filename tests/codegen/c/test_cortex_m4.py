"""Generated C on a Cortex-M4, in the Unicorn emulator: the same bits, and how many instructions."""

from collections import Counter

import pytest

import gammahw
from gammahw.files import write_files
from gammahw.tools import run_tool
from tests.engines.helpers import vector_design

pytestmark = pytest.mark.long

FLASH, RAM, SIZE, EXIT = 0x0800_0000, 0x2000_0000, 1 << 20, 0x080F_FFF0
BUILD = (
    "arm-none-eabi-gcc -std=c99 -O2 -mcpu=cortex-m4 -mthumb -ffreestanding -nostdlib "
    f"-DGAMMA_FILTER_NO_MAIN -Wl,-Ttext={FLASH:#x},-Tbss={RAM:#x},-e,gamma_filter_self_test "
    "-o test.elf gamma_filter.c gamma_filter_test.c memory.c -lgcc"
)
MEMORY = """
#include <stddef.h>
void *memset(void *to, int value, size_t n) { while (n--) ((char *)to)[n] = value; return to; }
void *memcpy(void *to, const void *from, size_t n)
{
    while (n--) ((char *)to)[n] = ((const char *)from)[n];
    return to;
}
"""


def run_self_test(folder, *options):
    """Its result, and the instructions of each call of the step with all that this calls."""
    from unicorn import UC_ARCH_ARM, UC_HOOK_BLOCK, UC_MODE_MCLASS, UC_MODE_THUMB, Uc, arm_const

    def tool(*command):
        done = run_tool(command, folder=folder, timeout=300)
        assert done.returncode == 0, done.stdout
        return done.stdout

    write_files(folder, {"memory.c": MEMORY})
    tool(*BUILD.split(), *options)
    tool("arm-none-eabi-objcopy", "-O", "binary", "test.elf", "test.bin")
    rows = map(str.split, tool("arm-none-eabi-nm", "test.elf").splitlines())
    symbols = {row[2]: int(row[0], 16) for row in rows if len(row) == 3}
    image = (folder / "test.bin").read_bytes()

    core = Uc(UC_ARCH_ARM, UC_MODE_THUMB | UC_MODE_MCLASS)
    core.ctl_set_cpu_model(arm_const.UC_CPU_ARM_CORTEX_M4)
    core.mem_map(FLASH, SIZE)
    core.mem_map(RAM, SIZE)
    core.mem_write(FLASH, image)
    core.reg_write(arm_const.UC_ARM_REG_SP, RAM + SIZE)
    core.reg_write(arm_const.UC_ARM_REG_LR, EXIT | 1)
    calls, back = [], None

    def on_block(core, address, size, _):
        nonlocal back
        if address == symbols["gamma_filter_step"]:
            calls.append(Counter())
            back = core.reg_read(arm_const.UC_ARM_REG_LR) & ~1
        elif address == back:
            back = None
        if back:
            calls[-1][address - FLASH, size] += 1

    core.hook_add(UC_HOOK_BLOCK, on_block)
    core.emu_start(symbols["gamma_filter_self_test"] | 1, EXIT)
    lengths = {block: instructions(image, *block) for block in set().union(*calls)}
    counts = [sum(lengths[block] * times for block, times in call.items()) for call in calls]
    return core.reg_read(arm_const.UC_ARM_REG_R0), counts


def instructions(image, start, size):
    """The Thumb instructions in a block, IT and those that it skips among them."""
    count, at = 0, start
    while at < start + size:
        at += 4 if image[at + 1] >> 3 > 0b11100 else 2
        count += 1
    return count


def test_the_benchmark_takes_at_most_570_instructions_a_sample(tmp_path):
    result = gammahw.firmware(vector_design("benchmark"), tools=False)
    result.save(tmp_path)
    wrong, counts = run_self_test(tmp_path)
    print(f"{min(counts)} to {max(counts)} instructions a sample")
    assert wrong == 0
    assert len(counts) == len(result.self_test.vectors)
    assert result.cost.multiplications < min(counts) <= max(counts) <= 570

    source = tmp_path / "gamma_filter.c"
    source.write_text(result.source.replace("(weight_sum, 24)", "(weight_sum, 23)"))
    assert run_self_test(tmp_path)[0] > 0


@pytest.mark.parametrize("name", ["edge-wide", "floor-wrap", "tap-delay"])
def test_other_designs_give_the_same_bits(name, tmp_path):
    gammahw.firmware(vector_design(name), samples=64, tools=False).save(tmp_path)
    assert run_self_test(tmp_path)[0] == 0
