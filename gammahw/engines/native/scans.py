"""A scan as a loop over its rows, so that its code is as short at any length."""

from collections.abc import Collection, Sequence

from gammahw.engines.native.ir import Reg
from gammahw.engines.native.lanes import Array
from gammahw.engines.native.primitives import Primitives
from gammahw.graph.ops import Op


def scan(primitives: Primitives, body: Sequence[Op], wanted: Collection[Op]) -> None:
    """Write the loop for `body`, and leave those of its arrays that are `wanted` in `values`.

    Vectors cannot be indexed at run time, so whole arrays pass in and out through the stack.
    """
    lanes, function, values = primitives.lanes, primitives.function, primitives.values
    previous, *steps, end = body
    rows, size = end.shape[0], end.size // end.shape[0]
    outside = dict.fromkeys(arg for op in body[1:] for arg in op.args if arg not in body)
    taken = [arg for arg in outside if arg.shape]
    given = [op for op in body if op in wanted]
    buffers = {
        op: function.buffer(primitives.scalar(op), op.size * lanes.runs) for op in taken + given
    }
    for op in taken:
        lanes.store(values[op], buffers[op])
    scalar = primitives.scalar(previous)
    carried = list(map(function.variable, lanes.resize(values[previous.args[0]], scalar).parts))

    with function.loop(0, rows) as index:
        offset = function.binary("mul", index, size * lanes.runs)

        def place(op: Op) -> Reg:
            return function.at(buffers[op], offset, primitives.scalar(op))

        row = {op: values[op] for op in outside}
        row |= {op: lanes.load(place(op), size, primitives.scalar(op)) for op in taken}
        row[previous] = Array(size, [variable.get() for variable in carried])
        for op in (*steps, end):
            row[op] = primitives.computed(op, *(row[arg] for arg in op.args))
        for variable, part in zip(carried, lanes.resize(row[end], scalar).parts, strict=True):
            variable.set(part)
        for op in given:
            lanes.store(row[op], place(op))
    for op in given:
        values[op] = lanes.load(buffers[op], op.size, primitives.scalar(op))
