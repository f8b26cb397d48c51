"""Coordinate descent on the smoothed dual of the LP relaxation with clique constraints."""

import math

from isampler.jit.dispatcher import kernel
from isampler.jit.ops import Array, is_cancelled

NEGLIGIBLE_EXPONENT = -20.0


@kernel
def optimize_duals(
    starts: Array, members: Array, temperatures: Array, duals: Array, excess: Array, cancel_flag: Array
) -> None:
    """Sweep once at each temperature. A vertex's `excess` is its weight minus the duals of its cliques.

    Each dual becomes the soft maximum of 0 and the weights that the other cliques leave to its members.
    """
    for temperature in temperatures:
        if is_cancelled(cancel_flag):
            return
        for clique in range(len(duals)):
            vertices, largest = members[starts[clique] : starts[clique + 1]], -duals[clique]
            for vertex in vertices:
                largest = max(largest, excess[vertex])
            total = math.exp(max((-duals[clique] - largest) / temperature, NEGLIGIBLE_EXPONENT))
            for vertex in vertices:
                exponent = (excess[vertex] - largest) / temperature
                total += math.exp(exponent) if exponent > NEGLIGIBLE_EXPONENT else 0.0
            step = largest + temperature * math.log(total)
            duals[clique] += step
            for vertex in vertices:
                excess[vertex] -= step
