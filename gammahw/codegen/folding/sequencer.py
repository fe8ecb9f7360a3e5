"""The control of a folded module: the count of its clocks, and the turns of each loop."""

from collections.abc import Iterator, Mapping

from gammahw.codegen.constants import in_rows, literal, typed
from gammahw.codegen.folding import nodes
from gammahw.codegen.folding.nodes import Loop
from gammahw.codegen.folding.schedule import Schedule
from gammahw.codegen.folding.tasks import Storage
from gammahw.codegen.layout import Names
from gammahw.codegen.text import indented


class Sequencer:
    """`step` counts the clocks of a sample, and `at_N` is high on its clock N.

    Args:
        schedule: What it runs.
        names: The module's identifiers.
        registers: The name of each storage.
        cleared: The words that each RAM of state must be given after a reset, at most.
    """

    def __init__(
        self, schedule: Schedule, names: Names, registers: Mapping[Storage, str], cleared: int
    ) -> None:
        self.schedule, self.names, self.cleared = schedule, names, cleared
        self.bits = schedule.last.bit_length()
        self.clear_bits = (cleared - 1).bit_length()
        stored = schedule.tasks.stored
        self._guards = {skip.at: registers[stored[skip.guard.enable]] for skip in schedule.skips}
        self._flags: dict[int, str] = {}

    def at(self, clock: int) -> str:
        """A register that is high on that clock."""
        if clock not in self._flags:
            self._flags[clock] = self.names.fresh(f"at_{clock}")
        return self._flags[clock]

    def before(self, clock: int) -> str:
        """A condition that holds on the clock before, if that clock is to come."""
        if clock == 0:
            return "take"
        if clock - 1 in self._guards:
            return f"({self._is(clock - 1)} && {self._guards[clock - 1]})"
        return self._flags.get(clock - 1, self._is(clock - 1))

    def _is(self, clock: int) -> str:
        return f"step == {self._number(clock)}"

    def _number(self, clock: int) -> str:
        return literal(clock, self.bits, signed=False)

    def lines(self) -> Iterator[str]:
        last, flags = self.schedule.last, sorted(self._flags.items())
        yield "// The sequence"
        yield f"logic{typed(self.bits, signed=False)} step;  // the clock of the schedule"
        yield "logic busy;"
        yield from (f"logic {row};" for row in in_rows([name for _, name in flags], ", ", 8))
        if self.cleared:
            yield "logic clearing;  // after a reset, while the RAMs take their first values"
            yield f"logic{typed(self.clear_bits, signed=False)} cleared;"
        yield f"assign in_ready = !rst && !busy{' && !clearing' if self.cleared else ''};"
        yield "wire take = in_valid && in_ready;"
        yield "always_ff @(posedge clk) begin"
        yield f"  if (rst) step <= {self._number(last)};"
        yield "  else if (take) step <= '0;"
        for skip in self.schedule.skips:
            test = f"{self._is(skip.at)} && !{self._guards[skip.at]}"
            yield f"  else if ({test}) step <= {self._number(skip.to)};"
        yield f"  else if (busy) step <= step + {self._number(1)};"
        yield f"  busy <= !rst && (take || (busy && step != {self._number(last - 1)}));"
        yield from (f"  {name} <= !rst && {self.before(clock)};" for clock, name in flags)
        if self.cleared:
            end, one = (literal(n, self.clear_bits, signed=False) for n in (self.cleared - 1, 1))
            yield f"  clearing <= rst || (clearing && cleared != {end});"
            yield "  if (rst) cleared <= '0;"
            yield f"  else if (clearing) cleared <= cleared + {one};"
        yield "end"


class Turns:
    """The control of one loop: which of its stages hold a turn, and the counters of each stage."""

    def __init__(self, loop: Loop, name: str, sequencer: Sequencer) -> None:
        self.loop, self.name, self.sequencer = loop, name, sequencer
        self._stages = 1
        self._counters: dict[tuple[int, int, int, int, int], str] = {}

    def active(self, stage: int) -> str:
        """A bit that is high while a turn is at a stage."""
        if self.loop.turns == 1:
            return self.sequencer.at(self.loop.start + stage)
        self._stages = max(self._stages, stage + 1)
        return f"{self.name}[{stage}]"

    def counter(self, node: nodes.Counter, stage: int) -> str:
        """The register that has a counter's value for the turn at a stage.

        It counts at the last stage of an interval, and so serves all the stages of that interval.
        """
        interval = self.loop.interval
        stage = min(stage - stage % interval + interval - 1, self.loop.depth)
        return self._counter(stage, node.op.width, node.first, node.step, node.jump)

    def _counter(self, stage: int, bits: int, *numbers: int) -> str:
        first, step, jump = (number % (1 << bits) for number in numbers)
        key = stage, bits, first, step, jump
        if key not in self._counters:
            self._counters[key] = self.sequencer.names.fresh(self._wanted(stage, first))
            if jump != step:
                self._column(stage)
        return self._counters[key]

    def _wanted(self, stage: int, first: int) -> str:
        """A counter is called after its stage, and after its first value if that is not 0."""
        return f"{self.name}_index{stage}" + (f"_from{first}" if first else "")

    def _column(self, stage: int) -> tuple[str, int]:
        columns = self.loop.columns
        bits = (columns - 1).bit_length()
        return self._counter(stage, bits, 0, 1, 1 - columns), bits

    def lines(self) -> Iterator[str]:
        loop, name = self.loop, self.name
        if loop.turns == 1:
            return
        bits, closing = (loop.turns - 1).bit_length(), loop.interval - 1
        turn, last = self._counter(closing, bits, 0, 1, 1), literal(loop.turns - 1, bits, False)
        again = f"{self.active(closing)} && {turn} != {last}"
        yield f"logic [{self._stages - 1}:0] {name};  // bit s is high while a turn is at stage s"
        updates = []
        for (stage, bits, first, step, jump), counter in sorted(self._counters.items()):
            yield f"logic{typed(bits, signed=False)} {counter};"
            change = literal(step, bits, signed=False)
            if jump != step:
                column, width = self._column(stage)
                ends = f"{column} == {literal(loop.columns - 1, width, signed=False)}"
                change = f"({ends} ? {literal(jump, bits, signed=False)} : {change})"
            updates += [
                f"if (!busy) {counter} <= {literal(first, bits, signed=False)};",
                f"else if ({self.active(stage)}) {counter} <= {counter} + {change};",
            ]
        yield f"wire {name}_begins = {self.sequencer.before(loop.start)} || ({again});"
        earlier = f"{name}[{self._stages - 2}:0], " if self._stages > 1 else ""
        yield "always_ff @(posedge clk) begin"
        yield from indented([f"{name} <= rst ? '0 : {{{earlier}{name}_begins}};", *updates])
        yield "end"
