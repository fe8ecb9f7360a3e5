"""Seeded random graphs over every operation, shape and width."""

import math
import operator
from dataclasses import replace

import numpy as np

from gammahw.graph import functions
from gammahw.graph.formats import ROUNDINGS, Format, Quantizer
from gammahw.graph.graph import Graph
from gammahw.graph.nodes import concatenate, enabled, maximum, minimum, select, sign

SHAPES = [(), (), (1,), (2,), (3,), (5,), (9,), (17,), (2, 3), (3, 1), (1, 4), (2, 2, 3)]
NUMBERS = [0, 0, 1, 1, -1, 2, 3, -0.5, 0.375, -1.25, 100, 2.0**-9]
MOST_ELEMENTS = 24
MOST_DEPTH = 3
"""Exact operations between casts. Three products of 32-bit words already have 256 bits."""


class RandomGraph:
    """`graph` has some ports and registers, then `steps` random operations, all observed."""

    def __init__(self, seed, steps=10):
        self.random = np.random.default_rng(seed)
        self.quantizers, self.tabulated, self.depths, self.count = {}, set(), {}, 0
        self.widest = self.pick([4, 8, 16, 32, 32])
        self.graph = graph = Graph("random", self.quantizers)
        self.pool = [graph.input(port, self.signal(), self.pick(SHAPES)) for port in "ab"]
        self.flags = [graph.control("flag")]
        self.registers = [self.stored(variable=True) for _ in range(2)]
        self.pool += self.registers
        makers = [getattr(self, name) for name in dir(self) if name.startswith("make_")]
        for _ in range(steps):
            self.keep(self.pick(makers)())
        for register in self.registers:
            self.update(register)
        read = {arg for node in graph.nodes for arg in node.args}
        for node in [*self.registers, *(node for node in self.pool if node not in read)]:
            graph.output(self.name("out") + "_", node if node.signal else self.cast(node))

    def variant(self, seed):
        """The graph with other formats and roundings, which one kernel can still run."""
        other, quantizers = RandomGraph.__new__(RandomGraph), dict(self.quantizers)
        other.random, other.widest = np.random.default_rng([seed, 1]), self.widest
        for name, old in self.quantizers.items():
            if name not in self.tabulated:
                form = other.format(signed=old.format.signed)
                mode = old.rounding if old.rounding == "stochastic" else other.pick(ROUNDINGS[:-1])
                quantizers[name] = replace(old, format=form, rounding=mode)
        return self.graph.with_quantizers(quantizers)

    def inputs(self, *lead):
        """Samples of several sizes, some of them on a coarse grid so that ties occur."""
        found = {"flag": self.random.integers(0, 2, lead).astype(float)}
        for port in "ab":
            shape = (*lead, *self.graph.inputs[port].shape)
            values = self.random.normal(size=shape) * 2.0 ** self.random.integers(-4, 4, shape)
            found[port] = np.where(self.random.random(shape) < 0.4, np.rint(values * 8) / 8, values)
        return found

    def pick(self, choices):
        return choices[self.random.integers(len(choices))]

    def chance(self, probability):
        return bool(self.random.random() < probability)

    def name(self, stem):
        self.count += 1
        return f"{stem}{self.count}"

    def format(self, *, signed, most=32):
        bits = int(self.random.integers(2, min(most, self.widest) + 1))
        integer = int(self.random.integers(-2, 6))
        return Format(integer, bits - integer, signed)

    def signal(self, *, tabulated=False, most=32):
        name, form = self.name("s"), self.format(signed=self.chance(0.8), most=most)
        overflow = self.pick(["saturate", "saturate", "wrap"])
        self.quantizers[name] = Quantizer(form, self.pick(ROUNDINGS), overflow, self.chance(0.2))
        if tabulated:
            self.tabulated.add(name)
        return name

    def keep(self, node):
        if self.depth(node) >= MOST_DEPTH:
            node = self.cast(node)
        self.pool.append(node.named(self.name("n")) if self.chance(0.2) else node)

    def depth(self, node):
        if node not in self.depths:
            self.depths[node] = (
                0 if node.signal else 1 + max(map(self.depth, node.args), default=-1)
            )
        return self.depths[node]

    def node(self, shape=None):
        """A node of the pool, the later the likelier, cut or repeated to a shape."""
        node = self.pool[-1 - min(int(self.random.exponential(3)), len(self.pool) - 1)]
        if shape is None or node.shape == shape:
            return node
        size = math.prod(shape)
        if node.size < size:
            node = node.reshape(-1).broadcast((-(-size // node.size), node.size))
        return node.reshape(-1)[:size].reshape(*shape)

    def array(self):
        node = self.node()
        return node if node.shape else self.node(self.pick(SHAPES[2:]))

    def operand(self, shape):
        """Something that broadcasts against a shape: a node or exact numbers."""
        shape = self.pick([shape, shape, (), shape[-1:]])
        return self.random.choice(NUMBERS, shape) if self.chance(0.3) else self.node(shape)

    def cast(self, node, **options):
        return self.graph.cast(self.signal(**options), node)

    def stored(self, *, variable, shape=None):
        values = self.random.normal(size=self.pick(SHAPES) if shape is None else shape)
        bounds = self.pick([None, None, (-0.3, 0.6), (0.0, 2.0)])
        name, signal = self.name("held"), self.signal(tabulated=shape is not None)
        return self.graph.parameter(name, signal, values, bounds=bounds, variable=variable)

    def update(self, register):
        graph, value = self.graph, self.node(register.shape)
        if register.bounds or self.chance(0.6):
            following = graph.add(register, value)
        else:
            following = graph.cast(register.signal, value, name=self.name("site"))
        graph.assign(register, following, enable=self.pick([None, *self.flags]))

    def elementwise(self, a):
        """Any elementwise function of `a`."""
        b, c = self.operand(a.shape), self.operand(a.shape)
        binary = [operator.add, operator.sub, operator.mul, operator.mul, minimum, maximum]
        return self.pick(
            [
                *[lambda: self.pick(binary)(a, b), lambda: self.pick(binary)(b, a)] * 3,
                lambda: -a,
                lambda: sign(a) * b,
                lambda: select(a < b, c, a),
                lambda: select(a > b, 1, 0),
                lambda: enabled(self.pick(self.flags), a),
                lambda: a.times_power_of_two(2.0 ** self.random.integers(-40, 9)),
                lambda: self.scaled(a),
                lambda: self.graph.round(self.signal(), a),
                lambda: self.table(a),
            ]
        )()

    def scaled(self, value):
        level = self.cast(self.node(self.pick([(), value.shape])))
        exponent = level.exponent(int(self.random.integers(-8, 2)), root=self.chance(0.5))
        return value.times_power_of_two(-exponent if self.chance(0.5) else exponent)

    def table(self, value):
        function = self.pick([functions.tanh, functions.logistic])
        address = self.cast(value, tabulated=True, most=6)
        return self.graph.table(self.signal(tabulated=True), function, address)

    def make_elementwise(self):
        return self.narrow(self.elementwise(self.node()))

    make_more = make_still_more = make_elementwise

    def narrow(self, node):
        """A rounding has a signal but not its range, so it is not left to stand for a cast."""
        return self.cast(node) if node.name.endswith("_rounded") else node

    def make_cast(self):
        return self.cast(self.node())

    def make_constant_arithmetic(self):
        first = self.graph.constant(self.random.choice(NUMBERS, self.pick(SHAPES)))
        return self.narrow(self.elementwise(first))

    def make_coefficients(self):
        held = self.stored(variable=False)
        return (self.cast(held) if self.chance(0.5) else held) * self.node(held.shape)

    def make_view(self):
        node = self.array()
        keys = [0, -1, slice(None, None, -1), slice(None, None, 2), [0, -1, 0], None]
        if node.shape[0] > 1:
            keys += [slice(1, None), slice(None, -1)]
        return self.pick(
            [
                lambda: node[self.pick(keys)],
                lambda: node[self.pick(keys)],
                lambda: node[..., -1],
                lambda: node.transpose(),
                lambda: node.transpose().reshape(-1),
            ]
        )()

    def make_concatenation(self):
        node = self.array()
        if node.size > MOST_ELEMENTS:
            return node[0]
        axis = int(self.random.integers(len(node.shape)))
        shape = (*node.shape[:axis], self.pick([1, 2]), *node.shape[axis + 1 :])
        parts = (
            [node, self.node(shape)]
            if len(shape) > 1
            else [self.operand(()), node, self.node(shape)]
        )
        joined = concatenate(parts, axis)
        return (
            joined[self.pick([slice(None), slice(1, None), slice(None, -1)])]
            if not axis
            else joined
        )

    def make_sum(self):
        node = self.array()
        if self.chance(0.5):
            node = node * self.node(node.shape)
        return node.sum(int(self.random.integers(len(node.shape))))

    def make_projection(self):
        vector = self.node().reshape(-1)
        matrix = self.stored(variable=False, shape=(self.pick([1, 2, 5]), vector.size))
        total = self.graph.project(matrix, vector)
        return enabled(self.pick([None, *self.flags]), total)

    def make_delay(self):
        value = self.cast(self.node())
        return self.graph.delay(self.name("delay"), value, enable=self.pick([None, *self.flags]))

    def make_delay_line(self):
        return self.graph.delay_line(
            self.name("line"), self.cast(self.node()), self.pick([1, 2, 3, 4, 7])
        )

    def make_decimation(self):
        enable, period = self.pick([None, *self.flags]), self.pick([1, 2, 3])
        self.flags.append(self.graph.decimate(self.name("phase"), period, enable=enable))
        return self.graph.counter(self.name("count"), self.pick([1, 2, 5]), enable=self.flags[-1])

    def make_scan(self):
        first = self.cast(self.node(self.pick([(), (), (1,), (2,), (3,)])))
        inner = []

        def step(value):
            for _ in range(self.pick([1, 2])):
                inner.append(value)
                value = self.elementwise(value)
            inner.append(self.cast(value))
            return self.graph.cast(
                first.signal, self.pick([value, inner[-1]]), name=self.name("site")
            )

        result = self.graph.scan(
            self.name("scan"), first.signal, first, self.pick([1, 2, 3, 5]), step
        )
        self.keep(self.narrow(self.pick(inner)))
        return result
