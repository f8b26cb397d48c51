"""Preferential attachment, for the Barabási–Albert model."""

from isampler.jit.dispatcher import kernel
from isampler.jit.ops import Array


@kernel
def attach_edges(endpoints: Array, last_tails: Array, uniforms: Array, edge_index: int, degree: int) -> int:
    """Fill the (tail, head) pairs in `endpoints` from `edge_index` on, and return the next edge's index.

    Each new vertex is the tail of `degree` edges. A head is a uniform entry among the earlier vertices'
    edges, so it is chosen in proportion to its degree. It is rejected if `last_tails` shows a duplicate edge.
    Each attempt consumes one of `uniforms`.
    """
    for uniform in uniforms:
        if 2 * edge_index == len(endpoints):
            break
        step = edge_index // degree
        tail, head = degree + step, endpoints[int(uniform * (2 * step * degree))]
        if last_tails[head] != tail:
            last_tails[head], endpoints[2 * edge_index], endpoints[2 * edge_index + 1] = tail, tail, head
            edge_index += 1
    return edge_index
