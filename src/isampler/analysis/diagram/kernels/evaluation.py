"""The hard-core distribution on the decision diagram, and the characteristic function of the set's size."""

import math

from isampler.analysis.diagram.kernels.construction import BLOCKED, Diagram
from isampler.graphs.kernels.reduction import add_logs
from isampler.jit.dispatcher import kernel
from isampler.jit.ops import Array


@kernel
def compute_probabilities(diagram: Diagram, log_weights: Array, values: Array) -> float:
    """Set `values`, which start at 0, to each branch's probability given its node.

    The root's first value becomes ln Z. Return the largest magnitude of a logarithm that was rounded.
    """
    starts, magnitude = diagram.node_starts, 0.0
    for vertex in range(len(diagram.parents) - 1, 0, -1):
        for node in range(starts[vertex], starts[vertex + 1]):
            is_blocked = diagram.max_sizes[2 * node + 1] == BLOCKED
            log_with = -math.inf if is_blocked else values[2 * node + 1] + log_weights[vertex]
            log_ratio = log_with - values[2 * node]
            log_factor = add_logs(0.0, log_ratio)
            magnitude = max(
                magnitude, values[2 * node] + log_factor, values[2 * node + 1] + abs(log_weights[vertex])
            )
            values[2 * node] += log_factor  # now ln Z of the node
            values[2 * node + 1] = log_ratio
        for branch in range(2 * starts[diagram.parents[vertex]], 2 * starts[diagram.parents[vertex] + 1]):
            if diagram.max_sizes[branch] != BLOCKED:
                values[branch] += values[2 * diagram.links[diagram.link_offsets[vertex] + branch]]
        for node in range(starts[vertex], starts[vertex + 1]):
            log_ratio = values[2 * node + 1]
            values[2 * node] = 1 / (1 + math.exp(log_ratio))
            values[2 * node + 1] = 1 / (1 + math.exp(-log_ratio))
    return max(magnitude, values[0])


@kernel
def compute_characteristic_functions(
    diagram: Diagram,
    probabilities: Array,
    angle: float,
    buffers: Array,
    partial_products: Array,
    results: Array,
) -> None:
    """With z = exp(i `angle`), set `results[0]` to E z^|I|, and `results[v]` to E[z^|I|; v ∈ I].

    `buffers` has two complex rows with an item for each branch, and `partial_products` one for each link.
    """
    starts, inside, outside = diagram.node_starts, buffers[0], buffers[1]
    unit = complex(math.cos(angle), math.sin(angle))
    for branch in range(len(probabilities)):
        inside[branch], outside[branch] = probabilities[branch] * (unit if branch & 1 else 1 + 0j), 0
    for vertex in range(len(diagram.parents) - 1, 0, -1):
        for branch in range(2 * starts[diagram.parents[vertex]], 2 * starts[diagram.parents[vertex] + 1]):
            if probabilities[branch]:
                link = diagram.link_offsets[vertex] + branch
                partial_products[link] = inside[branch]  # with the later siblings only
                inside[branch] *= inside[2 * diagram.links[link]] + inside[2 * diagram.links[link] + 1]
    results[0], outside[0] = inside[0], 1
    for vertex in range(1, len(diagram.parents)):
        for branch in range(2 * starts[diagram.parents[vertex]], 2 * starts[diagram.parents[vertex] + 1]):
            if probabilities[branch]:
                link = diagram.link_offsets[vertex] + branch
                node = diagram.links[link]
                outside[2 * node] += outside[branch] * partial_products[link]
                outside[branch] *= inside[2 * node] + inside[2 * node + 1]  # so it has the earlier siblings
        results[vertex] = 0
        for node in range(starts[vertex], starts[vertex + 1]):
            outside[2 * node + 1] = outside[2 * node]
            results[vertex] += outside[2 * node] * inside[2 * node + 1]
