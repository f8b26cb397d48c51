"""Single-pass bounds on ln Z. Deleting vertices decreases Z, and deleting edges increases it."""

from isampler.graphs.kernels.reduction import add_logs
from isampler.jit.dispatcher import kernel
from isampler.jit.ops import Array


@kernel
def compute_greedy_weight(
    indptr: Array, indices: Array, order: Array, values: Array, is_blocked: Array
) -> float:
    """Return the sum of `values` over the independent set that is chosen greedily in `order`."""
    total = 0.0
    for vertex in order:
        if not is_blocked[vertex]:
            total += values[vertex]
            for arc in range(indptr[vertex], indptr[vertex + 1]):
                is_blocked[indices[arc]] = 1
    return total


@kernel
def compute_partition_bound(
    indptr: Array, indices: Array, order: Array, log_weights: Array, clique_degrees: Array, is_assigned: Array
) -> float:
    """Return ln Z of the subgraph with only the edges inside the cliques of a greedy clique partition.

    `clique_degrees` is a buffer that counts each vertex's neighbors in the current clique, besides its root.
    """
    log_partition = 0.0
    for root in order:
        if is_assigned[root]:
            continue
        is_assigned[root], added_count, log_factor = 1, 0, add_logs(0.0, log_weights[root])
        for arc in range(indptr[root], indptr[root + 1]):
            clique_degrees[indices[arc]] = 0
        for arc in range(indptr[root], indptr[root + 1]):
            vertex = indices[arc]
            if not is_assigned[vertex] and clique_degrees[vertex] == added_count:
                is_assigned[vertex], added_count = 1, added_count + 1
                log_factor = add_logs(log_factor, log_weights[vertex])
                for outgoing_arc in range(indptr[vertex], indptr[vertex + 1]):
                    clique_degrees[indices[outgoing_arc]] += 1
        log_partition += log_factor
    return log_partition


@kernel
def compute_forest_bound(indptr: Array, indices: Array, log_weights: Array) -> float:
    """Return ln Z of the forest that joins each vertex to its next larger neighbor.

    Overwrites `log_weights`.
    """
    log_partition = 0.0
    for vertex in range(len(log_weights)):
        log_factor = add_logs(0.0, log_weights[vertex])
        log_partition += log_factor
        for arc in range(indptr[vertex], indptr[vertex + 1]):
            if indices[arc] > vertex:
                log_weights[indices[arc]] -= log_factor
                break
    return log_partition
