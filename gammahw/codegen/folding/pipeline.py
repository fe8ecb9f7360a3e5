"""Modulo scheduling: the stage of each node of a loop, and the clocks from one turn to the next."""

from collections import Counter, defaultdict
from itertools import count

from gammahw.codegen.folding import nodes
from gammahw.codegen.folding.nodes import NEVER, Loop, Node
from gammahw.codegen.netlist import is_literal, is_saturation, is_wrap, saturates_to_word
from gammahw.graph import ops

CLOCK = 10
"""The logic that fits in one clock. A level of LUTs counts 2, and a carry chain 6."""


def pipeline(loop: Loop, multipliers: int) -> None:
    """Give a loop the shortest interval that its multipliers, RAM ports and scans allow."""
    demand = Counter(filter(None, map(_resource, loop.nodes)))
    supply = {resource: multipliers if resource == "multiplier" else 1 for resource in demand}
    least = max((-(-demand[each] // supply[each]) for each in demand), default=1)
    for interval in count(least) if loop.turns > 1 else [NEVER]:
        loop.interval = interval
        stages = _Stages(loop, supply)
        stages.place_early()
        stages.move_late()
        if stages.feedback_arrives():
            return


def _resource(node: Node) -> object:
    """What a node shares with others: a multiplier, or the one read port of a RAM."""
    if isinstance(node, nodes.Product):
        return "multiplier"
    return node.storage if isinstance(node, nodes.Read) else None


def _delay(node: Node) -> int:
    """The logic from a node's arguments to its result, or to its register."""
    op = node.op
    match node:
        case nodes.Accumulate():
            return 8
        case nodes.Product() if node.sharing > 2:
            return 6
        case nodes.Product() | nodes.Carry() | nodes.Flag():
            return 4
        case nodes.Write() if node.storage.words == 1:
            return 0
        case nodes.Write() | nodes.Read() | nodes.Entry():
            return 2
    if is_saturation(op):
        return 5 if saturates_to_word(op) else CLOCK
    if is_wrap(op) or isinstance(op, ops.Copy | ops.Bit):
        return 0
    if isinstance(op, ops.Less) and is_literal(node.args[1].node.op, 0):
        return 0
    if isinstance(op, ops.Select | ops.And | ops.Xor):
        return 2
    return 6 if isinstance(op, ops.Add | ops.Sub | ops.Less) else CLOCK


class _Stages:
    def __init__(self, loop: Loop, supply: dict[object, int]) -> None:
        self.nodes, self.interval, self.supply = loop.nodes, loop.interval, supply
        self.busy = Counter[tuple[object, int]]()

    def _is_free(self, node: Node, stage: int) -> bool:
        resource = _resource(node)
        return not resource or self.busy[resource, stage % self.interval] < self.supply[resource]

    def _book(self, node: Node, change: int) -> None:
        self.busy[_resource(node), node.stage % self.interval] += change

    def place_early(self) -> None:
        """Each node as soon as its arguments and its resource allow."""
        depth: dict[Node, int] = {}
        for node in self.nodes:
            arrivals = [(0, 0)]
            for source, back in node.inputs():
                if source not in depth:
                    continue
                if back and not source.latency:
                    arrivals.append((source.ready + 1 - back * self.interval, 0))
                else:
                    arrivals.append((source.ready - back * self.interval, depth[source]))
            if isinstance(node, nodes.Write):
                arrivals += [(read.ready - back * self.interval, 0) for read, back in node.after]
            stage, logic = max(arrivals)
            if logic and logic + _delay(node) > CLOCK:
                stage, logic = stage + 1, 0
            while not self._is_free(node, stage):
                stage, logic = stage + 1, 0
            node.stage = stage
            self._book(node, 1)
            depth[node] = 0 if node.latency else logic + _delay(node)

    def move_late(self) -> None:
        """Then each as late as its users allow, so that fewer values wait in registers."""
        users: dict[Node, list[tuple[Node, int]]] = defaultdict(list)
        for node in self.nodes:
            overwrites = node.after if isinstance(node, nodes.Write) else []
            for source, back in (*node.inputs(), *overwrites):
                users[source].append((node, back))
        ahead: dict[Node, int] = {}
        for node in reversed(self.nodes):
            deadlines = [
                (user.stage + back * self.interval - node.latency, 0)
                if node.latency
                else (user.stage + back * self.interval - 1, 0)
                if back
                else (user.stage, -ahead[user])
                for user, back in users[node]
            ]
            stage, slack = min(deadlines, default=(node.stage, 0))
            if slack and _delay(node) - slack > CLOCK:
                stage, slack = stage - 1, 0
            self._book(node, -1)
            while stage > node.stage and not self._is_free(node, stage):
                stage -= 1
            node.stage = max(stage, node.stage)
            self._book(node, 1)
            ahead[node] = _delay(node) - slack

    def feedback_arrives(self) -> bool:
        """Whether each value from an earlier turn is in a register by the time that it is used."""
        return all(
            source.stage + max(source.latency, 1) <= node.stage + back * self.interval
            for node in self.nodes
            for source, back in node.inputs()
            if back
        )
