"""The limits on a graph that is saved, loaded or imported."""

from .node import Node, ordered
from .schedule import scheduled

MAX_WEIGHTS = 2**28
MAX_LAYERS = 4096
MAX_NODES = 50_000
# A few nodes can describe a vast row, so the values that a row passes through are limited too.
SPARE_VALUES, VALUES_A_PARAMETER = 2**24, 16
MAX_SLOT_VALUES = 2**29


class OverLimit(ValueError):
    pass


def check_limit(count: int, most: int, what: str) -> None:
    if count > most:
        raise OverLimit(f"the model has {count:,} {what}, which is over the limit of {most:,}")


def check_graph(output: Node) -> None:
    nodes = ordered(output)
    check_limit(len(nodes), MAX_NODES, "nodes")
    weights = [node.parameter.matrix.size for node in nodes if node.op in ("dense", "products")]
    check_limit(len(weights), MAX_LAYERS, "layers")
    check_limit(sum(weights), MAX_WEIGHTS, "weights")
    stored = sum(weights) + sum(n.width for n in nodes if n.op in ("constant", "select", "scaling"))
    most = SPARE_VALUES + VALUES_A_PARAMETER * stored
    check_limit(sum(node.width for node in nodes), most, "values for each row")
    if (len(nodes) + 1) * max(node.width for node in nodes) > MAX_SLOT_VALUES:
        schedule = scheduled(output)
        check_limit(schedule.slots * schedule.widest, MAX_SLOT_VALUES, "values to hold at once")
