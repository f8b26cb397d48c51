"""The LP relaxation with edge constraints, as a maximum flow in the bipartite double cover.

Node 2v is the left copy of vertex v, and node 2v + 1 the right copy. The source supplies w(v) to each left
node, and the sink takes w(v) from each right node. The residual graph has an arc from the left copy of u to
the right copy of each neighbor v, and the reverse arc if `flows` is positive at the arc from v to u.
"""

from typing import NamedTuple

from isampler.jit.dispatcher import inline_function, kernel
from isampler.jit.ops import Array, is_cancelled


class FlowNetwork(NamedTuple):
    indptr: Array
    indices: Array
    reverse_arcs: Array
    flows: Array
    residuals: Array  # of each node's arc from the source or to the sink
    levels: Array  # each node's distance from the source, or -1
    current_arcs: Array
    stack: Array


@inline_function
def label_levels(network: FlowNetwork) -> bool:
    """Search the residual graph breadth first. Return True if the sink is reachable."""
    levels, queue, queue_end, has_path = network.levels, network.stack, 0, False
    for node in range(len(levels)):
        levels[node], network.current_arcs[node] = -1, network.indptr[node >> 1]
        if not node & 1 and network.residuals[node]:
            levels[node], queue[queue_end] = 0, node
            queue_end += 1
    for index in range(len(levels)):
        if index == queue_end:
            break
        node = queue[index]
        has_path |= bool(node & 1 and network.residuals[node])
        for arc in range(network.indptr[node >> 1], network.indptr[(node >> 1) + 1]):
            head = 2 * network.indices[arc] + (~node & 1)
            if levels[head] < 0 and (not node & 1 or network.flows[arc]):
                levels[head], queue[queue_end] = levels[node] + 1, head
                queue_end += 1
    return has_path


@inline_function
def augment_path(network: FlowNetwork, path: Array) -> None:
    amount = min(network.residuals[path[0]], network.residuals[path[-1]])
    for index in range(1, len(path) - 1, 2):
        amount = min(amount, network.flows[network.current_arcs[path[index]]])
    network.residuals[path[0]] -= amount
    network.residuals[path[-1]] -= amount
    for node in path[:-1]:
        arc = network.current_arcs[node]
        if node & 1:
            network.flows[arc] -= amount
        else:
            network.flows[network.reverse_arcs[arc]] += amount


@kernel
def maximize_flow(network: FlowNetwork, cancel_flag: Array) -> None:
    """Dinic's algorithm, with paths of every length in each phase. `levels` ends as the minimum cut."""
    levels, path = network.levels, network.stack
    while label_levels(network) and not is_cancelled(cancel_flag):
        for root in range(0, len(levels), 2):
            depth, path[0] = 0, root
            while levels[root] == 0 and network.residuals[root]:
                node = path[depth]
                arc = network.current_arcs[node]
                if node & 1 and network.residuals[node]:
                    augment_path(network, path[: depth + 1])
                    depth = 0
                elif arc == network.indptr[(node >> 1) + 1]:
                    levels[node], depth = -1, depth - 1
                else:
                    head = 2 * network.indices[arc] + (~node & 1)
                    if levels[head] == depth + 1 and (not node & 1 or network.flows[arc]):
                        path[depth + 1], depth = head, depth + 1
                    else:
                        network.current_arcs[node] += 1


@kernel
def label_strong_components(network: FlowNetwork, buffers: Array, component_indices: Array) -> None:
    """Number the residual graph's strong components in reverse topological order (Tarjan's algorithm).

    `component_indices` starts at -1, and `buffers`, of shape (3, node_count), at 0.
    """
    preorder, low_links, pending, path = buffers[0], buffers[1], buffers[2], network.stack
    visited_count = pending_count = component_count = 0
    for root in range(len(preorder)):
        depth, path[0] = -1 if preorder[root] else 0, root
        while depth >= 0:
            node = path[depth]
            if not preorder[node]:
                visited_count, pending_count = visited_count + 1, pending_count + 1
                preorder[node] = low_links[node] = visited_count
                network.current_arcs[node], pending[pending_count - 1] = network.indptr[node >> 1], node
            arc = network.current_arcs[node]
            if arc == network.indptr[(node >> 1) + 1]:
                while low_links[node] == preorder[node] and component_indices[node] < 0:
                    pending_count -= 1
                    component_indices[pending[pending_count]] = component_count
                depth, component_count = depth - 1, component_count + 1
                continue
            head = 2 * network.indices[arc] + (~node & 1)
            if not node & 1 or network.flows[arc]:
                if not preorder[head]:
                    path[depth + 1], depth = head, depth + 1
                    continue
                if component_indices[head] < 0:
                    low_links[node] = min(low_links[node], low_links[head])
            network.current_arcs[node] += 1
