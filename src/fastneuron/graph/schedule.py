"""The order in which nodes run, and the buffer slot that holds each one's values."""

from itertools import count
from typing import NamedTuple

from .node import Node, ordered, rebuilt, uses_of
from .ops import OPS

IN_PLACE = ("activation", "softmax", "log_softmax", "mirror", "argmax", "last_argmax")


class Step(NamedTuple):
    node: Node
    operands: list[int]  # their slots, which for a constant mean nothing
    result: int
    spare: int  # holds nothing that is needed during this step
    frees: bool  # whether it is the last to read its first operand


class Schedule(NamedTuple):
    """The input begins in slot 0. A chain needs one more."""

    steps: list[Step]
    slots: int

    @property
    def widest(self) -> int:
        return max(step.node.width for step in self.steps)


def scheduled(output: Node) -> Schedule:
    nodes = _with_copies(output)
    unread, fresh = uses_of(nodes), count(1)
    slot_of = {node: 0 for node in nodes if not node.operands}
    free: list[int] = []
    steps = []
    for node in (node for node in nodes if node.operands):
        spare = free.pop() if free else next(fresh)
        operands = [slot_of[each] for each in node.operands]
        slot_of[node] = operands[0] if OPS[node.op].kernel in IN_PLACE else spare
        done = set()
        for each in node.operands:
            unread[each] -= 1
            if not unread[each] and each.op != "constant":
                done.add(slot_of[each])
        free += sorted((done | {spare}) - {slot_of[node]})
        steps.append(Step(node, operands, slot_of[node], spare, not unread[node.operands[0]]))
    return Schedule(steps, next(fresh))


def _with_copies(output: Node) -> list[Node]:
    """An op that works in place gets a copy of the input, or of values that others read too."""
    nodes = ordered(output if output.operands else output.then("identity"))
    uses = uses_of(nodes)

    def copies(node: Node) -> bool:
        is_in_place = OPS[node.op].kernel in IN_PLACE
        return is_in_place and (node.operands[0].op == "input" or uses[node.operands[0]] > 1)

    if not any(map(copies, nodes)):
        return nodes
    return ordered(rebuilt(output, lambda n, x: n.on([x[0].then("identity")] if copies(n) else x)))
